package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

func TestAJobFallsBackOnceItsPodHasHadNoNodeForTheTimeout(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.Nodes.Behave(simnodes.ForImage("runner:spot", simnodes.Behavior{Unschedulable: "no spot capacity"}))
	s.CreatePool("linux", world.Image("runner:spot"), func(p *v1alpha1.RunnerPool) {
		p.Spec.Priority, p.Spec.SchedulingTimeout = 1, &metav1.Duration{Duration: 10 * time.Minute}
	})
	s.CreatePool("on-demand", linuxLabels)
	job := s.queue()
	s.AwaitRunners(v1alpha1.RunnerStarting, 1)
	s.Eventually("the scheduler's refusal", func() bool { return len(s.Pods()[0].Status.Conditions) > 0 })

	// The refusal is recorded only now, but counts from when it was made.
	s.Pass(6 * time.Minute)
	if s.Settle(); s.Monitor.Runners() != 1 {
		t.Fatal("the job fell back before the pool's own timeout")
	}
	s.Pass(4*time.Minute + time.Second)
	if runner := s.awaitJob(job, simgithub.JobInProgress).RunnerName; !strings.HasPrefix(runner, "on-demand-") {
		t.Errorf("the job runs on %s", runner)
	}
}

func TestAShortSchedulingTimeoutNeedsNoSweep(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.Nodes.Behave(simnodes.ForImage("runner:spot", simnodes.Behavior{Unschedulable: "no spot capacity"}))
	s.CreatePool("linux", world.Image("runner:spot"), func(p *v1alpha1.RunnerPool) {
		p.Spec.Priority, p.Spec.SchedulingTimeout = 1, &metav1.Duration{Duration: 20 * time.Second}
	})
	s.CreatePool("on-demand", linuxLabels)
	job := s.queue()
	s.AwaitRunners(v1alpha1.RunnerStarting, 1)
	s.Settle()
	s.Advance(21 * time.Second)
	s.awaitJob(job, simgithub.JobInProgress)
}

func TestJobsThatFitNoPoolShowAtBoundedCost(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{})
	u.CreatePool("linux")
	listed := func(n int) func() bool { return func() bool { return len(u.Pool("linux").Status.UnmatchedJobs) == n } }
	u.GitHub.Queue(simgithub.JobSpec{Labels: []string{"ubuntu-latest"}, Hosted: true})
	typo := u.GitHub.Queue(simgithub.JobSpec{Labels: []string{"self-hosted", "Linx"}})
	u.Eventually("the job to be listed", listed(1))
	u.expect(u.run("status"), 0, "No pool fits", "linx, self-hosted", fmt.Sprint("startline why ", typo))
	u.GitHub.Cancel(typo)
	u.Eventually("the job to be taken off", listed(0))

	for range 50 {
		u.GitHub.Queue(simgithub.JobSpec{Labels: []string{"self-hosted", "gpu"}})
	}
	u.Eventually("some jobs to be listed", func() bool { return !listed(0)() })
	if u.Settle(); len(u.Pool("linux").Status.UnmatchedJobs) > 5 || len(u.Jobs()) > 0 {
		t.Errorf("50 jobs gave %d entries and %d records", len(u.Pool("linux").Status.UnmatchedJobs), len(u.Jobs()))
	}
	u.Pass(25 * time.Hour)
	u.Eventually("the list to empty", listed(0))
}

func TestWhyNamesANamespaceThatIsNotServed(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{})
	pool := u.NewPool("stray")
	pool.Namespace += "-elsewhere"
	u.Must(u.Kube.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pool.Namespace}}))
	u.Must(u.Kube.Create(t.Context(), pool))
	u.Advance(time.Minute)
	u.namespace = pool.Namespace
	u.why(u.queueURL("stray", simgithub.JobSpec{}), "NamespaceNotServed", "has never seen it", "add its namespace")
}

func TestWhyShowsAWaitForQuotaAndGitHubsOwnTimes(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{})
	s := &scene{u.World, t}
	u.CreatePool("linux")
	u.fillQuota(u.Namespace)
	id := s.queue()
	s.awaitReadiness("QuotaExceeded")
	s.setWebhookFate(simgithub.Fate{Drop: true})
	u.Pass(3 * time.Minute)
	u.Must(u.Kube.Delete(t.Context(), &corev1.ResourceQuota{ObjectMeta: s.named("tight")}))
	s.runsWithin(2*time.Minute, id)
	u.Pass(70 * time.Second)
	u.Advance(20 * time.Second)
	u.GitHub.Finish(id)
	s.within(10*time.Minute, "the job's end to be found", func() bool { return u.Jobs()[0].Phase() == v1alpha1.JobDone })

	job := u.GitHub.Job(id)
	check := func() {
		at := map[string]time.Time{}
		for _, stage := range u.why(job.URL, "Finished", "of QuotaExceeded").Timeline {
			at[stage.Name] = stage.At
		}
		if at["pod"].Sub(at["queued"]) < 3*time.Minute || at["node"].Sub(at["pod"]) > time.Minute {
			t.Errorf("the wait for quota is not before the pod: %v", at)
		}
		if off := at["ended"].Sub(at["started"]) - job.CompletedAt.Sub(job.StartedAt); off.Abs() > 3*time.Second {
			t.Errorf("the job's length is off by %s", off)
		}
	}
	check()
	// The record has them too.
	u.Must(u.Kube.Delete(t.Context(), u.Credential(world.DefaultCredential, nil)))
	check()
}
