package score

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/events"
)

// poolState is what this process remembers about a pool. Losing it costs time, never correctness.
type poolState struct {
	// These ask the next count to store the status, and to have a blocked runner tried again.
	storeDue, probeDue atomic.Bool
	// changed is true while no count has seen the latest change on the watches.
	changed atomic.Bool
	// provisioning is true if the last count saw runners that provision is at work on.
	provisioning atomic.Bool
	// messages has a key for each scale-set message that is being handled.
	messages sync.Map
	// unsent maps runners' names to the types of their events that the Broker may not have.
	unsent sync.Map
	// lost maps names to live runners whose records somebody deleted.
	lost sync.Map

	// room is nil before the first count.
	room atomic.Pointer[room]
	// turn is what the pool was last woken for, by the count of another under its quota.
	turn atomic.Pointer[plan.Turn]
	// staleSince is set while the stored status is out of date.
	staleSince atomic.Pointer[time.Time]
	// failingSince is when a write first failed with an error that a retry may mend.
	failingSince atomic.Pointer[time.Time]

	// Only the count under way uses the rest.
	anchor        types.UID
	anchorSeenAt  time.Time
	jobPodOf      string
	jobPodAt      time.Time
	refusedAt     time.Time
	inspectedAt   time.Time
	accessAskedOf string
	probed        string
	targetEvents  *rate.Limiter
}

func (s *Scorer) state(ref events.Ref) *poolState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.states[ref] == nil {
		s.states[ref] = &poolState{targetEvents: rate.NewLimiter(rate.Every(30*time.Second), 10)}
	}
	return s.states[ref]
}

// forget drops the state of a pool that is gone, unless another count is due.
func (s *Scorer) forget(ref events.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state := s.states[ref]; state != nil && !state.changed.Load() {
		delete(s.states, ref)
	}
}
