package rest

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"startline.dev/startline/pkg/github"
	"startline.dev/startline/test/kubetest"
)

func TestTheMinutesBudgetIsSpentAtOnceAndSlides(t *testing.T) {
	f := newFixture(t)
	f.token("a", "a")
	f.token("b", "b")
	clients, pool := f.clients(10), f.pool("a", "b")
	early := f.burst(clients, pool, 6)
	f.clock.Step(20 * time.Second)
	if late := f.burst(clients, pool, 30); early != 6 || late != 14 {
		t.Fatalf("made %d and %d runners, want 6 and 14", early, late)
	}
	f.wantCalls(20)
	f.wantWait(f.budget(clients, pool), false, 40*time.Second)
	_, err := clients.Remove(t.Context(), github.TargetOf(pool), "", 1)
	f.must(err)
	f.clock.Step(40 * time.Second)
	if made := f.burst(clients, pool, 30); made != 6 {
		t.Errorf("made %d runners as the first 6 left the minute", made)
	}
}

func TestALimitIsObeyedByEveryProcess(t *testing.T) {
	const secondary = `{"message": "You have exceeded a secondary rate limit.", "documentation_url": "https://docs.github.com/#about-secondary-rate-limits"}`
	for name, c := range map[string]struct {
		status    int
		body      string
		remaining string
		retry     string
		wait      time.Duration
	}{
		"no quota":             {403, `{}`, "0", "", 8 * time.Minute},
		"no quota, 429":        {429, `{}`, "0", "", 8 * time.Minute},
		"Retry-After":          {403, `{}`, "9", "90", 90 * time.Second},
		"Retry-After first":    {429, ``, "0", "30", 30 * time.Second},
		"secondary, no header": {403, secondary, "9", "", time.Minute},
		"spammed":              {422, `{"message": "The endpoint has been spammed."}`, "9", "", time.Minute},
		"absurd wait":          {429, ``, "9", "99999999", longestWait},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.token("github", "t")
			reset := fmt.Sprint(f.clock.Now().Add(8 * time.Minute).Unix())
			f.script(always(c.status, c.body, "X-RateLimit-Remaining", c.remaining, "X-RateLimit-Reset", reset, "Retry-After", c.retry))
			clients, restarted, pool := f.clients(180), f.clients(180), f.pool("github")
			f.wantWait(f.register(clients, pool), true, c.wait)
			f.script(agreeable)
			f.clock.Step(c.wait - time.Second)
			_, err := restarted.Remove(t.Context(), github.TargetOf(pool), "", 1)
			f.wantWait(err, true, time.Second)
			access, err := restarted.Check(t.Context(), pool)
			if err != nil || access.Reason != "" || access.RateLimitedUntil == nil || !access.RateLimitedUntil.Time.Equal(f.clock.Now().Add(time.Second)) {
				t.Errorf("Check gave %+v, %v", access, err)
			}
			f.wantCalls(1)
			f.clock.Step(time.Second)
			f.must(f.register(clients, pool))
		})
	}
}

func TestARefusedBurstWritesTheLeaseOnceAndBacksOff(t *testing.T) {
	f := newFixture(t)
	f.token("github", "t")
	f.script(always(http.StatusTooManyRequests, ``))
	clients, pool := f.clients(0), f.pool("github")
	before, err := kubetest.Plane.Requests(t.Context())
	f.must(err)
	f.burst(clients, pool, 200)
	after, err := kubetest.Plane.Requests(t.Context())
	f.must(err)
	// The API server renews a Lease of its own every ten seconds.
	if writes := after.Since(before).Writes("leases"); writes < 1 || writes > 5 {
		t.Errorf("%d writes of Leases", writes)
	}
	if calls := len(f.drain()); calls > maxInFlight {
		t.Errorf("%d calls went out although the first were refused", calls)
	}
	f.clock.Step(time.Minute)
	f.wantWait(f.register(clients, pool), true, 2*time.Minute)
}

func TestALimitBindsOnlyWhatItIsAbout(t *testing.T) {
	f := newFixture(t)
	f.token("a", "a")
	f.token("b", "b")
	f.script(func(w http.ResponseWriter, r *http.Request) {
		if bearerOf(r) == "a" && r.Method == http.MethodPost {
			w.Header().Set("X-RateLimit-Remaining", "0")
			w.Header().Set("X-RateLimit-Resource", registrationBucket)
			w.Header().Set("X-RateLimit-Reset", fmt.Sprint(f.clock.Now().Add(time.Hour).Unix()))
		}
		agreeable(w, r)
	})
	clients := f.clients(0)
	f.must(f.register(clients, f.pool("a")))
	f.wantWait(f.register(clients, f.pool("a")), true, time.Hour)
	_, err := clients.Remove(t.Context(), github.TargetOf(f.pool("a")), "", 1)
	f.must(err)
	if made := f.burst(clients, f.pool("a", "b", "absent"), 6); made != 6 {
		t.Errorf("the other credential made %d of 6 runners", made)
	}
	f.token("a", "of-another-user")
	f.clock.Step(secretLifetime)
	f.must(f.register(clients, f.pool("a")))
}

func TestThePaceDropsToWhatGitHubAcceptsAndRecovers(t *testing.T) {
	f := newFixture(t)
	f.token("github", "t")
	var left atomic.Int64
	f.script(func(w http.ResponseWriter, r *http.Request) {
		if left.Add(-1) < 0 {
			respond(w, http.StatusForbidden, `{}`, "Retry-After", "60")
		} else {
			agreeable(w, r)
		}
	})
	clients, pool := f.clients(100), f.pool("github")
	left.Store(40)
	f.burst(clients, pool, 100)
	for _, step := range []struct {
		after time.Duration
		want  int
	}{{time.Minute, 40}, {time.Minute, 40}, {5 * time.Minute, 60}, {time.Hour, 100}} {
		f.clock.Step(step.after)
		left.Store(1000)
		if made := f.burst(clients, pool, 120); made != step.want {
			t.Errorf("%s later, made %d runners, want %d", step.after, made, step.want)
		}
	}
}

func TestALeaseHoldsAnyNumberOfPools(t *testing.T) {
	f := newFixture(t)
	clients := f.clients(0)
	long := strings.Repeat("a.", 126) + "a"
	if problems := validation.IsDNS1123Subdomain(github.LeaseName(long)); len(problems) > 0 {
		t.Fatal(problems)
	}
	for _, credential := range []string{long, "b"} {
		f.must(clients.UpdateLease(t.Context(), credential, func(state *github.LeaseState) {
			state.Search, state.Round, state.Quota = strings.Repeat("x", github.MaxSearchBytes), time.Hour, github.Quota{Limit: 5000, Remaining: 12}
			for n := range 5000 {
				state.Pools = append(state.Pools, github.KnownPool{Prefix: fmt.Sprint("pool-", n), Namespace: "runners", URL: f.url + "/acme"})
			}
		}))
	}
	lease, err := kubetest.Client.Leases(f.namespace).Get(t.Context(), github.LeaseName("b"), metav1.GetOptions{})
	f.must(err)
	if state := github.ParseLease(lease); state.Credential != "b" || state.Round != time.Hour || state.Quota.Remaining != 12 {
		t.Errorf("read back %s, %s, %+v", state.Credential, state.Round, state.Quota)
	}
	if target, err := clients.Remembered(t.Context(), "pool-700"); err != nil || target == nil || target.Namespace != "runners" || len(target.Credentials) != 2 {
		t.Errorf("got %+v, %v", target, err)
	}
	if target, err := clients.Remembered(t.Context(), "stranger"); err != nil || target != nil {
		t.Errorf("got %+v, %v", target, err)
	}
}
