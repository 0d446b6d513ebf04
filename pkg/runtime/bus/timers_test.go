package bus

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"
)

// sends tells whether Ensure sends a timer that is due after d.
func sends(c *Timers, key string, d time.Duration) (sent bool) {
	_ = c.Ensure(key, time.Now().Add(d), func() error {
		sent = true
		return nil
	})
	return sent
}

func TestEnsureKeepsOneTimerPerKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Timers{Clock: clock.RealClock{}}
		for _, step := range []struct {
			what       string
			key        string
			after, due time.Duration
			want       bool
		}{
			{"a wait that is left to sweep", "a", 0, MaxWait + 1, false},
			{"the first", "a", 0, time.Minute, true},
			{"the same again", "a", 0, time.Minute, false},
			{"a later one", "a", 0, MaxWait, false},
			{"another key", "b", 0, time.Minute, true},
			{"an earlier one", "a", 0, 50 * time.Second, true},
			{"while another replica may hold it", "a", MaxHold, time.Minute, false},
			{"once it counts as lost", "a", transit, time.Minute, true},
		} {
			time.Sleep(step.after)
			if got := sends(c, step.key, step.due); got != step.want {
				t.Errorf("%s: sent = %t", step.what, got)
			}
		}
	})
}

func TestATimerThatCouldNotBeSentIsTriedAgain(t *testing.T) {
	c, failure := &Timers{Clock: clock.RealClock{}}, errors.New("no Broker")
	if err := c.Ensure("a", time.Now().Add(time.Minute), func() error { return failure }); !errors.Is(err, failure) || !sends(c, "a", time.Minute) {
		t.Errorf("got %v, or no second try", err)
	}
}

func TestAFailedTimerIsRetriedOrReplacedButNeverBoth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Timers{Clock: clock.RealClock{}}
		if !sends(c, "replaced", time.Minute) || c.Retry("replaced") {
			t.Error("a retry was asked for beside the next timer")
		}
		if !c.Retry("retried") || sends(c, "retried", time.Second) {
			t.Error("a timer was sent beside the retry")
		}
		if !c.Retry("retried") {
			t.Error("a second failure ended the retries")
		}
		if time.Sleep(MaxHold); !sends(c, "retried", time.Second) {
			t.Error("a retry that never came still holds timers back")
		}
	})
}

func TestHoldEndsAtTheEarliestCause(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		due         time.Duration
		meanwhile   func(*testing.T, *Timers, chan struct{})
		took, dueAt time.Duration
	}{
		"it is overdue":    {due: -s, dueAt: -s},
		"it falls due":     {due: 5 * s, took: 5 * s, dueAt: 5 * s},
		"the longest hold": {due: 90 * s, took: MaxHold, dueAt: 90 * s},
		"the process stops": {due: 9 * s, dueAt: 9 * s, meanwhile: func(_ *testing.T, _ *Timers, closing chan struct{}) {
			close(closing)
		}},
		"an earlier count is needed": {due: 90 * s, took: 3 * s, dueAt: 3 * s, meanwhile: func(t *testing.T, c *Timers, _ chan struct{}) {
			if sends(c, "a", 3*s) {
				t.Error("a second chain was started")
			}
		}},
		"twins arrive": {due: 9 * s, took: 2 * s, dueAt: 2 * s, meanwhile: func(t *testing.T, c *Timers, _ chan struct{}) {
			for _, d := range []time.Duration{2 * s, 15 * s} {
				if _, held := c.Hold(t.Context(), "a", time.Now().Add(d)); held {
					t.Error("a twin was held too")
				}
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, closing := time.Now(), make(chan struct{})
				timers := &Timers{Clock: clock.RealClock{}, Closing: closing}
				if c.meanwhile != nil {
					go func() {
						synctest.Wait()
						c.meanwhile(t, timers, closing)
					}()
				}
				due, held := timers.Hold(t.Context(), "a", start.Add(c.due))
				if !held || time.Since(start) != c.took || due.Sub(start) != c.dueAt {
					t.Errorf("held = %t for %s, due at %s; want %s and %s", held, time.Since(start), due.Sub(start), c.took, c.dueAt)
				}
				if !sends(timers, "a", time.Minute) {
					t.Error("the chain could not be passed on")
				}
			})
		})
	}
}
