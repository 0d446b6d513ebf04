package e2e_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

func (s *scene) hasRecord(id int64) bool {
	return slices.ContainsFunc(s.Jobs(), func(job v1alpha1.WorkflowJob) bool { return job.Spec.ID == id })
}

func TestLostJobsAreFoundAmidHostedTraffic(t *testing.T) {
	t.Parallel()
	const quota = 5000
	for name, c := range map[string]struct {
		repositories int
		cold         []world.Role
	}{
		"cold": {8, []world.Role{world.Sweep}}, "warm, many repositories": {60, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{
				NodesOff: true, MonitorOff: true, DiscardEventData: true, Cold: c.cold,
				GitHub: simgithub.Options{Limits: simgithub.Limits{PerHour: quota}},
			})
			repositories := s.addRepositories(c.repositories)
			s.CreatePool("linux")
			s.GitHub.SetHostedTraffic(simgithub.HostedTraffic{RunsPerMinute: 19, Repositories: repositories, Unsent: true})
			start := s.Clock.Now()
			// By then, whatever sweep had saved is spent.
			for range 30 {
				s.Advance(time.Minute)
				s.Sweep()
			}
			for i := 0; s.Clock.Since(start) < 48*time.Minute; i++ {
				fate, limit := simgithub.Fate{Drop: true}, 5*time.Minute
				if i%2 == 0 {
					fate, limit = simgithub.Fate{Fail: true, FailStatus: -1}, 2*time.Minute
				}
				lost := repositories[i*7%len(repositories)]
				s.GitHub.FilterDeliveries(func(d simgithub.Delivery) simgithub.Fate {
					if d.Action == "queued" && !s.GitHub.Job(d.JobID).Hosted {
						return fate
					}
					return simgithub.Fate{}
				})
				spec := simgithub.JobSpec{Repository: lost, Labels: []string{"self-hosted", "linux"}, Run: fmt.Sprint("lost-", i)}
				if fate.Fail {
					// Beside a job that runs, the lost one's run looks like any other.
					s.GitHub.Queue(simgithub.JobSpec{Repository: lost, Labels: []string{"ubuntu-latest"}, Hosted: true, Duration: time.Minute, Run: spec.Run})
				}
				job := s.GitHub.Queue(spec)
				s.within(limit, fmt.Sprintf("the record of a job lost by %+v", fate), func() bool { return s.hasRecord(job) })
				s.GitHub.Cancel(job)
				s.Pass(time.Minute)
			}
			if used := s.GitHub.QuotaUsed(s.Token); used > quota/5+2*s.GitHub.Registrations() {
				t.Errorf("under an hour cost %d calls", used)
			}
		})
	}
}

func TestAnEndedRunClosesItsQueuedJob(t *testing.T) {
	t.Parallel()
	for name, newerRuns := range map[string]int{"listed": 0, "behind newer runs": 120} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{MonitorOff: true})
			s.CreatePool("linux", world.ScaleDownDelay(0))
			s.GitHub.PauseAssignment()
			job := s.queue()
			s.awaitIdle(1)
			s.setWebhookFate(simgithub.Fate{Drop: true})
			for range newerRuns {
				s.GitHub.Queue(simgithub.JobSpec{Labels: []string{"ubuntu-latest"}, Hosted: true, Duration: time.Second})
			}
			s.GitHub.EndRun(job)
			done := func() bool { jobs := s.Jobs(); return len(jobs) == 1 && jobs[0].Phase() == v1alpha1.JobDone }
			s.within(2*time.Minute, "the job's record to be Done", done)
			s.passSteps(3, time.Minute)
			s.Settle()
			if !done() || s.GitHub.Registrations() != 1 {
				t.Errorf("the job came back: %+v, with %d registrations", s.Jobs(), s.GitHub.Registrations())
			}
		})
	}
}
