package e2e_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

func (s *scene) releaseWebhooks(action string, want int) {
	s.t.Helper()
	if got := s.GitHub.Release(func(d simgithub.Delivery) bool { return d.Action == action }); got != want {
		s.t.Fatalf("%d %s webhooks were held, want %d", got, action, want)
	}
}

func TestReorderedWebhooksCostOneRunner(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux")
	s.GitHub.PauseAssignment()
	s.setWebhookFate(simgithub.Fate{Hold: true})

	job := s.GitHub.Queue(simgithub.JobSpec{Labels: []string{"linux"}, Waiting: true})
	s.GitHub.Approve(job)
	s.releaseWebhooks("queued", 2)
	s.releaseWebhooks("waiting", 1)
	runner := s.awaitIdle(1)[0]
	s.passSteps(2, 45*time.Second)
	if !s.GitHub.Assign(job, runner) {
		t.Fatal("the old waiting webhook cost the job its runner")
	}
	s.GitHub.Finish(job)
	s.releaseWebhooks("completed", 1)
	s.releaseWebhooks("in_progress", 1)
	s.AwaitClean()

	s.GitHub.Cancel(s.queue())
	s.releaseWebhooks("completed", 1)
	s.Eventually("the end to be recorded", func() bool { return len(s.Jobs()) == 2 })
	s.releaseWebhooks("queued", 1)
	s.ExpectRunners(1)
}

func TestParallelDeliveriesToTwoReplicasKeepToTheMaximum(t *testing.T) {
	t.Parallel()
	const jobs = 20
	for _, maximum := range []int{20, 5} {
		t.Run(fmt.Sprint("maximum ", maximum), func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{Replicas: map[world.Role]int{world.Source: 2, world.Score: 2}})
			s.CreatePool("linux", world.MaxRunners(int32(maximum)))
			s.QueueJobs("linux", jobs, 0)
			s.AwaitJobs(simgithub.JobInProgress, maximum)
			s.ExpectRunners(maximum)
			s.finishJobs()
			s.ExpectRunners(jobs)
		})
	}
}

func TestAJobThatAwaitsApprovalHoldsNoSlot(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]simgithub.Faults{
		"its first webhook says waiting": {GateSaysWaiting: true, WaitingRunsHideJobs: true},
		"its first webhook says queued":  {},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{GitHub: simgithub.Options{Faults: faults}})
			s.CreatePool("linux")
			build := s.GitHub.Queue(simgithub.JobSpec{Labels: []string{"linux"}, Run: "release"})
			deploy := s.GitHub.Queue(simgithub.JobSpec{Labels: []string{"linux"}, Run: "release", Waiting: true})
			s.awaitJob(build, simgithub.JobInProgress)
			if faults.GateSaysWaiting {
				s.ExpectRunners(1)
			} else {
				s.awaitIdle(1)
			}
			s.GitHub.Finish(build)
			s.cleanWithin(3 * time.Minute)

			before := s.Monitor.Runners()
			s.passSteps(2, time.Hour)
			s.GitHub.Approve(deploy)
			s.finishJobs()
			s.ExpectRunners(before + 1)
		})
	}
}

func TestARunnerWhoseJobIsCancelledDuringStartUp(t *testing.T) {
	t.Parallel()
	spare := func(t *testing.T) (*scene, string) {
		s := newScene(t, world.Options{})
		s.CreatePool("linux", world.ScaleDownDelay(5*time.Minute))
		s.Nodes.Behave(simnodes.Always(simnodes.Behavior{StartDelay: 2 * time.Minute}))
		job := s.queue()
		runner := s.AwaitRunners(v1alpha1.RunnerStarting, 1)[0].Name
		s.GitHub.Cancel(job)
		s.Eventually("the job's end to be recorded", func() bool { return s.Jobs()[0].Phase() == v1alpha1.JobDone })
		return s, runner
	}
	t.Run("goes after the idle time", func(t *testing.T) {
		t.Parallel()
		s, runner := spare(t)
		s.Pass(3 * time.Minute)
		s.awaitIdle(1)
		s.goneWithin(4*time.Minute, runner)
		s.ExpectRunners(1)
	})
	t.Run("takes the next job", func(t *testing.T) {
		t.Parallel()
		s, _ := spare(t)
		s.runsWithin(4*time.Minute, s.queue())
		s.finishJobs()
		s.ExpectRunners(1)
	})
}

func TestLabelsMatchInAnyCaseAndOnlyAsASubset(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.Labels = []string{"self-hosted", "Linux", "gpu"} })
	for _, labels := range [][]string{{"self-hosted", "linux"}, {"GPU"}, {"gpu", "SELF-HOSTED", "LINUX"}} {
		s.GitHub.Queue(simgithub.JobSpec{Labels: labels})
	}
	for _, labels := range [][]string{{"self-hosted", "arm64"}, {"self-hosted", "linux", "gpu", "large"}, {"lin"}} {
		s.GitHub.Queue(simgithub.JobSpec{Labels: labels})
	}
	s.AwaitRunners(v1alpha1.RunnerBusy, 3)
	s.Pass(time.Minute)
	s.ExpectRunners(3)
	if recorded := len(s.Jobs()); recorded != 3 {
		t.Errorf("%d jobs have a record, want only the 3 that the pool can serve", recorded)
	}
}

func TestARunnerThatTakesAnotherJobIsReplacedOnce(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux")
	s.GitHub.PauseAssignment()
	first := s.queue()
	runner := s.awaitIdle(1)[0]

	s.setWebhookFate(simgithub.Fate{Hold: true}, "queued")
	if !s.GitHub.Assign(s.queue(), runner) {
		t.Fatal("the runner did not take the second job")
	}
	s.AwaitRunners(v1alpha1.RunnerBusy, 1)
	s.awaitIdle(1)
	s.releaseWebhooks("queued", 1)
	s.ExpectRunners(2)

	s.GitHub.ResumeAssignment()
	s.awaitJob(first, simgithub.JobInProgress)
	s.finishJobs()
}

func TestScaleDownSparesARunnerThatJustTookAJob(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux")
	s.GitHub.PauseAssignment()
	for _, c := range []struct {
		onlySign string
		faults   simgithub.Faults
	}{
		{"the webhook", simgithub.Faults{AssignOnDelete: simgithub.RaceGranted}},
		{"the refusal", simgithub.Faults{AssignOnDelete: simgithub.RaceRefused}},
		{"a refusal in older words", simgithub.Faults{AssignOnDelete: simgithub.RaceRefused, OldBusyMessage: true}},
		{"the list of running jobs", simgithub.Faults{AssignOnDelete: simgithub.RaceGranted}},
	} {
		t.Log("when the only sign is", c.onlySign)
		c.faults.StaleBusy = true
		s.GitHub.SetFaults(c.faults)
		s.UpdatePool("linux", world.MinRunners(1))
		runner := s.awaitIdle(1)[0]
		s.setWebhookFate(simgithub.Fate{Drop: true})
		job := s.queue()
		s.setWebhookFate(simgithub.Fate{Drop: c.onlySign != "the webhook"})

		s.Advance(time.Minute)
		s.UpdatePool("linux", world.MinRunners(0))
		s.awaitJob(job, simgithub.JobInProgress)
		if c.onlySign != "the list of running jobs" {
			s.AwaitRunners(v1alpha1.RunnerBusy, 1)
		}
		s.passSteps(2, 11*time.Minute)
		s.Eventually("the runner to be Busy", func() bool { return s.phase(runner) == v1alpha1.RunnerBusy })
		s.expectRunning(job)
		s.finishJobs()
	}
}

func TestAnUpgradeWithANewImageSparesTheBusyRunner(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux", world.MinRunners(2), world.Image("runner:1"))
	s.awaitIdle(2)
	busy := s.startJob()
	old := s.awaitIdle(2)

	s.UpdatePool("linux", world.Image("runner:2"))
	for _, role := range s.Services.Roles() {
		s.Must(s.Services.Roll(t.Context(), role))
	}
	s.awaitIdle(4)
	s.Sweep()
	for _, runner := range old {
		s.goneWithin(0, runner)
	}
	s.awaitIdle(2)
	var pod corev1.Pod
	if next := s.startJob(); !s.exists(next.RunnerName, &pod) || pod.Spec.Containers[0].Image != "runner:2" {
		t.Errorf("the next job does not run on the new image: %v", pod.Spec.Containers)
	}
	s.expectRunning(busy.ID)
	s.ExpectRunners(6)
}

func TestSchedulesFollowLocalTimeAcrossAClockChange(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	until := func(day, hour, minute int) time.Duration {
		return -s.Clock.Since(time.Date(2026, time.March, day, hour, minute, 0, 0, time.UTC))
	}
	s.Advance(until(27, 8, 0))
	s.CreatePool("linux", world.MinRunners(1), func(p *v1alpha1.RunnerPool) {
		p.Spec.Schedules = []v1alpha1.Schedule{{
			Name: "office", Cron: "0 9 * * MON-FRI", Duration: &metav1.Duration{Duration: 8 * time.Hour}, TimeZone: "Europe/London", MinRunners: new(int32(2)),
		}}
	})
	first := s.awaitIdle(1)[0]
	for _, moment := range []struct{ day, hour, minute, idle int }{
		{27, 8, 30, 1}, {27, 9, 0, 2}, {27, 16, 30, 2}, {27, 17, 0, 1}, {29, 8, 30, 1}, {30, 7, 30, 1}, {30, 8, 30, 2}, {30, 16, 0, 1},
	} {
		s.Pass(until(moment.day, moment.hour, moment.minute))
		s.awaitIdle(moment.idle)
		if s.phase(first) != v1alpha1.RunnerIdle {
			t.Fatalf("at %v the first runner is gone", moment)
		}
	}
	s.ExpectRunners(3)
}
