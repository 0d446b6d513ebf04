package score

import (
	"context"
	"maps"
	"slices"
	"time"

	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/runtime/batch"
	"startline.dev/startline/pkg/runtime/logs"
)

const (
	// debounce is how long changes on the watches are collected before their pool is counted.
	debounce   = 100 * time.Millisecond
	retryPause = 2 * time.Second
	// Counts go into a pool's status once the watches are quiet, or at the latest after maxStatusAge, so that
	// status writes do not grow with a burst.
	quietPeriod  = 500 * time.Millisecond
	maxStatusAge = 30 * time.Second
	minStatusGap = time.Second
)

// recount has a pool counted soon, with no event waiting for it. If the process dies first, sweep asks again.
func (s *Scorer) recount(ref events.Ref) {
	s.state(ref).changed.Store(true)
	s.changedAt.Store(new(s.Clock.Now()))
	s.queue.AddAfter(ref, debounce)
}

// setStale notes whether a pool's stored status is out of date.
func (s *Scorer) setStale(ref events.Ref, state *poolState, stale bool) {
	if !stale {
		state.staleSince.Store(nil)
	} else if state.staleSince.CompareAndSwap(nil, new(s.Clock.Now())) {
		s.queue.AddAfter(ref, minStatusGap)
	}
}

// statusDue tells whether a status that is out of date is to be written now.
func statusDue(staleSince, changedAt, now time.Time) bool {
	age := now.Sub(staleSince)
	return age >= maxStatusAge || age >= minStatusGap && now.Sub(changedAt) >= quietPeriod
}

// activeAt is when the burst that keeps a status from being written last went on. A quota has one status for
// all its pools, so a pause on the watches is no lull while provision is at work for any of them.
func (s *Scorer) activeAt(ref events.Ref) time.Time {
	if ref == allQuotas {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, state := range s.states {
			if state.provisioning.Load() {
				return s.Clock.Now()
			}
		}
	}
	return *s.changedAt.Load()
}

// runQueue gives each pool a goroutine of its own, so that one whose calls hang delays no other.
func (s *Scorer) runQueue(ctx context.Context) {
	context.AfterFunc(ctx, s.queue.ShutDown)
	for ref, closed := s.queue.Get(); !closed; ref, closed = s.queue.Get() {
		s.Go(func(ctx context.Context) {
			defer s.queue.Done(ref)
			s.countIfDue(ctx, ref, false)
		})
	}
}

func (s *Scorer) countIfDue(ctx context.Context, ref events.Ref, stopping bool) {
	state := s.state(ref)
	staleSince := state.staleSince.Load()
	store := staleSince != nil && (stopping || statusDue(*staleSince, s.activeAt(ref), s.Clock.Now()))
	if store || state.changed.Load() {
		ctx := logs.With(ctx, "pool", ref.String())
		if err := s.count(ctx, ref, store || stopping); err != nil && ctx.Err() == nil {
			logging.FromContext(ctx).Warnw("a recount failed, and will be tried again", "error", err)
			state.changed.Store(true)
			s.queue.AddAfter(ref, retryPause)
			return
		}
	}
	if state.staleSince.Load() != nil {
		s.queue.AddAfter(ref, debounce)
	}
}

// Flush does the work that was put off, before the process stops. It goes round twice, because a
// count may leave another pool to count.
func (s *Scorer) Flush(ctx context.Context) {
	for range 2 {
		s.mu.Lock()
		refs := slices.Collect(maps.Keys(s.states))
		s.mu.Unlock()
		_ = batch.Each(ctx, parallelWrites, refs, func(ref events.Ref) error {
			s.countIfDue(ctx, ref, true)
			return nil
		})
	}
	s.recordLikelyLeaders(ctx)
}
