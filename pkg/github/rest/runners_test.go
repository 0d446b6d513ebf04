package rest

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/github"
)

func TestARunnerCostsOneCall(t *testing.T) {
	f := newFixture(t)
	f.token("github", "t\n")
	f.script(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if want := `{"name":"linux-abcde-1","runner_group_id":1,"labels":["linux"]}`; strings.TrimSpace(string(body)) != want || bearerOf(r) != "t" {
			t.Errorf("got %s", body)
		}
		agreeable(w, r)
	})
	clients, pool := f.clients(180), f.pool("github")
	pool.Spec.GitHub.RunnerGroup = "default"
	access, err := clients.Check(t.Context(), pool)
	f.must(err)
	f.must(f.budget(clients, pool))
	got, err := clients.Register(t.Context(), pool, "linux-abcde-1")
	if err != nil || got != (github.Registration{ID: 42, Config: "config", Credential: "github"}) || *access != (v1alpha1.Access{ObservedGeneration: 1}) {
		t.Errorf("got %+v, %+v, %v", got, access, err)
	}
	f.wantCalls(1)
}

func TestARefusedRegistrationIsExplainedAndNotRepeated(t *testing.T) {
	f := newFixture(t)
	f.token("github", "t")
	for status, reason := range map[int]string{403: github.PermissionDenied, 404: github.ScopeNotFound, 422: github.RegistrationRefused} {
		clients, pool := f.clients(0), f.pool("github")
		f.script(always(status, `{"message": "No"}`))
		f.wantReason(f.register(clients, pool), reason)
		f.wantReason(f.register(clients, pool), reason)
		if access, err := clients.Check(t.Context(), pool); err != nil || access.Reason != reason || !strings.Contains(access.Message, "Secret github") {
			t.Errorf("Check gave %+v, %v", access, err)
		}
		f.wantCalls(1)
		f.script(agreeable)
		edited := pool.DeepCopy()
		edited.Generation++
		f.must(f.register(clients, edited))
		f.clock.Step(refusalLifetime)
		f.must(f.register(clients, pool))
		f.drain()
	}
}

func TestARegistrationThatMayExistIsNotTriedWithAnotherCredential(t *testing.T) {
	f := newFixture(t)
	f.token("a", "a")
	f.token("b", "b")
	for status, body := range map[int]string{409: `{}`, 500: `oops`, 201: `{}`, 200: `<html>`} {
		f.script(always(status, body))
		if err := f.register(f.clients(0), f.pool("a", "b")); err == nil || github.Skippable(err) || errors.Is(err, github.ErrNameTaken) != (status == 409) {
			t.Errorf("a %d gave %v", status, err)
		}
		f.wantCalls(1)
	}
}

func TestDeregister(t *testing.T) {
	const alike = `{"runners": [{"id": 10, "name": "linux-abcde-10"}, {"id": 1, "name": "linux-abcde-1"}]}`
	f := newFixture(t)
	f.token("github", "t")
	for name, c := range map[string]struct {
		id            int64
		remove, list  int
		message, body string
		want          github.Removal
	}{
		"removed":       {id: 1, remove: 204, want: github.Removed},
		"by exact name": {remove: 204, list: 200, body: alike, want: github.Removed},
		"no such name":  {list: 200, body: `{"runners": [{"id": 10, "name": "linux-abcde-10"}]}`, want: github.Absent},
		"gone":          {id: 1, remove: 404, list: 200, body: `{}`, want: github.Absent},
		"access lost":   {id: 1, remove: 404, list: 404},
		"listing fails": {list: 502},
		"busy":          {id: 1, remove: 422, message: "Runner x is currently running a job and cannot be deleted.", want: github.Busy},
		"busy, old":     {id: 1, remove: 422, message: "Runner x is still running a job", want: github.Busy},
		"kept":          {id: 1, remove: 422, message: "Bad request", want: github.Kept},
	} {
		f.script(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method == http.MethodGet:
				respond(w, c.list, c.body)
			case strings.HasSuffix(r.URL.Path, "/runners/1"):
				respond(w, c.remove, fmt.Sprintf(`{"message": %q}`, c.message))
			default:
				t.Errorf("%s: removing %s", name, r.URL.Path)
			}
		})
		if got, err := f.clients(0).Remove(t.Context(), github.TargetOf(f.pool("github")), "linux-abcde-1", c.id); got != c.want || (err != nil) != (c.want == 0) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, c.want)
		}
	}
}

func TestReadingOneRunnerOrJob(t *testing.T) {
	f := newFixture(t)
	f.token("blind", "blind")
	f.token("github", "t")
	f.script(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case bearerOf(r) == "blind" || strings.HasSuffix(r.URL.Path, "/2"):
			respond(w, http.StatusNotFound, `{}`)
		case r.Header.Get("If-None-Match") == "tag":
			w.WriteHeader(http.StatusNotModified)
		default:
			respond(w, http.StatusOK, `{"id": 1, "name": "n", "status": "online", "busy": true}`, "ETag", "tag")
		}
	})
	clients, target := f.clients(0), github.TargetOf(f.pool("blind", "github"))
	for range 3 {
		runner, err := clients.Runner(t.Context(), target, 1)
		if err != nil || runner == nil || *runner != (github.Runner{ID: 1, Name: "n", Online: true, Busy: true}) {
			t.Fatalf("got %+v, %v", runner, err)
		}
	}
	if runner, err := clients.Runner(t.Context(), target, 2); runner != nil || err != nil {
		t.Errorf("got %+v, %v", runner, err)
	}
	for id, found := range map[int64]bool{1: true, 2: false} {
		if job, err := clients.Job(t.Context(), target, "acme/web", id); err != nil || (job != nil) != found {
			t.Errorf("job %d: got %+v, %v", id, job, err)
		}
	}
	f.drain()
	if _, err := clients.Job(t.Context(), target, "acme/../../user", 1); err == nil {
		t.Error("a path passed for a repository")
	}
	f.wantCalls(0)
}

func TestANamedGroupIsLookedUpOnceAndAgainWhenItChanges(t *testing.T) {
	f := newFixture(t)
	f.token("github", "t")
	var id atomic.Int64
	id.Store(5)
	f.script(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case strings.HasSuffix(r.URL.Path, "/runner-groups"):
			respond(w, http.StatusOK, fmt.Sprintf(`{"runner_groups": [{"id": 2, "name": "open", "visibility": "all"},
				{"id": %d, "name": "GPU", "visibility": "selected", "allows_public_repositories": false}]}`, id.Load()))
		case strings.HasSuffix(r.URL.Path, "/repositories"):
			respond(w, http.StatusOK, `{"repositories": [{"full_name": "acme/web"}, {"full_name": "acme/api"}]}`)
		case strings.Contains(string(body), fmt.Sprintf(`"runner_group_id":%d`, id.Load())):
			agreeable(w, r)
		default:
			respond(w, http.StatusNotFound, `{}`)
		}
	})
	clients, pool := f.clients(0), f.pool("github")
	pool.Spec.GitHub.RunnerGroup = "gpu"
	f.must(f.register(clients, pool))
	f.clock.Step(longestWait)
	f.must(f.register(clients, pool))
	f.wantCalls(3)

	id.Store(6)
	if err := f.register(clients, pool); err == nil || github.Skippable(err) {
		t.Fatalf("a group made anew gave %v, want a passing fault", err)
	}
	f.must(f.register(clients, pool))

	for name, want := range map[string]*v1alpha1.GroupAccess{
		"gpu": {SelectedOnly: true, Repositories: []string{"acme/api", "acme/web"}, RefusesPublic: true}, "open": nil,
	} {
		pool.Spec.GitHub.RunnerGroup = name
		access, err := clients.Check(t.Context(), pool)
		f.must(err)
		if diff := cmp.Diff(&v1alpha1.Access{ObservedGeneration: 1, Group: want}, access); diff != "" {
			t.Error(diff)
		}
	}
	pool.Spec.GitHub.RunnerGroup = "typo"
	f.wantReason(f.register(clients, pool), github.RunnerGroupNotFound)
}

func TestCheckRepeatsWhatSweepFoundOfTheDefaultGroup(t *testing.T) {
	f := newFixture(t)
	f.token("github", "t")
	pool := f.pool("github")
	pool.Status.Access = &v1alpha1.Access{ObservedGeneration: 1, Group: &v1alpha1.GroupAccess{RefusesPublic: true}}
	access, err := f.clients(0).Check(t.Context(), pool)
	f.must(err)
	if diff := cmp.Diff(pool.Status.Access, access); diff != "" {
		t.Error(diff)
	}
	f.wantCalls(0)
}

func TestThePageCacheIsBounded(t *testing.T) {
	var cache pageCache
	for n := range 1000 {
		cache.put(fmt.Sprint(n), cachedPage{etag: "tag", content: make([]byte, 50<<10)})
	}
	if held := len(cache.pages) * 50 << 10; held > maxCacheBytes || held < maxCacheBytes/2 {
		t.Errorf("holds %d bytes", held)
	}
}
