package score

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

// memo is what this process remembers about a pool. Losing it costs time, never correctness.
type memo struct {
	// Requests to the next count.
	storeDue, probeDue atomic.Bool
	// changed is true while no count has seen the latest change on the watches.
	changed atomic.Bool
	// behind is true while a pool.due is under way for runners that the last pass had no time for.
	behind atomic.Bool
	// unsent maps runners' names to the types of their events that the Broker may not have.
	unsent sync.Map
	// lost maps names to live runners whose records somebody deleted.
	lost sync.Map

	room     guarded[room]
	storedAt guarded[time.Time]
	// staleSince is set while the stored status is out of date.
	staleSince guarded[time.Time]

	// failingSince is when a write first failed with an error that a retry may mend.
	failingSince guarded[time.Time]

	// The rest belongs to the count under way.
	anchor        types.UID
	anchorSeenAt  time.Time
	refusedAt     time.Time
	inspectedAt   time.Time
	accessAskedOf string
	probed        string
	targetEvents  *rate.Limiter
}

// room is what the last count said about taking more jobs.
type room struct {
	jobs        int
	overflowing bool
	// version tells the pool's spec and access from earlier ones.
	version string
	at      time.Time
}

type guarded[T any] struct {
	mu    sync.Mutex
	value T
}

func (g *guarded[T]) get() T {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.value
}

func (g *guarded[T]) swap(value T) (old T) {
	g.mu.Lock()
	defer g.mu.Unlock()
	old, g.value = g.value, value
	return old
}

func (s *Scorer) memo(ref events.Ref) *memo {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memos[ref] == nil {
		s.memos[ref] = &memo{targetEvents: rate.NewLimiter(rate.Every(30*time.Second), 10)}
	}
	return s.memos[ref]
}

func (s *Scorer) forget(ref events.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.memos[ref]; m != nil && !m.changed.Load() {
		delete(s.memos, ref)
	}
}

func (s *Scorer) recordLost(runner *record.Runner) {
	s.memo(runner.PoolRef()).lost.Store(runner.Name, runner)
}
