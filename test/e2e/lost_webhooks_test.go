package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

// sweepWarmth holds a sweep that keeps its caches, and one that starts anew for every ping.
var sweepWarmth = map[string]world.Options{"warm": {}, "cold": {Cold: []world.Role{world.Sweep}}}

// addRepositories adds repositories from the most to the least recently active, all after web and api.
func (s *scene) addRepositories(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("repo-%04d", i)
		s.GitHub.AddRepository(simgithub.Repository{Name: names[i], PushedAt: s.Clock.Now().Add(-time.Hour - time.Duration(i)*time.Minute)})
	}
	return names
}

func (s *scene) useApp() simgithub.App {
	app := s.GitHub.AddApp(simgithub.App{})
	s.SetCredential(world.DefaultCredential, map[string]string{
		"github_app_id": fmt.Sprint(app.ID), "github_app_installation_id": fmt.Sprint(app.InstallationID), "github_app_private_key": string(app.PrivateKey),
	})
	return app
}

func TestALostQueuedWebhookIsFoundAndItsLateCopyAddsNoRunner(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux")
	s.GitHub.PauseAssignment()
	s.setWebhookFate(simgithub.Fate{Hold: true}, "queued")
	s.queue()

	s.Sweep()
	s.awaitIdle(1)
	s.releaseWebhooks("queued", 1)
	s.Sweep()
	s.ExpectRunners(1)
	s.GitHub.ResumeAssignment()
	s.finishJobs()
}

func TestJobsRunWithEveryWebhookLost(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]world.Options{
		"five services": {},
		"all cold":      {Cold: []world.Role{world.Score, world.Provision, world.Reap, world.Sweep}},
		"standalone":    {Topology: world.StandaloneOnly},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, options)
			s.CreatePool("linux")
			s.GitHub.RemoveWebhooks()
			s.QueueJobs("linux", 2, 0)
			s.queueIn("api")

			s.Sweep()
			s.AwaitJobs(simgithub.JobInProgress, 3)
			s.within(2*time.Minute, "three Busy runners", func() bool { return len(s.Runners(v1alpha1.RunnerBusy)) == 3 })
			s.finishJobs()
			s.within(2*time.Minute, "the jobs' ends to be recorded", func() bool {
				return !slices.ContainsFunc(s.Jobs(), func(job v1alpha1.WorkflowJob) bool { return job.Phase() != v1alpha1.JobDone })
			})
			s.ExpectRunners(3)
		})
	}
}

// This test runs alone: it counts sweeps, and each has only seconds of real time for its search.
func TestALostQueuedWebhookCostsAtMostTwoSweeps(t *testing.T) {
	for name, options := range sweepWarmth {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, options)
			repositories := s.addRepositories(1000)
			if name == "cold" {
				s.GitHub.RemoveWebhooks()
				s.GitHub.SetWebhook(simgithub.Hook{URL: s.WebhookURL, Secret: s.WebhookSecret, App: s.useApp().ID})
			}
			s.CreatePool("linux")
			s.passSteps(2, time.Minute)

			// The round is far from the end of the list, so it finds none of these.
			for i, fate := range []simgithub.Fate{{Fail: true}, {Fail: true, FailStatus: -1}} {
				s.setWebhookFate(fate, "queued")
				s.runsWithin(2*time.Minute, s.queueIn(repositories[990+i]))
			}
			s.setWebhookFate(simgithub.Fate{Drop: true}, "queued")
			s.runsWithin(2*time.Minute, s.queueIn(repositories[9]))
			s.GitHub.Push(repositories[999])
			s.runsWithin(2*time.Minute, s.queueIn(repositories[999]))
			s.finishJobs()
		})
	}
}

func TestAnEnterprisePoolIsSearchedThroughItsRepositories(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux", func(p *v1alpha1.RunnerPool) {
		p.Spec.GitHub.URL, p.Spec.SearchRepositories = s.GitHubURL+"/enterprises/"+simgithub.DefaultEnterprise, []string{"acme/api"}
	})
	s.GitHub.RemoveWebhooks()
	s.runsWithin(time.Minute, s.queueIn("api"))
	s.finishJobs()
}

func TestTwoThousandRepositoriesAreSearchedWithinAFifthOfTheQuota(t *testing.T) {
	t.Parallel()
	const quota = 5000
	for name, options := range sweepWarmth {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options.GitHub.Limits = simgithub.Limits{PerHour: quota}
			s := newScene(t, options)
			repositories := s.addRepositories(2000)
			s.CreatePool("linux")
			s.GitHub.RemoveWebhooks()
			// Either part takes about the hour that the quota is for. The survey's benchmark runs whole rounds.
			far := map[string]int{"warm": 900, "cold": 400}[name]
			t.Logf("the round reached repository %d of 2,000 after %s", far, s.timeToFind(repositories[far], quota/5))
		})
	}
}

// timeToFind sweeps once a minute until a lost job runs, and checks what every hour of that cost.
func (s *scene) timeToFind(repository string, callsPerHour int) time.Duration {
	s.t.Helper()
	start, job, found := s.Clock.Now(), s.queueIn(repository), len(s.Broker.Events(events.JobUpdated))
	totals := []int{s.GitHub.QuotaUsed(s.Token)}
	for minute := 1; len(s.Broker.Events(events.JobUpdated)) == found; minute++ {
		s.Advance(time.Duration(minute)*time.Minute - s.Clock.Since(start))
		s.Sweep()
		totals = append(totals, s.GitHub.QuotaUsed(s.Token))
		if spent := totals[minute] - totals[max(minute-60, 0)]; spent > callsPerHour || minute > 200 {
			s.t.Fatalf("after %d minutes of search, the last hour has cost %d calls of %d", minute, spent, callsPerHour)
		}
	}
	s.awaitJob(job, simgithub.JobInProgress)
	return time.Duration(len(totals)-1) * time.Minute
}

func TestAFailedOrPartialListingIsNotReadAsEmpty(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	// These fill the first page, so that the pool's runners are on the second.
	for i := range 100 {
		s.GitHub.AddForeignRunner(simgithub.RunnerSpec{Name: fmt.Sprint("other-", i), Labels: []string{"other"}})
	}
	s.CreatePool("linux", world.MinRunners(1), world.MaxRunners(2))
	s.awaitIdle(1)
	running := s.startJob()
	idle := s.awaitIdle(1)[0]
	s.GitHub.PauseAssignment()
	queued := s.queue()
	s.Eventually("the queued job's record", func() bool { return len(s.Jobs()) == 2 })

	for _, fault := range []struct {
		path    string
		outcome simgithub.Outcome
	}{
		{"/", simgithub.Outcome{Status: http.StatusBadGateway}},
		{"/", simgithub.Outcome{Status: http.StatusNotFound}},
		{"/", simgithub.Outcome{Disconnect: true}},
		{"page=2", simgithub.Outcome{Status: http.StatusInternalServerError}},
		{"/jobs", simgithub.Outcome{Status: http.StatusForbidden, Message: "Resource not accessible by integration"}},
		{"/actions/runs", simgithub.Outcome{Status: http.StatusNotFound}},
	} {
		var hit atomic.Bool
		s.GitHub.Intercept(func(r simgithub.Request) simgithub.Outcome {
			if r.Method != http.MethodGet || !strings.Contains(r.Path, fault.path) {
				return simgithub.Outcome{}
			}
			hit.Store(true)
			return fault.outcome
		})
		s.passSteps(2, 3*time.Minute)
		if !hit.Load() || len(s.Jobs()) != 2 || s.phase(idle) != v1alpha1.RunnerIdle || s.phase(running.RunnerName) != v1alpha1.RunnerBusy {
			t.Fatalf("with %+v (met: %t), %d jobs have records, and the runners are %s and %s",
				fault, hit.Load(), len(s.Jobs()), s.phase(idle), s.phase(running.RunnerName))
		}
	}
	s.GitHub.Intercept(nil)
	s.GitHub.ResumeAssignment()
	s.awaitJob(queued, simgithub.JobInProgress)
	s.ExpectRunners(2)
}

func TestSweepRemovesOnlyItsOwnOfflineRegistrationsThatHaveNoPod(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{GitHub: simgithub.Options{Faults: simgithub.Faults{LooseNameFilter: true}}})
	s.CreatePool("linux")
	s.Nodes.Behave(simnodes.Always(simnodes.Behavior{StartDelay: time.Hour}))
	s.queue()
	kept := []string{s.AwaitRunners(v1alpha1.RunnerStarting, 1)[0].Name}
	orphan := s.ticket(7)
	// The second is of another install's pool of the same name.
	for _, name := range []string{"build-server", "linux-00000-7", orphan + "-copy", "old-" + orphan} {
		s.GitHub.AddForeignRunner(simgithub.RunnerSpec{Name: name, Labels: []string{"self-hosted", "linux"}, Offline: true})
		kept = append(kept, name)
	}
	s.GitHub.Register(simgithub.RunnerSpec{Name: orphan, Labels: []string{"self-hosted", "linux"}})

	s.goneWithin(time.Minute, orphan)
	s.passSteps(2, 2*time.Minute)
	s.Settle()
	for _, name := range kept {
		if !s.registered(name) {
			t.Errorf("the registration %s was removed", name)
		}
	}
}
