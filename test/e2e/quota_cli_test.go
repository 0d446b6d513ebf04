package e2e_test

import (
	"testing"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

func TestCommandsAndMetricsSayWhoHoldsAQuotasRoom(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, withExporter())
	u.CreateQuota(u.NewQuota(2, world.ShareFor("web"), world.ShareFor("linux")))
	u.CreatePool("web")
	u.CreatePool("linux")
	u.QueueJobs("web", 2, 0)
	u.AwaitJobs(simgithub.JobInProgress, 2)
	job := u.queueURL("linux", simgithub.JobSpec{})

	u.why(job, "AwaitingShare", "quota fleet", "held by web 2", "next is linux")
	awaitMetrics(u.World, world.Exporter, scraped{
		`quota_limit{quota="fleet",resource="runners"}`:                2,
		`quota_used{quota="fleet",resource="runners",share="web"}`:     2,
		`quota_fair{quota="fleet",resource="runners",share="web"}`:     1,
		`quota_borrowed{quota="fleet",resource="runners",share="web"}`: 1,
		`quota_waiting_jobs{quota="fleet",share="linux"}`:              1,
		`pool_ready{pool="linux",reason="Ready"}`:                      1,
	})
	u.expect(u.run("status"), 0, "Quota fleet: runners 2/2; next is linux", "runners 2/1")
	// One who may not read the quota still learns of it from the pool.
	u.expect(u.tenant().run("status"), 0, "1 waiting for quota fleet")
	u.doctor("ok share fleet: Every pattern has a pool")
}

func TestDoctorChecksQuotas(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{})
	quota := u.NewQuota(4,
		v1alpha1.Share{Name: "all", Pools: []string{u.Namespace + "/*"}, Reserved: world.Resources("runners", "5")},
		v1alpha1.Share{Name: "late", Pools: []string{u.Namespace + "/large", u.Namespace + "/lagre"}},
	)
	quota.Spec.Limits["cpu"] = world.Resources("cpu", "8")["cpu"]
	misplaced := quota.DeepCopy()
	misplaced.Namespace = u.Namespace
	u.Must(u.Kube.Create(t.Context(), misplaced))
	u.CreateQuota(quota)
	u.CreatePool("large", requesting("cpu", "16"))

	u.doctor(
		"warn share fleet: reserve more runners than the limit of 4",
		"warn share fleet: lagre\" of share late matches no pool",
		"warn share fleet: large\" of share late matches only pools that an earlier share has",
		"fail share fleet: can never start a runner: one runner needs cpu 16",
		"fail share "+u.Namespace+"/fleet: not in the system namespace",
		"fail pool large: QuotaTooSmall",
	)
}
