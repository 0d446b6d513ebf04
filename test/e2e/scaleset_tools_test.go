package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

func (u cliUser) queueForSet(name string) (id int64, jobURL, runURL string) {
	id = u.GitHub.Queue(simgithub.JobSpec{Labels: []string{"linux"}, Run: "ci", Name: name})
	jobURL = u.GitHub.Job(id).URL
	runURL, _, _ = strings.Cut(jobURL, "/job/")
	return id, jobURL, runURL
}

func (u cliUser) awaitCauses(query string, want ...string) {
	u.t.Helper()
	u.Await(func() error {
		var answer struct{ Jobs []whyReport }
		_, err := u.decode(&answer, "why", query)
		var got []string
		for _, job := range answer.Jobs {
			got = append(got, job.Cause)
		}
		if slices.Sort(got); err != nil || !slices.Equal(got, want) {
			return fmt.Errorf("why gave %v and %w, want %v", got, err, want)
		}
		return nil
	})
}

func TestWhyAndStatusFollowAScaleSetsJobs(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{NoWebhook: true})
	u.CreatePool("linux", world.ScaleSet(), world.MaxRunners(1))
	set := u.AwaitListening("linux")
	build, buildURL, runURL := u.queueForSet("build")
	u.PassUntil("the job to be on record as started", 10*time.Second, func() bool {
		return slices.ContainsFunc(u.Jobs(), func(job v1alpha1.WorkflowJob) bool { return job.Phase() == v1alpha1.JobStarted })
	})
	if report := u.why(buildURL, "Running", "GitHub assigned it to the scale set"); report.Job.ID != build || report.Runner != u.GitHub.Job(build).RunnerName {
		t.Errorf("got %+v", report)
	}
	_, testURL, _ := u.queueForSet("test")
	u.Pass(time.Minute)
	u.why(testURL, "AtMaximum", "its own queue")
	u.awaitCauses(runURL, "AtMaximum", "Running")
	u.expect(u.run("status", "linux"), 0, fmt.Sprintf("scale set: linux (id %d); GitHub has assigned 1 of at most 1 jobs", set.ID), "run ", "build")

	u.GitHub.AddToken(u.Token, simgithub.WithPermissions(simgithub.ManageRunners))
	u.why(buildURL, "Running", "one of the run's jobs")
	u.awaitCauses(runURL, "Running")
	u.doctor("ok scaleset linux: listen polls", "ok credential github: no webhook")
	if out := u.run("doctor").stdout; strings.Contains(out, "\nwarn ") {
		t.Errorf("doctor warns of a healthy scale set:\n%s", out)
	}

	u.GitHub.AddToken(u.Token)
	u.UpdatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.Paused = true })
	u.why(testURL, "PoolPaused")
}

func TestWhyNamesWhatHoldsAScaleSetsAssignedJobUp(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{NoWebhook: true})
	u.CreatePool("linux", world.ScaleSet())
	u.AwaitListening("linux")
	held := u.GitHub.Queue(simgithub.JobSpec{Labels: []string{"linux"}, Held: true})
	u.Pass(time.Minute)
	u.why(u.GitHub.Job(held).URL, "HeldByGitHub", "has not assigned the job")

	u.Services.Stop(world.Provision)
	_, jobURL, _ := u.queueForSet("build")
	u.AwaitRunners(v1alpha1.RunnerRequested, 1)
	// Its record is written only after its runner has had time to get a pod.
	u.why(jobURL, "Starting", "getting its pod")
	u.PassUntil("the job's record", 20*time.Second, func() bool { return len(u.Jobs()) == 1 })
	u.Pass(time.Minute)
	u.why(jobURL, "Stalled", "GitHub assigned it to the scale set", "not registered")
}

func TestEveryToolSeesAScaleSetThatNobodyPolls(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{NoWebhook: true, Replicas: map[world.Role]int{world.Exporter: 1}})
	u.GitHub.AddScaleSet(simgithub.ScaleSetSpec{Name: "linux"})
	u.GitHub.HoldSession("linux", "arc", 0)
	u.CreatePool("linux", world.ScaleSet(), world.MaxRunners(5))
	job, jobURL, _ := u.queueForSet("build")
	u.PassUntil("the pool to say that ARC holds the set", 5*time.Second, func() bool {
		problem := u.Pool("linux").Status.Problem
		return problem != nil && problem.Reason == v1alpha1.ScaleSetInUse
	})
	u.why(jobURL, "PoolNotReady", "ScaleSetInUse")
	u.doctor("fail scaleset linux: ", "fail pool linux: ScaleSetInUse")
	const lastPoll = `scale_set_last_poll_timestamp_seconds{pool="linux"}`
	awaitMetrics(u.World, world.Exporter, scraped{`pool_ready{pool="linux",reason="ScaleSetInUse"}`: 0, lastPoll: 0})

	u.GitHub.DropSession("linux")
	u.PassUntil("the job to run", 5*time.Second, func() bool { return u.GitHub.Job(job).State == simgithub.JobInProgress })
	got := awaitMetrics(u.World, world.Exporter, scraped{
		`scale_set_capacity_jobs{pool="linux"}`: 5, `scale_set_assigned_jobs{pool="linux"}`: 1, `scale_set_phantom_jobs{pool="linux"}`: 0,
		`jobs_recorded_total{pool="linux",via="scaleset"}`: 1, `jobs_recorded_total{pool="linux",via="webhook"}`: 0,
	})
	if polled := time.Unix(int64(got[lastPoll]), 0); u.Clock.Since(polled) > 2*time.Minute {
		t.Errorf("the last poll was at %s", polled)
	}

	u.Services.Kill(world.Listen)
	u.passMinutes(3)
	_, jobURL, _ = u.queueForSet("test")
	u.why(jobURL, "NoListener", "No replica of listen")
	u.doctor("fail scaleset linux: No replica of listen")
}

func (u cliUser) passMinutes(n int) {
	for range n {
		u.Pass(time.Minute)
	}
}
