package scaleset_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/scaleset"
	"startline.dev/startline/test/kubetest"
	"startline.dev/startline/test/simclock"
	"startline.dev/startline/test/simgithub"
)

var namespaces atomic.Int64

func TestMain(m *testing.M) { kubetest.Main(m) }

type fixture struct {
	*testing.T
	sim       *simgithub.Server
	clock     *simclock.Clock
	namespace string
	target    github.Target
}

func newFixture(t *testing.T, faults simgithub.ScaleSetFaults) *fixture {
	kubetest.Start(t)
	t.Parallel()
	f := &fixture{T: t, clock: simclock.New(), namespace: fmt.Sprint("system-", namespaces.Add(1))}
	f.sim = simgithub.New(simgithub.Options{Clock: f.clock, Faults: simgithub.Faults{ScaleSets: faults}})
	t.Cleanup(func() {
		if violations := f.sim.Violations(); len(violations) > 0 {
			t.Error(violations)
		}
		f.sim.Close()
	})
	f.must(kubetest.Plane.CreateNamespace(t.Context(), f.namespace))
	f.sim.AddToken("token")
	f.use("acme", map[string]string{"github_token": "token"})
	return f
}

// use makes a credential, and aims the fixture at a scope with it.
func (f *fixture) use(scope string, keys map[string]string) {
	keys["github_url"] = f.sim.URL()
	secret, err := kubetest.Client.Secrets(f.namespace).Create(f.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "github-"}, StringData: keys}, metav1.CreateOptions{})
	f.must(err)
	f.target = github.Target{URL: f.sim.URL() + "/" + scope, Credentials: []string{secret.Name}}
}

// client stands for a process that has just started.
func (f *fixture) client() (client *scaleset.Client) {
	credentials := github.New(github.Options{WritesPerMinute: 180, Kube: kubetest.Client, Namespace: f.namespace, Clock: f.clock})
	f.must(scaleset.New(rest.New(credentials)).With(f.Context(), f.target, func(c *scaleset.Client) error {
		client = c
		return nil
	}))
	return client
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) wantError(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got %v, want %v", err, want)
	}
}

func (f *fixture) wantReason(err error, reason string) {
	f.Helper()
	if refused, ok := errors.AsType[*github.AccessError](err); !ok || refused.Reason != reason {
		f.Fatalf("got %v, want %s", err, reason)
	}
}

func (f *fixture) createSet(c *scaleset.Client) int64 {
	f.Helper()
	set, err := c.CreateSet(f.Context(), scaleset.Set{Name: "linux", GroupID: 1, Labels: []string{"linux", "x64"}})
	f.must(err)
	return set.ID
}

func (f *fixture) listen() (*scaleset.Client, *scaleset.Session) {
	f.Helper()
	c := f.client()
	session, err := c.OpenSession(f.Context(), f.createSet(c), "test")
	f.must(err)
	return c, session
}

func (f *fixture) queue(n int) {
	for range n {
		f.sim.Queue(simgithub.JobSpec{Labels: []string{"linux"}})
	}
}

// next polls for a message, and deletes it.
func (f *fixture) next(c *scaleset.Client, s *scaleset.Session, capacity int) *scaleset.Message {
	f.Helper()
	message, err := c.Poll(f.Context(), s, capacity)
	if f.must(err); message == nil {
		f.Fatal("the poll was empty")
	}
	f.must(c.Delete(f.Context(), s, message.ID))
	return message
}

func (f *fixture) calls(route string) int {
	return len(slices.DeleteFunc(f.sim.Calls(), func(call simgithub.Call) bool { return call.Route != route }))
}

func TestAJobRunsInEveryScopeWithATokenOrAnApp(t *testing.T) {
	for _, c := range []struct {
		scope string
		app   bool
	}{{"acme", false}, {"acme/web", false}, {"enterprises/acme-corp", false}, {"acme", true}, {"acme/web", true}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			f := newFixture(t, simgithub.ScaleSetFaults{RefuseFreshToken: true})
			keys := map[string]string{"github_token": "token"}
			if c.app {
				app := f.sim.AddApp(simgithub.App{Permissions: []simgithub.Permission{simgithub.ManageRunners}})
				keys = map[string]string{
					"github_app_id": fmt.Sprint(app.ID), "github_app_installation_id": fmt.Sprint(app.InstallationID), "github_app_private_key": string(app.PrivateKey),
				}
			}
			f.use(c.scope, keys)
			client, session := f.listen()
			f.queue(3)
			if m := f.next(client, session, 1); len(m.Entries) != 1 || m.Entries[0].Type != events.EntryAssigned || m.Statistics.AssignedJobs != 1 {
				t.Fatalf("with a capacity of 1, the message is %+v", m)
			}
			registration, err := client.Register(t.Context(), session.SetID, "runner-1")
			f.must(err)
			go f.sim.Run(t.Context(), simgithub.RunnerProcess{JITConfig: registration.Config})
			for f.sim.CountJobs(simgithub.JobInProgress) == 0 {
				time.Sleep(time.Millisecond)
			}
			if m := f.next(client, session, 1); m.Entries[0].Type != events.EntryStarted || m.Entries[0].Runner != "runner-1" {
				t.Fatalf("the message is %+v", m)
			}
			if removal, err := client.Remove(t.Context(), "runner-1", registration.ID); removal != github.Busy {
				t.Fatalf("removing a busy runner gave %v, %v", removal, err)
			}
			if runner, err := client.Runner(t.Context(), registration.ID); err != nil || !runner.Busy || !runner.Online {
				t.Fatalf("the runner is %+v, %v", runner, err)
			}
			f.sim.FinishAll()
			if removal, err := client.Remove(t.Context(), "runner-1", registration.ID); removal != github.Absent {
				t.Fatalf("removing a used runner gave %v, %v", removal, err)
			}
		})
	}
}

func TestASetsLife(t *testing.T) {
	f := newFixture(t, simgithub.ScaleSetFaults{})
	c, group := f.client(), f.sim.AddRunnerGroup(simgithub.RunnerGroup{Name: "deploy"})
	id := f.createSet(c)
	_, err := c.CreateSet(t.Context(), scaleset.Set{Name: "linux", GroupID: 1})
	f.wantError(err, scaleset.ErrSetExists)
	moved, err := c.MoveSet(t.Context(), id, group, "other")
	if f.must(err); !slices.Equal(moved.Labels, []string{"linux", "x64"}) {
		t.Errorf("the labels became %v", moved.Labels)
	}
	if old, err := c.FindSet(t.Context(), 1, "linux"); old != nil || err != nil {
		t.Errorf("the old name gives %v, %v", old, err)
	}
	if found, err := c.FindSet(t.Context(), group, "other"); err != nil || found.ID != id {
		t.Errorf("the new name gives %v, %v", found, err)
	}
	f.must(errors.Join(c.DeleteSet(t.Context(), id), c.DeleteSet(t.Context(), id)))
	_, err = c.Register(t.Context(), id, "runner-1")
	f.wantError(err, scaleset.ErrSetNotFound)
	_, err = c.OpenSession(t.Context(), id, "test")
	f.wantError(err, scaleset.ErrSetNotFound)
}

func TestEnterpriseServerAssignsOnlyWhatIsAcquired(t *testing.T) {
	f := newFixture(t, simgithub.ScaleSetFaults{Offers: true, NoJobID: true})
	c, s := f.listen()
	f.queue(2)
	offered := f.next(c, s, 5)
	listed, err := c.Offers(t.Context(), s.SetID)
	if f.must(err); len(offered.Offers) != 2 || offered.Statistics.AssignedJobs != 0 || !slices.Equal(listed, offered.Offers) {
		t.Fatalf("the message is %+v, and the list %v", offered, listed)
	}
	f.must(c.Acquire(t.Context(), s, offered.Offers[:1]))
	if m := f.next(c, s, 5); len(m.Entries) != 1 || m.Entries[0].RequestID != offered.Offers[0] {
		t.Fatalf("the message is %+v", m)
	}
}

func TestTheQueueOutlivesASession(t *testing.T) {
	for _, is404 := range []bool{false, true} {
		t.Run(fmt.Sprint(is404), func(t *testing.T) {
			f := newFixture(t, simgithub.ScaleSetFaults{GoneSessionIs404: is404, SecondDeleteIs404: is404})
			c, first := f.listen()
			f.queue(60)
			unacknowledged, err := c.Poll(t.Context(), first, 100)
			f.must(err)
			successor := f.client()
			_, err = successor.OpenSession(t.Context(), first.SetID, "test")
			f.wantError(err, scaleset.ErrSessionConflict)
			f.must(errors.Join(successor.CloseSession(t.Context(), first.SetID, first.ID), successor.CloseSession(t.Context(), first.SetID, first.ID)))
			second, err := successor.OpenSession(t.Context(), first.SetID, "test")
			f.must(err)
			_, err = c.Poll(t.Context(), first, 100)
			f.wantError(err, scaleset.ErrSessionGone)
			f.wantError(c.Refresh(t.Context(), first), scaleset.ErrSessionGone)
			if again := f.next(successor, second, 100); again.ID != unacknowledged.ID || len(again.Entries) != 50 {
				t.Fatalf("message %d has %d entries, want message %d with 50", again.ID, len(again.Entries), unacknowledged.ID)
			}
			f.must(successor.Delete(t.Context(), second, unacknowledged.ID))
			if rest := f.next(successor, second, 100); len(rest.Entries) != 10 {
				t.Fatalf("the next message has %d entries, want 10", len(rest.Entries))
			}
		})
	}
}

func TestAnAbandonedSessionBlocksForAWhile(t *testing.T) {
	f := newFixture(t, simgithub.ScaleSetFaults{NoTakeOver: true})
	_, abandoned := f.listen()
	c := f.client()
	f.must(c.CloseSession(t.Context(), abandoned.SetID, abandoned.ID))
	_, err := c.OpenSession(t.Context(), abandoned.SetID, "test")
	f.wantError(err, scaleset.ErrSessionConflict)
	f.clock.Advance(91 * time.Second)
	_, err = c.OpenSession(t.Context(), abandoned.SetID, "test")
	f.must(err)
}

func TestTokensAreSharedAndRenewed(t *testing.T) {
	f := newFixture(t, simgithub.ScaleSetFaults{RefreshVoidsToken: true, SessionLinger: time.Hour})
	c, s := f.listen()
	burst := func(wantTokens int) {
		t.Helper()
		var group sync.WaitGroup
		for range 20 {
			group.Go(func() {
				if _, err := c.GetSet(t.Context(), s.SetID); err != nil {
					t.Error(err)
				}
			})
		}
		if group.Wait(); f.calls(simgithub.RouteAdminToken) != wantTokens {
			t.Fatalf("%d admin tokens were asked for, want %d", f.calls(simgithub.RouteAdminToken), wantTokens)
		}
	}
	burst(1)
	f.clock.Advance(16 * time.Minute)
	burst(2)
	if slices.ContainsFunc(f.sim.Calls(), func(call simgithub.Call) bool { return call.Status == http.StatusUnauthorized }) {
		t.Error("a token was used until it expired")
	}
	f.sim.ExpireScaleSetTokens()
	burst(3)
	f.queue(1)
	f.next(c, s, 1)
}

func TestEmptyAndHangingPolls(t *testing.T) {
	for name, faults := range map[string]simgithub.ScaleSetFaults{"202": {PollHold: time.Millisecond}, "200": {EmptyOK: true}, "hangs": {HangPolls: true}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, faults)
			c, s := f.listen()
			ctx, want := t.Context(), error(nil)
			if faults.HangPolls {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, 50*time.Millisecond)
				defer cancel()
				want = context.DeadlineExceeded
			}
			message, err := c.Poll(ctx, s, 1)
			if f.wantError(err, want); message != nil || strings.Contains(fmt.Sprint(err), s.ID) {
				t.Fatalf("got %+v, %v", message, err)
			}
		})
	}
}

func TestWhatCannotBeReadIsSkipped(t *testing.T) {
	f := newFixture(t, simgithub.ScaleSetFaults{})
	c, s := f.listen()
	const good = `{"messageType": "JobAssigned", "jobId": "a", "queueTime": "yesterday"}`
	for body, want := range map[string][2]int{
		"": {0, 0}, "[]": {0, 0}, "nonsense": {0, 1}, `{"a": 1}`: {0, 1},
		`[{"messageType": "JobPaused"}, null, ` + good + `]`:                      {1, 0},
		`[{"messageType": "JobAssigned", "workflowRunId": "x"}, 7, ` + good + `]`: {1, 2},
		`[` + good + `, {"messageType": "JobAs`:                                   {1, 1},
	} {
		f.sim.PostBody("linux", body)
		if m := f.next(c, s, 1); [2]int{len(m.Entries), m.Unreadable} != want || m.Statistics == nil {
			t.Errorf("%s gave %+v, want entries and skips %v", body, m, want)
		}
	}
}

func TestTokensGoOnlyWhereGitHubSays(t *testing.T) {
	t.Run("a private CA", func(t *testing.T) {
		f := newFixture(t, simgithub.ScaleSetFaults{})
		service := httptest.NewTLSServer(f.sim.ActionsHandler())
		defer service.Close()
		f.sim.SetActionsURL(service.URL)
		_, err := f.client().FindSet(t.Context(), 1, "linux")
		f.wantReason(err, github.CertificateUntrusted)
		f.use("acme", map[string]string{"github_token": "token", "ca.crt": inPEM(service.Certificate())})
		c, s := f.listen()
		f.queue(1)
		f.next(c, s, 1)
	})
	t.Run("not to an address without https", func(t *testing.T) {
		f := newFixture(t, simgithub.ScaleSetFaults{})
		f.sim.SetActionsURL(strings.Replace(f.sim.ActionsURL(), "http:", "ftp:", 1))
		f.wantReason(f.client().Authenticate(t.Context()), github.HostMismatch)
	})
	t.Run("not after a redirect", func(t *testing.T) {
		f := newFixture(t, simgithub.ScaleSetFaults{})
		elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
		defer elsewhere.Close()
		c := f.client()
		f.must(c.Authenticate(t.Context()))
		f.sim.Intercept(func(simgithub.Request) simgithub.Outcome {
			return simgithub.Outcome{Status: http.StatusTemporaryRedirect, Header: http.Header{"Location": {elsewhere.URL}}}
		})
		if _, err := c.FindSet(t.Context(), 1, "linux"); err == nil {
			t.Error("a redirect passed for an answer")
		}
	})
	t.Run("not to an empty queue address", func(t *testing.T) {
		f := newFixture(t, simgithub.ScaleSetFaults{NoQueueURL: true})
		c, s := f.listen()
		_, err := c.Poll(t.Context(), s, 1)
		f.wantError(err, scaleset.ErrSessionGone)
	})
}

func inPEM(certificate *x509.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
}

func TestRefusalsNameTheirCause(t *testing.T) {
	f := newFixture(t, simgithub.ScaleSetFaults{})
	f.sim.AddToken("reader", simgithub.WithPermissions(simgithub.ReadActions))
	for _, c := range []struct{ scope, token, reason string }{
		{"acme", "wrong", github.CredentialRejected}, {"acme", "reader", github.PermissionDenied}, {"nobody", "token", github.ScopeNotFound},
	} {
		f.use(c.scope, map[string]string{"github_token": c.token})
		f.wantReason(f.client().Authenticate(t.Context()), c.reason)
	}
}

func TestALostRegistrationIsFoundByName(t *testing.T) {
	f := newFixture(t, simgithub.ScaleSetFaults{})
	c := f.client()
	id := f.createSet(c)
	f.sim.Intercept(func(r simgithub.Request) simgithub.Outcome { return simgithub.Outcome{LoseReply: r.IsRegistration()} })
	if _, err := c.Register(t.Context(), id, "runner-1"); err == nil || f.calls(simgithub.RouteJITConfig) != 1 {
		t.Fatalf("got %v after %d calls, want an error after one", err, f.calls(simgithub.RouteJITConfig))
	}
	f.sim.Intercept(nil)
	_, err := c.Register(t.Context(), id, "runner-1")
	f.wantError(err, github.ErrNameTaken)
	if removal, err := c.Remove(t.Context(), "runner-1", 0); removal != github.Removed || len(f.sim.Runners()) > 0 {
		t.Fatalf("got %v, %v", removal, err)
	}
}

func TestRegistrationsKeepToTheScopesLimit(t *testing.T) {
	f := newFixture(t, simgithub.ScaleSetFaults{})
	f.sim.SetLimits(simgithub.DocumentedLimits())
	c := f.client()
	id := f.createSet(c)
	for n := range 1500 {
		_, err := c.Register(t.Context(), id, fmt.Sprint("runner-", n))
		f.must(err)
	}
	_, err := c.Register(t.Context(), id, "one-more")
	wait, ok := errors.AsType[*github.WaitError](err)
	if !ok || wait.Limited || f.calls(simgithub.RouteJITConfig) != 1500 {
		t.Fatalf("got %v after %d calls, want a wait of startline's own", err, f.calls(simgithub.RouteJITConfig))
	}
	f.clock.Advance(wait.Until.Sub(f.clock.Now()))
	_, err = c.Register(t.Context(), id, "one-more")
	f.must(err)
}

func TestA429StopsEveryProcess(t *testing.T) {
	for omit, want := range map[bool]time.Duration{false: 5 * time.Minute, true: time.Minute} {
		t.Run(fmt.Sprint("no Retry-After: ", omit), func(t *testing.T) {
			f := newFixture(t, simgithub.ScaleSetFaults{})
			f.sim.SetLimits(simgithub.Limits{RegistrationsPerFiveMinutes: 1, OmitRetryAfter: omit})
			id := f.createSet(f.client())
			begun := f.clock.Now()
			_, err := f.client().Register(t.Context(), id, "runner-1")
			f.must(err)
			for range 2 {
				_, err = f.client().Register(t.Context(), id, "runner-2")
				if wait, ok := errors.AsType[*github.WaitError](err); !ok || !wait.Limited || wait.Until.Before(begun.Add(want)) {
					t.Fatalf("got %v, want a wait of %s", err, want)
				}
			}
			if calls := f.calls(simgithub.RouteJITConfig); calls != 2 {
				t.Errorf("%d registrations were tried, want 2", calls)
			}
		})
	}
}

func TestATokenThatIsAcceptedLateIsKept(t *testing.T) {
	f := newFixture(t, simgithub.ScaleSetFaults{FreshTokenLag: 10 * time.Second})
	c := f.client()
	if err := c.Authenticate(t.Context()); !errors.As(err, new(*github.WaitError)) {
		t.Fatalf("got %v, want a wait", err)
	}
	f.clock.Advance(10 * time.Second)
	f.must(c.Authenticate(t.Context()))
}

func TestATokenThatIsNeverAcceptedIsARefusal(t *testing.T) {
	f := newFixture(t, simgithub.ScaleSetFaults{FreshTokenLag: time.Hour})
	c := f.client()
	_ = c.Authenticate(t.Context())
	f.clock.Advance(30 * time.Second)
	f.wantReason(c.Authenticate(t.Context()), github.RegistrationRefused)
}

func TestA429StopsNoOtherScope(t *testing.T) {
	f := newFixture(t, simgithub.ScaleSetFaults{})
	f.sim.SetLimits(simgithub.Limits{RegistrationsPerFiveMinutes: 1})
	c := f.client()
	id := f.createSet(c)
	_, err := c.Register(t.Context(), id, "runner-1")
	f.must(err)
	if _, err = c.Register(t.Context(), id, "runner-2"); !errors.As(err, new(*github.WaitError)) {
		t.Fatalf("got %v, want a wait", err)
	}
	f.target.URL += "/web"
	c = f.client()
	_, err = c.Register(t.Context(), f.createSet(c), "runner-3")
	f.must(err)
}

func TestALimitOfTheRESTAPIStopsNoSetThatHasItsToken(t *testing.T) {
	f := newFixture(t, simgithub.ScaleSetFaults{})
	c := f.client()
	id := f.createSet(c)
	f.sim.Intercept(func(simgithub.Request) simgithub.Outcome {
		return simgithub.Outcome{Status: http.StatusTooManyRequests}
	})
	if err := f.client().Authenticate(t.Context()); !errors.As(err, new(*github.WaitError)) {
		t.Fatalf("got %v, want a wait", err)
	}
	f.sim.Intercept(nil)
	_, err := c.Register(t.Context(), id, "runner-1")
	f.must(err)
}
