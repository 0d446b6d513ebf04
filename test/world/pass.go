package world

import (
	"fmt"
	"slices"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"startline.dev/startline/pkg/events"
)

// lull is shorter than quietPeriod, because a test may pass hundreds of minutes.
const lull = 60 * time.Millisecond

// Pass advances the clock, sweeps, and lets the work that follows end. Events that wait for a retry
// are left to the next call. It may return early on a busy machine: use Settle to show that something
// does not happen.
func (w *World) Pass(d time.Duration) {
	w.t.Helper()
	w.awaitLull()
	w.Advance(d)
	w.Sweep()
	w.awaitLull()
}

func (w *World) awaitLull() {
	w.t.Helper()
	since, deadline := time.Now(), time.Now().Add(Timeout)
	for {
		activity, working := w.activity(), w.working()
		if activity != w.activityAtLull || working {
			w.activityAtLull, since = activity, time.Now()
		} else if time.Since(since) >= lull || w.lullReachedAt == activity {
			w.lullReachedAt = activity
			return
		}
		if time.Now().After(deadline) {
			w.Must(fmt.Errorf("still busy, with %v in flight", w.inFlight()))
		}
		time.Sleep(lull / 4)
	}
}

// working is inFlight without the events that have failed before.
func (i *Install) working() bool {
	if i.GitHub.PendingDeliveries() > 0 || i.Nodes.Busy() || i.Services.callsOpen.Load() > 0 {
		return true
	}
	if i.Broker == nil {
		return false
	}
	open := slices.DeleteFunc(i.Broker.InFlight(), func(e *event.Event) bool {
		return e.Type() == events.PoolTimer || e.Type() == events.RegistrationDue
	})
	if len(open) == 0 {
		return false
	}
	for _, delivery := range i.Broker.Deliveries() {
		if !delivery.Succeeded() {
			open = slices.DeleteFunc(open, func(e *event.Event) bool { return e.ID() == delivery.Event.ID() })
		}
	}
	return len(open) > 0
}
