package survey

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"startline.dev/startline/pkg/internal/github"
)

const (
	// maxCalls bounds each purpose in one sweep, free calls included.
	maxCalls      = 300
	scopeLifetime = 24 * time.Hour
	maxSuspects   = 100
	// suspectLifetime ends the suspicion of a repository that no pool searches, or that cannot be read to the end.
	suspectLifetime = 30 * time.Minute
)

// progress is what one sweep leaves to the next, in a credential's Lease.
type progress struct {
	Budget budget `json:"budget"`
	// Scopes go by their path in the API, in lower case.
	Scopes   map[string]*scopeProgress `json:"scopes,omitempty"`
	AppHook  hook                      `json:"appHook,omitzero"`
	Suspects []suspect                 `json:"suspects,omitempty"`
}

type scopeProgress struct {
	SeenAt time.Time `json:"seenAt"`
	// RunnerPage is where a listing of runners was cut short.
	RunnerPage int `json:"runnerPage,omitempty"`
	// GroupsAt is when the runner groups were read, and GroupsFor a hash of the pools that they were read for.
	GroupsAt  time.Time `json:"groupsAt,omitzero"`
	GroupsFor uint32    `json:"groupsFor,omitempty"`
	Hooks     []hook    `json:"hooks,omitempty"`
	HooksAt   time.Time `json:"hooksAt,omitzero"`
	// HooksRefused is true if the credential lacks the optional permission to list hooks.
	HooksRefused bool `json:"hooksRefused,omitempty"`
	// Watched are the active repositories that the last sweep looked at.
	Watched []string `json:"watched,omitempty"`
	// Cursor is the number of repositories that the round has passed since RoundAt.
	Cursor  int           `json:"cursor,omitempty"`
	RoundAt time.Time     `json:"roundAt,omitzero"`
	Round   time.Duration `json:"round,omitempty"`
}

// suspect is a repository that may hold a lost job: a delivery failed, or the round left runs unread.
type suspect struct {
	Name string    `json:"name"`
	ID   int64     `json:"id,omitempty"`
	Run  int64     `json:"run,omitempty"`
	At   time.Time `json:"at"`
}

// ledger is one credential's progress during a sweep.
type ledger struct {
	lease github.LeaseState
	now   time.Time
	// session is nil unless the credential is used.
	session *github.Session
	appHook sync.Once

	mu sync.Mutex
	progress
	calls [purposes]int
}

func openLedger(lease github.LeaseState, now time.Time) *ledger {
	l := &ledger{lease: lease, now: now}
	if json.Unmarshal([]byte(lease.Search), &l.progress) != nil {
		l.progress = progress{}
	}
	if l.Scopes == nil {
		l.Scopes = map[string]*scopeProgress{}
	}
	maps.DeleteFunc(l.Scopes, func(_ string, s *scopeProgress) bool { return s == nil || now.Sub(s.SeenAt) > scopeLifetime })
	l.Suspects = slices.DeleteFunc(l.Suspects, func(s suspect) bool {
		return now.Sub(s.At) > suspectLifetime || !github.ValidRepository(s.Name)
	})
	l.Budget.earn(now, lease.Quota.Limit)
	return l
}

func (l *ledger) quota() github.Quota {
	if quota := l.session.Quota(); quota.Limit > 0 {
		return quota
	}
	return l.lease.Quota
}

func (l *ledger) meter(p purpose) github.Meter {
	return func() (func(), error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.calls[p]++; l.calls[p] > maxCalls && p != touring {
			return nil, errNoBudget
		}
		refund, ok := l.Budget.spend(p, l.quota().Limit)
		if !ok {
			return nil, errNoBudget
		}
		return func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			refund()
		}, nil
	}
}

// tourable is 0 while many suspects wait, since the round would only add more.
func (l *ledger) tourable() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.Suspects) >= maxSuspects {
		return 0
	}
	return l.Budget.tourable(l.quota().Limit)
}

func (l *ledger) scope(path string) *scopeProgress {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Scopes[path] = cmp.Or(l.Scopes[path], &scopeProgress{})
	l.Scopes[path].SeenAt = l.now.Truncate(time.Second)
	return l.Scopes[path]
}

// accuse adds a suspect in place of any of that name, and else of the oldest if there are too many.
func (l *ledger) accuse(s suspect) {
	l.acquit(s.Name)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Suspects = append(l.Suspects[max(len(l.Suspects)+1-maxSuspects, 0):], s)
}

// accuseAgain renews the suspicion of a repository by its id, and tells whether there was one.
func (l *ledger) accuseAgain(id int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.Suspects, func(s suspect) bool { return s.ID == id && id != 0 })
	if i >= 0 {
		l.Suspects[i].At = l.now
	}
	return i >= 0
}

func (l *ledger) acquit(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Suspects = slices.DeleteFunc(l.Suspects, func(s suspect) bool { return strings.EqualFold(s.Name, name) })
}

func (l *ledger) writeTo(state *github.LeaseState, pools []github.KnownPool) {
	if state.Pools = pools; l.session == nil {
		return
	}
	saved := l.progress
	if state.Search != l.lease.Search {
		// Another replica swept meanwhile, and both have spent.
		saved.Budget = openLedger(*state, l.now).Budget
		saved.Budget.add(openLedger(l.lease, l.now).Budget, l.Budget)
	}
	state.Quota, state.SweptAt, state.Search, state.Round = l.quota(), l.now, saved.encode(), 0
	for _, s := range l.Scopes {
		state.Round = max(state.Round, s.Round)
	}
}

// encode forgets scopes if all do not fit, those with the least to lose first.
func (p progress) encode() string {
	paths := slices.SortedFunc(maps.Keys(p.Scopes), func(a, b string) int { return cmp.Compare(p.Scopes[a].Cursor, p.Scopes[b].Cursor) })
	for {
		encoded, _ := json.Marshal(p)
		if len(encoded) <= github.MaxSearchBytes || len(paths) == 0 {
			return string(encoded)
		}
		cut := len(paths)/10 + 1
		for _, path := range paths[:cut] {
			delete(p.Scopes, path)
		}
		paths = paths[cut:]
	}
}
