package resync

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/webhook"
)

func ourRunner(number int64) fakeRunner {
	return fakeRunner{ID: number, Name: record.TicketName("linux-abcde", number), Status: "online"}
}

func TestRegistrationsAreComparedWithRecords(t *testing.T) {
	f := newFixture(t, 1)
	shifted := ourRunner(5)
	shifted.shifted = true
	f.github.runners = []fakeRunner{
		ourRunner(1), ourRunner(2), ourRunner(3), shifted,
		{ID: 90, Name: "linux-fffff-1"}, {ID: 91, Name: "linux-abcde-mine"}, {ID: 92, Name: "laptop"},
	}
	young := newRunner(6, v1alpha1.RunnerStarting)
	young.RegisteredAt = start.Add(50 * time.Second)
	f.Runners = []*record.Runner{
		newRunner(2, v1alpha1.RunnerStarting), newRunner(3, v1alpha1.RunnerFinished), newRunner(4, v1alpha1.RunnerIdle),
		newRunner(5, v1alpha1.RunnerIdle), young, newRunner(7, v1alpha1.RunnerBusy),
	}
	got := f.sweep(time.Minute)
	if diff := cmp.Diff([]events.Ref{{Namespace: "runners", Name: "linux-abcde-1"}, {Namespace: "runners", Name: "linux-abcde-3"}}, got.Orphans); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"linux-abcde-1", "linux-abcde-2", "linux-abcde-3", "linux-abcde-5"}, slices.Sorted(maps.Keys(got.Registrations))); diff != "" {
		t.Error(diff)
	}
	if len(got.Unlisted) != 1 || got.Unlisted[0].GitHubID != 4 {
		t.Errorf("unlisted: %+v", got.Unlisted)
	}
}

func TestAPartialListingProvesNoAbsenceAndIsResumed(t *testing.T) {
	f := newFixture(t, 1)
	for n := range int64(150) {
		f.github.runners = append(f.github.runners, ourRunner(n+1))
	}
	f.Runners = []*record.Runner{newRunner(999, v1alpha1.RunnerIdle)}
	f.github.fail = func(r *http.Request) int {
		if r.URL.Query().Get("page") == "2" {
			return http.StatusBadGateway
		}
		return 0
	}
	if got := f.sweep(time.Minute); len(got.Registrations) != 100 || len(got.Unlisted) > 0 || got.Err == nil {
		t.Errorf("%d registrations, %d unlisted, error %v", len(got.Registrations), len(got.Unlisted), got.Err)
	}
	f.github.fail = nil
	for _, want := range [][2]int{{50, 0}, {150, 1}} {
		if got := f.sweep(time.Minute); len(got.Registrations) != want[0] || len(got.Unlisted) != want[1] {
			t.Errorf("%d registrations and %d unlisted, want %v", len(got.Registrations), len(got.Unlisted), want)
		}
	}
}

func TestAVanishedPoolIsRememberedUntilItsRunnersAreGone(t *testing.T) {
	f := newFixture(t, 1)
	f.cold = true
	f.sweep(0)
	f.Pools, f.github.runners = nil, []fakeRunner{ourRunner(1)}
	remembered := func() bool {
		target, err := f.clients().Remembered(t.Context(), "linux-abcde")
		f.must(err)
		return target != nil && target.URL == f.url+"/acme" && target.Namespace == "runners"
	}
	for _, after := range []time.Duration{time.Minute, 2 * time.Hour} {
		if got := f.sweep(after); len(got.Orphans) != 1 || !remembered() {
			t.Fatalf("after %s: orphans %v, remembered %t", after, got.Orphans, remembered())
		}
	}
	f.github.runners = nil
	f.sweep(time.Minute)
	if f.sweep(time.Minute); remembered() || len(f.github.calls) > 0 {
		t.Errorf("still remembered, or calling %v", f.github.calls)
	}
}

func TestAccessIsTheSameWarmColdAndInCheck(t *testing.T) {
	f := newFixture(t, 2)
	f.token("revoked")
	f.github.groups = []json.RawMessage{
		[]byte(`{"id": 1, "name": "Default", "visibility": "selected"}`),
		[]byte(`{"id": 2, "name": "GPU", "visibility": "all", "allows_public_repositories": false}`),
	}
	selected := &v1alpha1.GroupAccess{SelectedOnly: true, Repositories: []string{repositoryName(0)}}
	cases := []struct {
		name, group string
		credentials []string
		reason      string
		admits      *v1alpha1.GroupAccess
	}{
		{"linux", "", []string{"revoked", "github"}, "", selected},
		{"gpu", "gpu", []string{"github"}, "", &v1alpha1.GroupAccess{RefusesPublic: true}},
		{"typo", "cpu", []string{"github"}, github.RunnerGroupNotFound, nil},
		{"absent", "", []string{"absent"}, github.CredentialMissing, nil},
		{"revoked", "gpu", []string{"revoked"}, github.CredentialRejected, nil},
	}
	f.Pools = nil
	for _, c := range cases {
		pool := newPool(c.name, f.url+"/acme")
		pool.Spec.GitHub.RunnerGroup, pool.Spec.GitHub.Credentials = c.group, c.credentials
		f.Pools = append(f.Pools, pool)
	}
	want := f.sweep(0).Access
	for i, c := range cases {
		got := want[record.PoolRef(f.Pools[i])]
		if got == nil || got.Reason != c.reason || !cmp.Equal(got.Group, c.admits) {
			t.Fatalf("%s: got %+v", c.name, got)
		}
		checked, err := f.clients().Check(t.Context(), f.Pools[i])
		if diff := cmp.Diff(got, checked); err != nil || diff != "" {
			t.Errorf("%s: %v %s", c.name, err, diff)
		}
	}
	for _, f.cold = range []bool{false, true} {
		if diff := cmp.Diff(want, f.sweep(time.Minute).Access); diff != "" {
			t.Error(diff)
		}
	}
}

func TestALimitedCredentialIsLeftAlone(t *testing.T) {
	f := newFixture(t, 2)
	f.cold = true
	id := f.add(0, webhook.Queued)
	f.github.fail = func(*http.Request) int { return http.StatusTooManyRequests }
	f.sweep(0)
	f.github.fail = nil
	got := f.sweep(30 * time.Second)
	if until := f.Pools[0].Status.Access.RateLimitedUntil; len(f.github.calls) > 0 || got.Err != nil || until == nil || !until.Time.Equal(start.Add(time.Minute)) {
		t.Fatalf("called %v; limited until %v; error %v", f.github.calls, until, got.Err)
	}
	if f.finds(id, 1, 30*time.Second); f.Pools[0].Status.Access.RateLimitedUntil != nil {
		t.Error("the limit outlived its time")
	}
}

func TestMissingOptionalEndpointsAreNotAskedEachTime(t *testing.T) {
	f := newFixture(t, 2)
	f.cold = true
	f.must(f.sweep(0).Err)
	f.must(f.sweep(time.Minute).Err)
	if calls := strings.Join(f.github.calls, " "); strings.Contains(calls, "hooks") || strings.Contains(calls, "groups") || f.Pools[0].Status.Access.Reason != "" {
		t.Errorf("called %s; access %+v", calls, f.Pools[0].Status.Access)
	}
}
