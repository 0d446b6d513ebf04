// Package score decides: it records facts about jobs and pods, and creates and retires runners.
// It never calls GitHub.
package score

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/util/workqueue"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/pkg/runtime/batch"
	"startline.dev/startline/pkg/runtime/bus"
	"startline.dev/startline/pkg/runtime/logs"
)

// parallelWrites bounds the writes of one count. It keeps score from outrunning provision, where a
// backlog is open connections that time out, and not just records.
const parallelWrites = 8

// Scorer handles score's events. Any number may run at once.
type Scorer struct {
	*runtime.Deps
	maxQueuedJobs int

	cache     caches
	admission *admission
	// unmatchedWrites rations the additions to the lists of jobs that fit no pool.
	unmatchedWrites *rate.Limiter
	counts          batch.Group[events.Ref]
	timers          *bus.Timers
	// queue holds the counts that no event waits for.
	queue workqueue.TypedDelayingInterface[events.Ref]
	// changedAt is when the watches last showed a change to any pool.
	changedAt atomic.Pointer[time.Time]

	mu     sync.Mutex
	states map[events.Ref]*poolState
}

// New starts a scorer's watches.
func New(in *runtime.Deps, maxQueuedJobs int) *Scorer {
	s := &Scorer{
		unmatchedWrites: rate.NewLimiter(rate.Every(6*time.Second), 20),
		Deps:            in,
		maxQueuedJobs:   maxQueuedJobs,
		admission:       newAdmission(),
		timers:          in.NewTimers(),
		states:          map[events.Ref]*poolState{},
		queue:           workqueue.NewTypedDelayingQueue[events.Ref](),
	}
	s.changedAt.Store(&time.Time{})
	s.watch()
	in.Go(s.runQueue)
	return s
}

// PoolDue counts a pool now.
func (s *Scorer) PoolDue(ctx context.Context, ref events.Ref) error {
	if err := bus.CheckRef(ref, s.RunnerNamespaces); err != nil {
		return err
	}
	return s.countAgain(logs.About(ctx, "pool", ref.String()), ref)
}

// PoolTimer counts a pool when its time has come, or sooner: the count passes on what is still to come.
func (s *Scorer) PoolTimer(ctx context.Context, timer events.Timer) error {
	if err := bus.CheckRef(timer.Ref, s.RunnerNamespaces); err != nil {
		return err
	}
	if timer.At.IsZero() {
		return bus.Bad("at is missing")
	}
	ctx = logs.About(ctx, "pool", timer.String())
	if _, held := s.timers.Hold(ctx, timer.String(), timer.At); !held {
		return nil
	}
	err := s.countAgain(ctx, timer.Ref)
	if err != nil && !s.timers.Retry(timer.String()) {
		logging.FromContext(ctx).Warnw("a count failed, and will be tried again", "error", err)
		s.recount(timer.Ref)
		return nil
	}
	return err
}

// countAgain is for events that say that something may have changed which no record shows.
func (s *Scorer) countAgain(ctx context.Context, ref events.Ref) error {
	s.state(ref).probeDue.Store(true)
	return s.count(ctx, ref, s.Clock.Since(*s.changedAt.Load()) >= quietPeriod)
}
