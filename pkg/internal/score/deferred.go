package score

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/internal/batch"
	"startline.dev/startline/pkg/internal/bus"
	"startline.dev/startline/pkg/internal/logs"
)

const (
	// gather is how long changes on the watches are collected before their pools are counted.
	gather = 100 * time.Millisecond
	// Counts go into a pool's status after a lull, or at the latest after maxStatusAge, so that
	// status writes do not grow with a burst.
	lull         = 500 * time.Millisecond
	maxStatusAge = 30 * time.Second
	minStatusGap = time.Second
)

// deferred holds the counts that no event waits for. If the process dies first, sweep asks for them.
type deferred struct {
	clock clock.Clock
	count func(ctx context.Context, ref events.Ref, store bool) error
	wake  chan struct{}

	mu        sync.Mutex
	changed   map[events.Ref]bool
	stale     map[events.Ref]time.Time
	changedAt time.Time
}

func newDeferred(c clock.Clock, count func(context.Context, events.Ref, bool) error) *deferred {
	return &deferred{clock: c, count: count, wake: make(chan struct{}, 1), changed: map[events.Ref]bool{}, stale: map[events.Ref]time.Time{}}
}

// recount notes that something about a pool has changed.
func (d *deferred) recount(ref events.Ref) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.changed[ref], d.changedAt = true, d.clock.Now()
	d.signal()
}

// begin notes that a count is about to see every change so far.
func (d *deferred) begin(ref events.Ref) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.changed, ref)
}

// setStale notes whether a pool's stored status is out of date.
func (d *deferred) setStale(ref events.Ref, stale bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !stale {
		delete(d.stale, ref)
	} else if _, known := d.stale[ref]; !known {
		d.stale[ref] = d.clock.Now()
		d.signal()
	}
}

func (d *deferred) signal() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

func (d *deferred) quiet() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.clock.Since(d.changedAt) >= lull
}

func (d *deferred) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.wake:
		}
		if !bus.Sleep(ctx, d.clock, gather) {
			return
		}
		if err := d.work(ctx, false); err != nil {
			bus.Sleep(ctx, d.clock, 2*time.Second)
		}
	}
}

// flush runs twice, because a count may leave a status to store or another pool to count.
func (d *deferred) flush(ctx context.Context) {
	if d.work(ctx, true) == nil {
		_ = d.work(ctx, true)
	}
}

func (d *deferred) work(ctx context.Context, all bool) error {
	due := d.due(all)
	return batch.Each(ctx, 4, slices.Collect(maps.Keys(due)), func(ref events.Ref) error {
		ctx := logs.With(ctx, "pool", ref.String())
		err := d.count(ctx, ref, due[ref])
		if err != nil && ctx.Err() == nil {
			logging.FromContext(ctx).Warnw("a recount failed, and will be tried again", "error", err)
			d.recount(ref)
		}
		return err
	})
}

// due maps the pools to count now to whether their status is to be stored.
func (d *deferred) due(all bool) map[events.Ref]bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	due := make(map[events.Ref]bool, len(d.changed))
	for ref := range d.changed {
		due[ref] = all
	}
	quiet := d.clock.Since(d.changedAt) >= lull
	for ref, since := range d.stale {
		if age := d.clock.Since(since); all || age >= maxStatusAge || quiet && age >= minStatusGap {
			due[ref] = true
		}
		d.signal()
	}
	return due
}
