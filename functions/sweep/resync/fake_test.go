package resync

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/webhook"
)

// fakeGitHub has one organisation, acme. It pages, charges all but a 304, and refuses the token "revoked".
// Tests change its fields between sweeps.
type fakeGitHub struct {
	mu           sync.Mutex
	repositories []rest.Repository
	jobs         map[string][]webhook.Job
	runners      []fakeRunner
	groups       []json.RawMessage
	// deliveries are oldest first; nil means that hooks are forbidden.
	deliveries []fakeDelivery
	// fail gives a status that replaces the answer, or 0.
	fail func(*http.Request) int
	// restless makes every ETag differ.
	restless bool
	latency  atomic.Int64

	calls   []string
	charged int
}

type fakeRunner struct {
	ID     int64  `json:"id"`
	Name   string `json:"name"`
	Status string `json:"status"`
	// shifted is missed by a listing, as when an earlier page shrinks.
	shifted bool
}

type fakeDelivery struct {
	rest.Delivery
	Request struct {
		Payload webhook.Payload `json:"payload"`
	} `json:"request"`
}

func repositoryName(n int) string { return fmt.Sprintf("acme/r%04d", n) }

// addRepositories makes r0000 the most recently pushed.
func (g *fakeGitHub) addRepositories(count int, now time.Time) {
	for n := range count {
		pushed := now.Add(-time.Duration(n+1) * time.Hour)
		g.repositories = append(g.repositories, rest.Repository{Name: repositoryName(n), Private: new(true), PushedAt: pushed})
	}
}

func (g *fakeGitHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	time.Sleep(time.Duration(g.latency.Load()))
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls = append(g.calls, r.URL.RequestURI())
	status, value := http.StatusOK, g.find(w, r)
	switch {
	case r.Header.Get("Authorization") == "Bearer revoked":
		status = http.StatusUnauthorized
	case g.fail != nil && g.fail(r) != 0:
		status = g.fail(r)
	case value == nil:
		status = http.StatusNotFound
	}
	body, _ := json.Marshal(value)
	tag := fmt.Sprint(crc32.ChecksumIEEE(body))
	if g.restless {
		tag = fmt.Sprint(g.charged)
	}
	if status != http.StatusOK {
		body = []byte(`{}`)
	} else if w.Header().Set("ETag", tag); r.Header.Get("If-None-Match") == tag {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	g.charged++
	w.Header().Set("X-RateLimit-Limit", "5000")
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

func paged[T any](w http.ResponseWriter, r *http.Request, items []T) []T {
	number, _ := strconv.Atoi(cmp.Or(r.URL.Query().Get("page"), "1"))
	if number*100 < len(items) {
		w.Header().Set("Link", fmt.Sprintf(`<%s?page=%d>; rel="next"`, r.URL.Path, number+1))
	}
	return items[min((number-1)*100, len(items)):min(number*100, len(items))]
}

func first[T any](items []T, wanted func(T) bool) any {
	if i := slices.IndexFunc(items, wanted); i >= 0 {
		return items[i]
	}
	return nil
}

// find gives nil for a 404.
func (g *fakeGitHub) find(w http.ResponseWriter, r *http.Request) any {
	parts := strings.Split(strings.TrimPrefix(r.URL.Path, "/api/v3/"), "/")
	name, tail := parts[1], parts[2:]
	if parts[0] == "repos" {
		name, tail = parts[1]+"/"+parts[2], parts[3:]
	}
	var id int64
	for i, part := range tail {
		if n, err := strconv.ParseInt(part, 10, 64); err == nil {
			id, tail[i] = n, "N"
		}
	}
	switch route := strings.Join(tail, "/"); {
	case route == "actions/runners":
		return map[string]any{"runners": paged(w, r, slices.DeleteFunc(slices.Clone(g.runners), func(r fakeRunner) bool { return r.shifted }))}
	case route == "actions/runners/N":
		return first(g.runners, func(r fakeRunner) bool { return r.ID == id })
	case route == "actions/runner-groups" && g.groups != nil:
		return map[string]any{"runner_groups": g.groups}
	case route == "actions/runner-groups/N/repositories":
		return map[string]any{"repositories": g.repositories[:1]}
	case route == "repos":
		sorted := slices.Clone(g.repositories)
		if r.URL.Query().Get("sort") == "pushed" {
			slices.SortStableFunc(sorted, func(a, b rest.Repository) int { return b.PushedAt.Compare(a.PushedAt) })
		}
		return paged(w, r, sorted)
	case route == "hooks" && g.deliveries != nil:
		return json.RawMessage(`[{"id": 1, "events": ["workflow_job"]}]`)
	case route == "hooks/N/deliveries":
		var listed []rest.Delivery
		for _, d := range slices.Backward(g.deliveries) {
			listed = append(listed, d.Delivery)
		}
		return listed
	case route == "hooks/N/deliveries/N":
		return first(g.deliveries, func(d fakeDelivery) bool { return d.ID == id })
	case route == "actions/runs":
		return map[string]any{"workflow_runs": paged(w, r, g.runsOf(name, r.URL.Query().Get("status")))}
	case route == "actions/runs/N/jobs":
		if jobs := slices.DeleteFunc(slices.Clone(g.jobs[name]), func(j webhook.Job) bool { return j.RunID != id }); len(jobs) > 0 {
			return map[string]any{"jobs": paged(w, r, jobs)}
		}
	case route == "actions/jobs/N":
		return first(g.jobs[name], func(j webhook.Job) bool { return j.ID == id })
	}
	return nil
}

// runsOf gives the newest first. A run is in progress while its jobs differ in status.
func (g *fakeGitHub) runsOf(name, status string) (runs []rest.Run) {
	statuses := map[int64]string{}
	for _, job := range g.jobs[name] {
		if statuses[job.RunID] = cmp.Or(statuses[job.RunID], job.Status); statuses[job.RunID] != job.Status {
			statuses[job.RunID] = webhook.InProgress
		}
	}
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(statuses))) {
		if status == "" || status == statuses[id] {
			runs = append(runs, rest.Run{ID: id, Status: statuses[id], Repository: rest.Repository{Name: name, Private: new(true)}})
		}
	}
	return runs
}
