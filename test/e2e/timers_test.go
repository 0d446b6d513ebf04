package e2e_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/runtime/bus"
	"startline.dev/startline/test/world"
)

func TestTimersDoNotMultiplyWhileCountsFail(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{Cold: []world.Role{world.Score}})
	w.CreatePool("linux", world.ScaleDownDelay(bus.MaxWait))
	w.GitHub.PauseAssignment()
	job := w.QueueJobs("linux", 1, 0)[0]
	awaitListening(w, 1)
	w.Services.Intercept(world.Score, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/status") {
			return nil, errors.New("the API server is overloaded")
		}
		return next.RoundTrip(r)
	})
	w.GitHub.Cancel(job)
	sent := func() int {
		w.Settle()
		ids, all := map[string]bool{}, w.Broker.InFlight()
		for _, delivery := range w.Broker.Deliveries() {
			all = append(all, delivery.Event)
		}
		for _, e := range all {
			if e.Type() == events.PoolTimer {
				ids[e.ID()] = true
			}
		}
		return len(ids)
	}
	before, start := sent(), w.Clock.Now()
	for range 4 {
		w.Advance(bus.MaxHold)
		w.Settle()
	}
	// Each timer is passed on once in each hold.
	if after, holds := sent(), int(w.Clock.Since(start)/bus.MaxHold)+1; after == before || after > before*(holds+1) {
		t.Errorf("%d timers became %d in %d holds", before, after, holds)
	}
}
