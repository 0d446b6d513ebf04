package e2e_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

func TestALostRegistrationReplyCostsOneRegistrationAndSparesTheLiveRunner(t *testing.T) {
	t.Parallel()
	for name, outcome := range map[string]simgithub.Outcome{
		"the connection closes": {LoseReply: true},
		"a gateway answers 502": {Status: http.StatusBadGateway, AfterWork: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{})
			s.CreatePool("linux", world.MaxRunners(1))
			var lost atomic.Bool
			s.GitHub.Intercept(func(r simgithub.Request) simgithub.Outcome {
				if r.IsRegistration() && !lost.Swap(true) {
					return outcome
				}
				return simgithub.Outcome{}
			})
			id := s.queue()
			s.Eventually("the 409 to be noted", func() bool { return s.noted(s.ticket(1), "conflict-at") != "" })
			s.Advance(time.Minute)
			s.runsWithin(time.Minute, id)
			s.goneWithin(0, s.ticket(1))

			live := s.AwaitRunners(v1alpha1.RunnerBusy, 1)[0].Name
			for range 2 {
				s.Post(world.NewEvent(events.RunnerRequested, events.Ref{Namespace: s.Namespace, Name: live}))
				s.Pass(time.Minute)
			}
			s.expectRunning(id)
			if made := s.GitHub.Registrations(); made != 2 || !s.registered(live) {
				t.Errorf("%d registrations were made, want the lost one and the live one", made)
			}
			s.finishJobs()
		})
	}
}

func TestARateLimitStopsAllCallsUntilItEndsAndLosesNoDemand(t *testing.T) {
	t.Parallel()
	const jobs, pause = 10, 8 * time.Minute
	for name, c := range map[string]struct {
		limit   func(*simgithub.Server, string, time.Duration)
		options world.Options
	}{
		"no quota left": {limit: (*simgithub.Server).ExhaustQuota},
		"Retry-After, and a cold sweep": {(*simgithub.Server).Throttle, world.Options{
			Cold: []world.Role{world.Sweep}, GitHub: simgithub.Options{Limits: simgithub.Limits{Status: http.StatusTooManyRequests}},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, c.options)
			s.CreatePool("linux")
			s.awaitReadiness("Ready")
			end := s.Clock.Now().Add(pause)
			c.limit(s.GitHub, s.Token, pause)
			s.QueueJobs("linux", jobs, 0)
			s.AwaitPods(jobs)
			s.expectTrouble("RateLimited", "resumes at")
			if until := s.Pool("linux").Status.Access.RateLimitedUntil; until.Sub(end).Abs() > 5*time.Second {
				t.Errorf("the status says that work resumes at %s, want %s", until, end)
			}
			s.Settle()

			calls := len(s.GitHub.Calls())
			s.Must(s.Services.Replace(t.Context(), world.Provision))
			s.passSteps(3, 2*time.Minute)
			if early := s.GitHub.Calls()[calls:]; len(early) > 0 {
				t.Errorf("GitHub was called before the limit ended: %+v", early)
			}
			s.within(3*time.Minute, "the jobs to run", func() bool { return s.CountJobs(simgithub.JobInProgress) == jobs })
			s.awaitReadiness("Ready")
			s.finishJobs()
			s.ExpectRunners(jobs)
		})
	}
}

func TestAJobThatOnlyGitHubKnowsOfOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux", world.MinRunners(1), world.MaxRunners(1))
	runner := s.awaitIdle(1)[0]
	s.GitHub.RemoveWebhooks()
	s.GitHub.AddToken(s.Token, simgithub.WithPermissions(simgithub.ManageRunners))
	job := s.awaitJob(s.queue(), simgithub.JobInProgress)
	s.within(time.Minute, "the runner to be Busy", func() bool { return s.phase(runner) == v1alpha1.RunnerBusy })

	s.GitHub.Intercept(func(simgithub.Request) simgithub.Outcome { return simgithub.Outcome{Status: http.StatusBadGateway} })
	s.passSteps(4, 11*time.Minute)
	s.expectRunning(job.ID)
	s.GitHub.Finish(job.ID)
	s.goneWithin(0, runner)
}

func TestARotatedCredentialWorksWithoutARestart(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux")
	s.startJob()

	s.GitHub.AddToken("ghp_the_second_token")
	s.SetCredential(world.DefaultCredential, map[string]string{"github_token": "ghp_the_second_token\n"})
	s.GitHub.RevokeToken(s.Token)
	s.startJob()

	app := s.useApp()
	s.GitHub.RevokeToken("ghp_the_second_token")
	s.startJob()

	// The Secret stays the same, so only the 401 can drop the installation's token.
	s.GitHub.RevokeToken(app.Credential())
	s.startJob()

	s.finishJobs()
	s.ExpectRunners(4)
	if warnings := s.poolEvents("CredentialRejected"); len(warnings) > 0 {
		t.Errorf("a rotation made the pool unready: %s", warnings[0].Message)
	}
}

func TestTheWebhookSecretRotatesWithNoLostDelivery(t *testing.T) {
	t.Parallel()
	const before, after = "the-secret-before-rotation", "the-secret-after-rotation"
	var secrets atomic.Value
	secrets.Store(before)
	s := newScene(t, world.Options{WebhookSecret: before, Configure: func(_ world.Role, c *runtime.Config) { c.WebhookSecret = secrets.Load().(string) }})
	s.Monitor.Protect(after)
	s.CreatePool("linux")
	accept := func(lines ...string) {
		secrets.Store(strings.Join(lines, "\r\n") + "\r\n")
		s.queue()
		s.Must(s.Services.Roll(t.Context(), world.Source))
		s.queue()
		s.finishJobs()
		s.Eventually("the deliveries to end", func() bool { return s.GitHub.PendingDeliveries() == 0 })
	}

	accept(before, after)
	s.GitHub.SetWebhook(simgithub.Hook{URL: s.WebhookURL, Secret: after})
	accept(after)

	for _, delivery := range s.GitHub.Deliveries() {
		if !delivery.OK() {
			t.Errorf("a %s webhook was answered with %d", delivery.Action, delivery.Status)
		}
	}
	if reply := s.Do(s.WebhookRequest("workflow_job", s.GitHub.Payload(s.GitHub.Jobs()[0].ID, "completed"))); reply.Status != http.StatusUnauthorized {
		t.Errorf("the old secret is answered with %d, want 401", reply.Status)
	}
}
