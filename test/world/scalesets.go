package world

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
)

// ScaleSet makes a new pool a scale set of its own name.
func ScaleSet() PoolChange {
	return func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.ScaleSet = &v1alpha1.ScaleSet{} }
}

// IsPoll reports whether a request polls a scale set's queue.
func IsPoll(request *http.Request) bool { return request.Header.Get("X-ScaleSetMaxCapacity") != "" }

// IsRenewal reports whether a request renews the Lease of a replica of listen.
func IsRenewal(request *http.Request) bool {
	return request.Method == http.MethodPatch && strings.Contains(request.URL.Path, "/leases/listener-")
}

// AwaitListening waits until a pool has a scale set that GitHub may assign jobs to, and returns the set.
func (w *World) AwaitListening(name string) (set simgithub.ScaleSet) {
	w.t.Helper()
	w.Await(func() error {
		pool := w.Pool(name)
		for _, set = range w.GitHub.ScaleSets() {
			if set.ID == pool.ScaleSetID() && set.Capacity > 0 && strings.HasPrefix(set.SessionOwner, "startline") {
				return nil
			}
		}
		return fmt.Errorf("pool %s does not listen: its status has %+v, and GitHub %+v", name, pool.Status.ScaleSet, w.GitHub.ScaleSets())
	})
	return set
}

// PassUntil moves the clock in steps, each after a lull, until a condition holds, and sweeps once a minute. It is
// for waits that depend on listen's timers. It returns how far it moved the clock, which is at most half an hour.
func (w *World) PassUntil(what string, step time.Duration, holds func() bool) (passed time.Duration) {
	w.t.Helper()
	for ; passed < 30*time.Minute; passed += step {
		// The end of a poll is no activity, so each step gets a lull of its own.
		w.lullReachedAt = -1
		if w.awaitLull(); holds() {
			return passed
		}
		if w.Advance(step); (passed+step)/time.Minute > passed/time.Minute {
			w.Sweep()
		}
	}
	w.Eventually(what, holds)
	return passed
}
