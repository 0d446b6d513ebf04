package bus

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

const (
	// MaxHold is how long a handler keeps a timer event before passing it on, which takes the rest of its time.
	MaxHold = HandlerTime - 4500*time.Millisecond
	// MaxWait is the longest wait that a chain is kept for; sweep sees to longer ones.
	MaxWait = 2 * time.Minute
	// transit is how long an event may take to come back before it counts as lost.
	transit = 2 * time.Second
)

// Timers stands in for delayed delivery, which Knative lacks: a handler holds a timer event for a while,
// and sends a new one if it is not due yet. Timers keeps that to one chain per key in this process.
type Timers struct {
	Clock clock.Clock
	// Closing ends every hold early, so that a process that is told to stop passes its chains on.
	Closing <-chan struct{}

	mu    sync.Mutex
	links map[string]*link
}

// link is a timer event that this process holds, or has sent and expects back.
type link struct {
	at time.Time
	// expires is when a sent event is given up.
	expires time.Time
	// sooner is set while the event is held.
	sooner chan struct{}
}

// Ensure calls send unless a chain that is due no later is under way.
func (c *Timers) Ensure(key string, at time.Time, send func() error) error {
	now := c.Clock.Now()
	if at.IsZero() || at.Sub(now) > MaxWait {
		return nil
	}
	sent := &link{at: at, expires: now.Add(min(max(at.Sub(now), 0), MaxHold) + transit)}
	if !c.claim(key, sent, func(known *link) bool {
		return !known.at.After(at) && now.Before(known.at) && now.Before(known.expires)
	}) {
		return nil
	}
	err := send()
	if err != nil {
		c.release(key, sent)
	}
	return err
}

// Hold waits until at, but no longer than MaxHold. It reports false at once if another handler holds
// the key, which then takes over the earlier time. After true, the caller must Ensure what is still to come.
func (c *Timers) Hold(ctx context.Context, key string, at time.Time) (due time.Time, held bool) {
	end := c.Clock.Now().Add(MaxHold)
	mine := &link{at: at, sooner: make(chan struct{}, 1)}
	if !c.claim(key, mine, func(*link) bool { return false }) {
		return at, false
	}
	for moved := true; moved; {
		c.mu.Lock()
		wait := min(mine.at.Sub(c.Clock.Now()), end.Sub(c.Clock.Now()))
		c.mu.Unlock()
		moved = wait > 0 && c.sleep(ctx, wait, mine.sooner)
	}
	return c.release(key, mine), true
}

func (c *Timers) sleep(ctx context.Context, d time.Duration, sooner <-chan struct{}) (moved bool) {
	timer := c.Clock.NewTimer(d)
	defer timer.Stop()
	select {
	case <-sooner:
		return true
	case <-timer.C():
	case <-ctx.Done():
	case <-c.Closing:
	}
	return false
}

// claim makes next the key's link, unless one is held, or a sent one suffices.
func (c *Timers) claim(key string, next *link, suffices func(*link) bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.links[key]
	switch {
	case known != nil && known.sooner != nil:
		if next.at.Before(known.at) {
			known.at = next.at
			select {
			case known.sooner <- struct{}{}:
			default:
			}
		}
		return false
	case known != nil && suffices(known):
		return false
	case c.links == nil:
		c.links = map[string]*link{}
	}
	c.links[key] = next
	return true
}

func (c *Timers) release(key string, l *link) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.links[key] == l {
		delete(c.links, key)
	}
	return l.at
}
