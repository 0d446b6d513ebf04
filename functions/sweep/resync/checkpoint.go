package resync

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
)

const scopeLifetime = 24 * time.Hour

// progress is what one sweep leaves to the next, in a credential's Lease. Each answer of GitHub's moves it
// on, so that a sweep which runs out of time or budget loses nothing.
type progress struct {
	Budget budget `json:"budget"`
	// Scopes go by their path in the API, in lower case.
	Scopes  map[string]*scopeProgress `json:"scopes,omitempty"`
	AppHook hook                      `json:"appHook,omitzero"`
	// Flagged are repositories to be searched that are not yet filed under a scope.
	Flagged []struct {
		Name string `json:"name"`
	} `json:"suspects,omitempty"`
}

type scopeProgress struct {
	SeenAt time.Time `json:"seenAt"`
	// Refused is true if GitHub last refused or limited the credential here.
	Refused bool `json:"refused,omitempty"`
	// RunnerPage is where a listing of runners was cut short.
	RunnerPage int `json:"runnerPage,omitempty"`
	// GroupsAt is when the runner groups were read, and GroupsFor a hash of the pools that they were read for.
	GroupsAt  time.Time `json:"groupsAt,omitzero"`
	GroupsFor uint32    `json:"groupsFor,omitempty"`
	Hooks     []hook    `json:"hooks,omitempty"`
	HooksAt   time.Time `json:"hooksAt,omitzero"`
	// HooksRefused is true if the credential lacks the optional permission to list hooks.
	HooksRefused bool `json:"hooksRefused,omitempty"`
	// CatalogAt is when the recently active repositories were last known, or else first asked for.
	CatalogAt time.Time `json:"catalogAt,omitzero"`
	// Tracked are the repositories that are likely to get a job or have open runs, by name in lower case.
	Tracked map[string]*tracked `json:"tracked,omitempty"`
	// Workflows holds, by a hash of each workflow that has had a job for a pool, the last day on which it did.
	Workflows map[uint32]int64 `json:"workflows,omitempty"`
	// The round has listed Cursor repositories since RoundAt, and has yet to look at those in Ahead.
	Cursor   int           `json:"cursor,omitempty"`
	Ahead    []string      `json:"ahead,omitempty"`
	LastPage bool          `json:"lastPage,omitempty"`
	RoundAt  time.Time     `json:"roundAt,omitzero"`
	Round    time.Duration `json:"round,omitempty"`
}

// checkpoint is one credential's progress and spending during a sweep.
type checkpoint struct {
	lease github.LeaseState
	now   time.Time
	// session is nil unless the credential is used.
	session *rest.Client
	appHook sync.Once

	mu sync.Mutex
	progress
	// opening is the budget as the sweep found it.
	opening  budget
	spent    map[purpose]spending
	answered sync.Cond
	behind   time.Duration
}

func openCheckpoint(lease github.LeaseState, now time.Time) *checkpoint {
	c := &checkpoint{lease: lease, now: now, spent: map[purpose]spending{}}
	c.answered.L = &c.mu
	if json.Unmarshal([]byte(lease.Search), &c.progress) != nil {
		c.progress = progress{}
	}
	if c.Scopes == nil {
		c.Scopes = map[string]*scopeProgress{}
	}
	maps.DeleteFunc(c.Scopes, func(_ string, s *scopeProgress) bool { return s == nil || now.Sub(s.SeenAt) > scopeLifetime })
	c.opening, c.Budget = c.Budget.lastHour(now), c.Budget.lastHour(now)
	return c
}

func (c *checkpoint) quota() github.Quota {
	if quota := c.session.Quota(); quota.Limit > 0 {
		return quota
	}
	return c.lease.Quota
}

func (c *checkpoint) scope(path string) *scopeProgress {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := cmp.Or(c.Scopes[path], &scopeProgress{})
	s.SeenAt, c.Scopes[path] = c.now.Truncate(time.Second), s
	if s.Tracked == nil {
		s.Tracked = map[string]*tracked{}
	}
	if s.Workflows == nil {
		s.Workflows = map[uint32]int64{}
	}
	return s
}

func (c *checkpoint) writeTo(state *github.LeaseState, pools []github.KnownPool) {
	if state.Pools = pools; c.session == nil {
		return
	}
	// Another replica may have swept meanwhile, so this sweep's calls are added to the stored ones.
	saved, minute := c.progress, minuteOf(c.now)
	saved.Budget, saved.Flagged = openCheckpoint(*state, c.now).Budget, nil
	saved.Budget.Calls[minute] += c.Budget.Calls[minute] - c.opening.Calls[minute]
	state.Quota, state.SweptAt, state.Search, state.Behind, state.Round = c.quota(), c.now, saved.encode(), c.behind.Round(time.Second), 0
	for _, s := range c.Scopes {
		state.Round = max(state.Round, s.Round)
	}
}

// encode shrinks the progress until it fits. Runs go first, since the next listing brings them back, and
// then the scopes with the least to lose.
func (p progress) encode() string {
	paths := slices.SortedFunc(maps.Keys(p.Scopes), func(a, b string) int { return cmp.Compare(p.Scopes[a].Cursor, p.Scopes[b].Cursor) })
	for runs := 1024; ; runs /= 2 {
		encoded, _ := json.Marshal(p)
		if len(encoded) <= github.MaxSearchBytes || len(paths) == 0 {
			return string(encoded)
		}
		for _, s := range p.Scopes {
			for _, r := range s.Tracked {
				r.keepRuns(runs)
			}
		}
		if runs == 0 {
			cut := len(paths)/10 + 1
			for _, path := range paths[:cut] {
				delete(p.Scopes, path)
			}
			paths = paths[cut:]
		}
	}
}
