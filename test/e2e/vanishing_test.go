package e2e_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

func TestALostPodFreesItsSlotAndItsRegistration(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux", world.MinRunners(1), world.MaxRunners(1))
	losses := []struct {
		inflict func(namespace, name string) error
		noticed time.Duration
	}{
		{inflict: s.Nodes.Evict}, {inflict: s.Nodes.OutOfMemory}, {inflict: s.Nodes.DeletePod}, {inflict: s.Nodes.RemoveNode},
		{s.Nodes.LoseNode, 9 * time.Minute},
	}
	for _, loss := range losses {
		idle := s.awaitIdle(1)[0]
		s.Must(loss.inflict(s.Namespace, idle))
		s.goneWithin(loss.noticed, idle)

		busy := s.startJob().RunnerName
		s.Must(loss.inflict(s.Namespace, busy))
		s.goneWithin(loss.noticed, busy)
	}
	s.awaitIdle(1)
	s.awaitReadiness("Ready")
	s.ExpectRunners(2*len(losses) + 1)
}

func TestEvictionAndNodeLossFreeTheirSlotsBeforeGitHubLetsGo(t *testing.T) {
	t.Parallel()
	for name, sourcesDown := range map[string]bool{"reported": false, "unreported": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{GitHub: simgithub.Options{Faults: simgithub.Faults{DeadRunnerHold: 10 * time.Minute}}})
			s.CreatePool("linux", world.MaxRunners(2))
			evicted, lost := s.startJob().RunnerName, s.startJob().RunnerName
			third := s.queue()

			s.Broker.SetSourcesDown(sourcesDown)
			s.Must(s.Nodes.Evict(s.Namespace, evicted))
			s.Must(s.Nodes.RemoveNode(s.Namespace, lost))
			if sourcesDown {
				s.passSteps(2, time.Minute)
			}
			s.Broker.SetSourcesDown(false)
			s.AwaitRunners(v1alpha1.RunnerFinished, 2)
			s.awaitJob(third, simgithub.JobInProgress)
			if !s.registered(lost) {
				t.Fatal("GitHub let go of the lost runner at once")
			}
			s.Pass(10 * time.Minute)
			s.goneWithin(time.Minute, evicted)
			s.goneWithin(time.Minute, lost)
			s.ExpectRunners(3)
		})
	}
}

func TestAJobGivenToARunnerOnALostNodeStillRuns(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{GitHub: simgithub.Options{Faults: simgithub.Faults{LostRunnerOnline: 2 * time.Minute}}})
	s.CreatePool("linux", world.MinRunners(1), world.MaxRunners(1))
	lost := s.awaitIdle(1)[0]
	s.Must(s.Nodes.LoseNode(s.Namespace, lost))
	s.Settle()
	job := s.queue()
	s.within(12*time.Minute, "the job to run elsewhere", func() bool {
		now := s.GitHub.Job(job)
		return now.State == simgithub.JobInProgress && now.RunnerName != lost
	})
	s.goneWithin(2*time.Minute, lost)
}

func TestARunnerThatHangsIsRemovedAndDemandIsMet(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		behavior simnodes.Behavior
		// hang gives the runner that will never take the next job.
		hang  func(*scene) string
		limit time.Duration
	}{
		"it stays after its job": {
			simnodes.Behavior{Runner: simgithub.RunnerProcess{StaysAfterJob: true}},
			func(s *scene) string {
				job := s.startJob()
				s.GitHub.Finish(job.ID)
				return job.RunnerName
			},
			14 * time.Minute,
		},
		"it stays after a job that no webhook told of": {
			simnodes.Behavior{Runner: simgithub.RunnerProcess{StaysAfterJob: true}},
			func(s *scene) string {
				runner := s.awaitIdle(1)[0]
				s.GitHub.RemoveWebhooks()
				s.GitHub.Finish(s.awaitJob(s.queue(), simgithub.JobInProgress).ID)
				return runner
			},
			14 * time.Minute,
		},
		"GitHub drops it idle, and it exits": {simnodes.Behavior{}, (*scene).dropIdleRunner, 2 * time.Minute},
		"GitHub drops it idle, and it stays": {
			simnodes.Behavior{Runner: simgithub.RunnerProcess{OutlivesRegistration: true}}, (*scene).dropIdleRunner, 13 * time.Minute,
		},
		"GitHub drops it before it has a node": {
			simnodes.Behavior{Unschedulable: "0/3 nodes are available"},
			func(s *scene) string {
				runner := s.AwaitRunners(v1alpha1.RunnerStarting, 1)[0].Name
				s.GitHub.RemoveRunner(runner)
				return runner
			},
			2 * time.Minute,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{})
			s.Nodes.Behave(func(pod *corev1.Pod) simnodes.Behavior {
				if strings.HasSuffix(pod.Name, "-1") {
					return c.behavior
				}
				return simnodes.Behavior{}
			})
			s.CreatePool("linux", world.MinRunners(1), world.MaxRunners(1))
			runner := c.hang(s)
			s.runsWithin(c.limit, s.queue())
			s.goneWithin(0, runner)
			s.ExpectRunners(2)
		})
	}
}

func (s *scene) dropIdleRunner() string {
	runner := s.awaitIdle(1)[0]
	s.GitHub.RemoveRunner(runner)
	return runner
}

func TestDeletingARunnersRecordEndsNoJobAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]world.Options{"score warm": {}, "score cold": {Cold: []world.Role{world.Score}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, options)
			s.CreatePool("linux", world.MinRunners(1), world.MaxRunners(2))
			s.awaitIdle(1)
			job := s.startJob()
			idle := s.awaitIdle(1)[0]
			registration, _ := s.GitHub.Runner(idle)
			s.Settle()

			s.Must(s.Kube.Delete(t.Context(), &v1alpha1.EphemeralRunner{ObjectMeta: s.named(idle)}))
			s.within(3*time.Minute, "the idle runner to be replaced", func() bool {
				now := s.GitHub.Runners()
				return len(now) == 2 && now[1].ID != registration.ID && now[1].Online
			})
			s.awaitIdle(1)
			s.Settle()

			s.Must(s.Kube.Delete(t.Context(), &v1alpha1.EphemeralRunner{ObjectMeta: s.named(job.RunnerName)}))
			s.within(3*time.Minute, "the busy runner's record to return", func() bool { return s.phase(job.RunnerName) == v1alpha1.RunnerBusy })
			s.passSteps(3, 11*time.Minute)
			s.expectRunning(job.ID)
			s.awaitIdle(1)

			s.UpdatePool("linux", world.MinRunners(0))
			s.GitHub.Finish(job.ID)
			s.cleanWithin(2 * time.Minute)
		})
	}
}
