// Package simclock is a clock that runs at real speed and can jump forward, so that a test passes
// ten minutes with Advance while everything that polls or backs off still makes progress.
package simclock

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// Clock is real time plus an offset. Use New.
type Clock struct {
	mu     sync.Mutex
	offset time.Duration
	armed  map[*timer]struct{}
}

var _ clock.WithTickerAndDelayedExecution = (*Clock)(nil)

// New returns a clock that shows the real time.
func New() *Clock { return &Clock{armed: map[*timer]struct{}{}} }

// Advance jumps forward by d and fires the timers that fall due. A ticker ticks once however many
// periods pass.
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offset += d
	for t := range c.armed {
		t.fireOrWait()
	}
}

// Now returns the real time plus every Advance.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now()
}

func (c *Clock) now() time.Time { return time.Now().Add(c.offset) }

// Since is time.Since on this clock.
func (c *Clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// Sleep is time.Sleep on this clock.
func (c *Clock) Sleep(d time.Duration) { <-c.After(d) }

// After is time.After on this clock.
func (c *Clock) After(d time.Duration) <-chan time.Time { return c.NewTimer(d).C() }

// Tick is time.Tick on this clock.
func (c *Clock) Tick(d time.Duration) <-chan time.Time { return c.NewTicker(d).C() }

// NewTimer is time.NewTimer on this clock.
func (c *Clock) NewTimer(d time.Duration) clock.Timer { return c.start(d, &timer{}) }

// AfterFunc is time.AfterFunc on this clock.
func (c *Clock) AfterFunc(d time.Duration, f func()) clock.Timer { return c.start(d, &timer{run: f}) }

// NewTicker is time.NewTicker on this clock.
func (c *Clock) NewTicker(d time.Duration) clock.Ticker {
	return ticker{c.start(d, &timer{period: d})}
}

// Wait sleeps for d on any clock, and reports whether it did so before ctx ended.
func Wait(ctx context.Context, c clock.Clock, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	t := c.NewTimer(d)
	defer t.Stop()
	select {
	case <-t.C():
		return true
	case <-ctx.Done():
		return false
	}
}

func (c *Clock) start(d time.Duration, t *timer) *timer {
	t.clock, t.channel = c, make(chan time.Time, 1)
	t.Reset(d)
	return t
}

type timer struct {
	clock   *Clock
	channel chan time.Time
	run     func()
	period  time.Duration
	due     time.Time
	alarm   *time.Timer
}

func (t *timer) C() <-chan time.Time { return t.channel }

func (t *timer) Stop() bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	return t.cancel()
}

func (t *timer) Reset(d time.Duration) bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	wasActive := t.cancel()
	t.due = t.clock.now().Add(d)
	t.clock.armed[t] = struct{}{}
	t.fireOrWait()
	return wasActive
}

// cancel also discards an unread time, as Go's own timers do.
func (t *timer) cancel() bool {
	_, wasArmed := t.clock.armed[t]
	delete(t.clock.armed, t)
	if t.alarm != nil {
		t.alarm.Stop()
	}
	select {
	case <-t.channel:
		return true
	default:
		return wasArmed
	}
}

// fireOrWait needs the clock's lock.
func (t *timer) fireOrWait() {
	if t.alarm != nil {
		t.alarm.Stop()
	}
	now := t.clock.now()
	if !now.Before(t.due) {
		t.fire(now)
		if t.period <= 0 {
			delete(t.clock.armed, t)
			return
		}
		t.due = now.Add(t.period)
	}
	t.alarm = time.AfterFunc(t.due.Sub(now), t.ring)
}

func (t *timer) ring() {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	if _, armed := t.clock.armed[t]; armed {
		t.fireOrWait()
	}
}

func (t *timer) fire(now time.Time) {
	if t.run != nil {
		go t.run()
		return
	}
	select {
	case t.channel <- now:
	default:
	}
}

type ticker struct{ *timer }

func (t ticker) Stop() { t.timer.Stop() }
