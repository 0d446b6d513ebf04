package e2e_test

import (
	"slices"
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

func linuxLabels(p *v1alpha1.RunnerPool) { p.Spec.Labels = []string{"self-hosted", "linux"} }

func TestAJobThatGitHubHoldsLeavesThePoolReadyAndWarm(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux", world.MinRunners(2))
	held := s.GitHub.Queue(simgithub.JobSpec{Labels: []string{"linux"}, Held: true})
	standby := s.awaitIdle(3)
	for range 6 {
		if s.Pass(5 * time.Minute); s.readiness().Reason != "Ready" {
			t.Fatalf("the pool says %q", s.readiness().Message)
		}
	}
	if now := s.awaitIdle(3); !slices.Equal(now, standby) {
		t.Errorf("the idle runners were %v, and are %v", standby, now)
	}

	s.QueueJobs("linux", 6, 0)
	s.AwaitJobs(simgithub.JobInProgress, 6)
	s.GitHub.Approve(held)
	s.awaitJob(held, simgithub.JobInProgress)
}

func TestAnUntakenJobIsTriedOnTheNextPool(t *testing.T) {
	t.Parallel()
	twoGroups := func(t *testing.T) *scene {
		s := newScene(t, world.Options{})
		s.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: "staging"})
		s.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: "production"})
		s.CreatePool("linux", linuxLabels, inRunnerGroup("staging"))
		s.CreatePool("other", linuxLabels, inRunnerGroup("production"))
		s.awaitReadiness("Ready")
		return s
	}
	t.Run("within three minutes", func(t *testing.T) {
		t.Parallel()
		s := twoGroups(t)
		for range 3 {
			s.GitHub.Queue(simgithub.JobSpec{Labels: []string{"linux"}, Group: "production"})
		}
		s.awaitIdle(3)
		s.passSteps(2, 80*time.Second)
		s.AwaitJobs(simgithub.JobInProgress, 3)
		s.awaitReadiness("Ready")
	})
	t.Run("and comes back to the one that may run it", func(t *testing.T) {
		t.Parallel()
		s := twoGroups(t)
		job := s.GitHub.Queue(simgithub.JobSpec{Labels: []string{"linux"}, Group: "staging", Held: true})
		first := s.awaitIdle(1)[0]
		s.within(8*time.Minute, "the first pool's runner to go", func() bool { return !s.registered(first) })
		s.GitHub.Approve(job)
		s.runsWithin(12*time.Minute, job)
	})
}

func TestAChangeToAnImageThatCrashesKeepsTheStandbyRunners(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	badImageDoes(simnodes.Behavior{CrashCode: 1, CrashAfter: 2 * time.Second})(s)
	s.CreatePool("linux", world.MinRunners(3))
	standby := s.awaitIdle(3)
	s.UpdatePool("linux", world.Image("runner:bad"))
	s.AwaitRunners(v1alpha1.RunnerIdle, 6)
	s.passSteps(3, 3*time.Second)
	s.expectTrouble("Crashed", "code 1")
	for _, name := range standby {
		if s.phase(name) != v1alpha1.RunnerIdle || !s.registered(name) {
			t.Errorf("the standby runner %s is %s", name, s.phase(name))
		}
	}
}
