package simclock

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTimerCountsRealTimeAndJumps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock, start := New(), time.Now()
		timer := clock.NewTimer(10 * time.Minute)
		clock.Advance(9 * time.Minute)
		fired := <-timer.C()
		if real, simulated := time.Since(start), fired.Sub(start); real != time.Minute || simulated != 10*time.Minute {
			t.Errorf("fired after %v of real and %v of simulated time, want 1m and 10m", real, simulated)
		}
	})
}

func TestAdvanceFiresOnlyLiveTimers(t *testing.T) {
	clock := New()
	due, later, stopped := clock.NewTimer(time.Hour), clock.NewTimer(3*time.Hour), clock.NewTimer(time.Hour)
	ticker := clock.NewTicker(time.Hour)
	defer ticker.Stop()
	stopped.Stop()
	clock.Advance(2 * time.Hour)
	got := [...]int{len(due.C()), len(later.C()), len(stopped.C()), len(ticker.C())}
	if want := [...]int{1, 0, 0, 1}; got != want {
		t.Errorf("due, later, stopped and ticker fired %v times, want %v", got, want)
	}
}
