package plan

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/forecast"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/events"
)

var (
	noon  = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
	linux = events.Ref{Namespace: "ci", Name: "linux"}
)

func poolOf(namespace, name string) *v1alpha1.RunnerPool {
	pool := &v1alpha1.RunnerPool{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: "abcde"}}
	pool.Spec.GitHub.URL, pool.Spec.Labels = "https://github.com/acme", []string{name}
	return pool
}

func jobOf(name, pool string, phase v1alpha1.JobPhase) *v1alpha1.WorkflowJob {
	job := &v1alpha1.WorkflowJob{Status: v1alpha1.WorkflowJobStatus{Pool: pool}}
	spec := v1alpha1.WorkflowJobSpec{Host: "github.com", ID: int64(len(name)), RunID: 1, Repository: "acme/web", Name: name, Labels: []string{record.ParseRef(pool).Name}}
	record.Advance(job, record.JobUpdate{Job: spec, Phase: phase}, noon.Add(-5*time.Minute))
	return job
}

// expectingSix has a build that is about to end, and has always led to six jobs in linux.
func expectingSix(t *testing.T) (record.Snapshot, Histories) {
	pool, build := poolOf("ci", "linux"), jobOf("build", "", v1alpha1.JobStarted)
	pool.Spec.Metrics = []v1alpha1.Metric{{Type: v1alpha1.MetricForecast}}
	history, err := forecast.Decode(fmt.Appendf(nil, `{"startups":[60000],"leaders":{"%d":{"name":"build","ledAt":%d,"outcomes":[{"s":320,"n":6}],"followers":[1]}}}`,
		forecast.KindOf(&build.Spec), noon.Unix()))
	if err != nil {
		t.Fatal(err)
	}
	return record.Snapshot{Pools: []*v1alpha1.RunnerPool{pool}, Jobs: []*v1alpha1.WorkflowJob{build}}, Histories{linux: history}
}

func TestAForecastLeavesAResourceQuotaToQueuedJobs(t *testing.T) {
	for name, c := range map[string]struct {
		namespace string
		waiting   record.Reason
		job       v1alpha1.JobPhase
		want      int32
	}{
		"a job waits for the quota":   {"ci", record.QuotaExceeded, v1alpha1.JobQueued, 0},
		"only standby waits":          {"ci", record.QuotaExceeded, v1alpha1.JobDone, 6},
		"a job waits for its image":   {"ci", record.ImagePull, v1alpha1.JobQueued, 6},
		"a job waits for another one": {"other", record.QuotaExceeded, v1alpha1.JobQueued, 6},
	} {
		alone, histories := expectingSix(t)
		all, big := alone, poolOf(c.namespace, "big")
		all.Pools, all.Jobs = append(all.Pools, big), append(all.Jobs, jobOf("deploy", c.namespace+"/big", c.job))
		all.Runners = []*record.Runner{{
			ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: record.TicketName(record.Prefix(big), 1)},
			Pool:       "big", Phase: v1alpha1.RunnerRequested, Waiting: c.waiting,
		}}
		p := For(NewIndex(all).WithHistories(histories), linux, noon)
		if again := p.Again(NewIndex(alone).WithHistories(histories), noon); p.Status.Target != c.want || again.Status.Target != c.want {
			t.Errorf("%s: the target is %d, and then %d, want %d", name, p.Status.Target, again.Status.Target, c.want)
		}
	}
}

func TestAForecastLeavesARunnerQuotaToQueuedJobs(t *testing.T) {
	records, histories := expectingSix(t)
	fleet := &v1alpha1.RunnerQuota{ObjectMeta: metav1.ObjectMeta{Name: "fleet"}}
	if err := yaml.UnmarshalStrict([]byte(`{limits: {runners: 4}, shares: [{name: first, pools: [ci/linux], priority: 100}, {name: rest, pools: ['*/*']}]}`), &fleet.Spec); err != nil {
		t.Fatal(err)
	}
	records.Quotas, records.Pools = []*v1alpha1.RunnerQuota{fleet}, append(records.Pools, poolOf("ci", "big"))
	records.Jobs = append(records.Jobs, jobOf("deploy", "ci/big", v1alpha1.JobQueued))
	verdicts := func() string {
		s := Share(NewIndex(records).WithHistories(histories), noon)
		own, other := s.members[linux].plan.allowance, s.members[events.Ref{Namespace: "ci", Name: "big"}].plan.allowance
		return fmt.Sprintf("the forecast gets %d and yields %d; the job gets %d", own.Granted, own.Yield, other.Granted+other.Promised)
	}
	if got, want := verdicts(), "the forecast gets 3 and yields 0; the job gets 1"; got != want {
		t.Errorf("with room: %s, want %s", got, want)
	}
	for n := range int64(4) {
		records.Runners = append(records.Runners, &record.Runner{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: record.TicketName(record.Prefix(records.Pools[0]), n+1)},
			Pool:       "linux", Phase: v1alpha1.RunnerIdle, Revision: runnerpod.Revision(records.Pools[0]), RequestedAt: noon, RegisteredAt: noon, RunningAt: noon,
		})
	}
	if got, want := verdicts(), "the forecast gets 0 and yields 1; the job gets 1"; got != want {
		t.Errorf("with none: %s, want %s", got, want)
	}
}

func TestAScaleSetsJobIsHeardOnceThoughAWebhookTellsOfItToo(t *testing.T) {
	set := poolOf("ci", "linux")
	set.Spec.GitHub.ScaleSet = &v1alpha1.ScaleSet{}
	assigned := jobOf("from the set", "ci/linux", v1alpha1.JobQueued)
	assigned.Spec.ScaleSetJob = "guid"
	view := NewIndex(record.Snapshot{Pools: []*v1alpha1.RunnerPool{set}, Jobs: []*v1alpha1.WorkflowJob{jobOf("from a webhook", "ci/linux", v1alpha1.JobQueued), assigned}})
	if heard := Heard(view, view.Jobs()); len(heard) != 1 || heard[0].Name != "from the set" {
		t.Errorf("heard %d jobs", len(heard))
	}
}
