package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

// failCalls has a role's calls fail whose path has the given part.
func (s *scene) failCalls(role world.Role, part string) {
	s.Services.Intercept(role, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.Contains(r.URL.Path, part) {
			return nil, fmt.Errorf("no route to %s", r.URL.Path)
		}
		return next.RoundTrip(r)
	})
}

func TestAJobThatNoRecordNamesOutlivesItsRunnersRemoval(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		logs        simnodes.LogFault
		reapIsBlind bool
		want        v1alpha1.RunnerPhase
	}{
		"only the log shows it":  {simnodes.LogsWork, true, v1alpha1.RunnerBusy},
		"the log was rotated":    {simnodes.LogsRotated, false, v1alpha1.RunnerBusy},
		"the log cannot be read": {simnodes.LogsUnreachable, false, v1alpha1.RunnerBusy},
		"nothing can be read":    {simnodes.LogsUnreachable, true, v1alpha1.RunnerRetiring},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{GitHub: simgithub.Options{Faults: simgithub.Faults{AssignOnDelete: simgithub.RaceGranted}}})
			s.Nodes.SetLogFault(c.logs)
			// Behind enough hosted runs, sweep never gets to this job's.
			s.failCalls(world.Sweep, "/actions/runs")
			if c.reapIsBlind {
				s.failCalls(world.Reap, "/actions/runs")
			}
			s.GitHub.Queue(simgithub.JobSpec{Labels: []string{"ubuntu-latest"}, Hosted: true, Duration: 15 * time.Minute})
			s.CreatePool("linux", world.MinRunners(1))
			runner := s.awaitIdle(1)[0]
			s.GitHub.PauseAssignment()
			s.setWebhookFate(simgithub.Fate{Drop: true})
			job := s.queue()
			s.UpdatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.Paused = true })
			s.awaitJob(job, simgithub.JobInProgress)
			s.Eventually("the wait for its exit to begin", func() bool { return s.noted(runner, "removal-at") != "" })

			s.Pass(11 * time.Minute)
			s.Settle()
			s.expectRunning(job)
			if phase := s.phase(runner); phase != c.want {
				t.Errorf("the runner is %s, want %s", phase, c.want)
			}
			s.passSteps(3, 11*time.Minute)
			s.expectRunning(job)
			s.finishJobs()
		})
	}
}

func TestAHungRunnerWithNoLogGoesOnceEveryRepositoryIsSearched(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	for _, name := range []string{"a", "b", "c"} {
		s.GitHub.AddRepository(simgithub.Repository{Name: name})
	}
	s.Nodes.SetLogFault(simnodes.LogsUnreachable)
	s.Nodes.Behave(simnodes.Always(simnodes.Behavior{Runner: simgithub.RunnerProcess{OutlivesRegistration: true}}))
	s.CreatePool("linux", world.MinRunners(1))
	runner := s.awaitIdle(1)[0]
	s.failCalls(world.Reap, "/acme/c/")
	s.UpdatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.Paused = true })
	s.Eventually("the wait for its exit to begin", func() bool { return s.noted(runner, "removal-at") != "" })

	s.Pass(11 * time.Minute)
	s.Eventually("the search to get as far as it can", func() bool { return s.noted(runner, "searched-through") == "acme/b" })
	s.Settle()
	if !s.exists(runner, &corev1.Pod{}) {
		t.Fatal("the pod was deleted after a partial search")
	}

	var repeated atomic.Bool
	s.Services.Intercept(world.Reap, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		repeated.CompareAndSwap(false, strings.Contains(r.URL.Path, "/acme/a/"))
		return next.RoundTrip(r)
	})
	s.goneWithin(time.Minute, runner)
	if repeated.Load() {
		t.Error("the search began again")
	}
}

func TestARegisteredRunnerStaysWhileGitHubCannotBeAsked(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux", world.MinRunners(1))
	runner := s.awaitIdle(1)[0]
	s.GitHub.RevokeToken(s.Token)
	s.setWebhookFate(simgithub.Fate{Drop: true})
	s.UpdatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.Paused = true })
	s.AwaitRunners(v1alpha1.RunnerRetiring, 1)
	s.passSteps(2, 11*time.Minute)
	s.Settle()
	if !s.exists(runner, &corev1.Pod{}) {
		t.Fatal("the pod of a runner that can still get a job was deleted")
	}

	job := s.queue()
	s.awaitJob(job, simgithub.JobInProgress)
	s.passSteps(2, 11*time.Minute)
	s.expectRunning(job)
	s.GitHub.AddToken(s.Token)
	s.GitHub.Finish(job)
	s.cleanWithin(2 * time.Minute)
}
