package bus

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

const (
	// MaxHold is how long a handler keeps a timer event. The rest of its time is for sending the next one.
	MaxHold = HandlerTime - 4500*time.Millisecond
	// MaxWait is the longest delay that timer events are used for. sweep covers longer ones.
	MaxWait = 2 * time.Minute
	// transit is how long an event may take to come back before it counts as lost.
	transit = 2 * time.Second
)

// Timers stands in for delayed delivery, which Knative lacks: a handler holds a timer event for a while,
// and sends a new one if it is not due yet. Timers keeps that to one event at a time per key in this process.
type Timers struct {
	Clock clock.Clock
	// Closing ends every hold early, so that a process that is told to stop sends its timer events on.
	Closing <-chan struct{}

	mu      sync.Mutex
	pending map[string]*timerEvent
}

// timerEvent is a timer event that this process holds, or has sent and expects back.
type timerEvent struct {
	at time.Time
	// expires is when a sent event is given up.
	expires time.Time
	// failed is true for an event whose handler failed, so that the Broker brings it back.
	failed bool
	// movedUp is set while the event is held, and signals that at has become earlier.
	movedUp chan struct{}
}

// Ensure calls send unless a timer event that is due no later is under way.
func (t *Timers) Ensure(key string, at time.Time, send func() error) error {
	now := t.Clock.Now()
	if at.IsZero() || at.Sub(now) > MaxWait {
		return nil
	}
	sent := &timerEvent{at: at, expires: now.Add(min(max(at.Sub(now), 0), MaxHold) + transit)}
	if !t.claim(key, sent, func(known *timerEvent) bool {
		return now.Before(known.expires) && (known.failed || !known.at.After(at) && now.Before(known.at))
	}) {
		return nil
	}
	err := send()
	if err != nil {
		t.release(key, sent)
	}
	return err
}

// Hold waits until at, but no longer than MaxHold. It reports false at once if another handler holds
// the key, which then takes over the earlier time. After true, the caller must Ensure what is still to come.
func (t *Timers) Hold(ctx context.Context, key string, at time.Time) (due time.Time, held bool) {
	end := t.Clock.Now().Add(MaxHold)
	mine := &timerEvent{at: at, movedUp: make(chan struct{}, 1)}
	if !t.claim(key, mine, func(*timerEvent) bool { return false }) {
		return at, false
	}
	for moved := true; moved; {
		t.mu.Lock()
		wait := min(mine.at.Sub(t.Clock.Now()), end.Sub(t.Clock.Now()))
		t.mu.Unlock()
		moved = wait > 0 && t.sleep(ctx, wait, mine.movedUp)
	}
	return t.release(key, mine), true
}

// Retry is for a handler whose work after Hold has failed. It reports whether the Broker must bring the event back,
// which it need not if the next one is under way. Never both, or timers would multiply in an overloaded install.
func (t *Timers) Retry(key string) bool {
	now := t.Clock.Now()
	failed := &timerEvent{at: now, failed: true, expires: now.Add(MaxHold)}
	return t.claim(key, failed, func(known *timerEvent) bool { return !known.failed && now.Before(known.expires) })
}

func (t *Timers) sleep(ctx context.Context, d time.Duration, movedUp <-chan struct{}) (moved bool) {
	timer := t.Clock.NewTimer(d)
	defer timer.Stop()
	select {
	case <-movedUp:
		return true
	case <-timer.C():
	case <-ctx.Done():
	case <-t.Closing:
	}
	return false
}

// claim makes next the key's timerEvent, unless one is held, or a sent one suffices.
func (t *Timers) claim(key string, next *timerEvent, suffices func(*timerEvent) bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.pending[key]
	switch {
	case known != nil && known.movedUp != nil:
		if next.at.Before(known.at) {
			known.at = next.at
			select {
			case known.movedUp <- struct{}{}:
			default:
			}
		}
		return false
	case known != nil && suffices(known):
		return false
	case t.pending == nil:
		t.pending = map[string]*timerEvent{}
	}
	t.pending[key] = next
	return true
}

func (t *Timers) release(key string, l *timerEvent) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending[key] == l {
		delete(t.pending, key)
	}
	return l.at
}
