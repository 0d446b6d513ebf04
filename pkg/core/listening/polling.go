package listening

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

const (
	// pollOverdue allows for the lag of PolledAt, and for a poll that hangs.
	pollOverdue = 5 * time.Minute
	// takeOver allows for another replica to take over, and for a reader's clock that is a little off.
	takeOver = time.Minute
)

// Polling is what the Leases say of the listener of one pool.
type Polling struct {
	// At is a recent time at which a poll worked, or zero.
	At time.Time
	// Problem is why no job reaches the pool although its status may not say so, or nil.
	Problem *v1alpha1.Problem
}

// PollingOf reads the Leases that Selector selects. A listener that has stopped cannot report that in the
// pool's status, so only they show it.
func PollingOf(pool *v1alpha1.RunnerPool, leases map[string]*coordinationv1.Lease, now time.Time) (p Polling) {
	aliveAt := pool.CreationTimestamp.Time
	if state := Parse(leases[LeaseName(pool)]); state != nil {
		p.At = state.PolledAt
		if replica := leases[state.Holder]; replica != nil && replica.Spec.RenewTime != nil {
			aliveAt = replica.Spec.RenewTime.Time
		} else if !p.At.IsZero() {
			// A replica that shuts down gives its Leases up, and the next is about to take them.
			aliveAt = p.At.Add(PollNotedEvery)
		}
	}
	reported := pool.Status.ScaleSet != nil && pool.Status.ScaleSet.Problem != nil
	switch {
	case now.Sub(aliveAt) > takeOver:
		p.Problem = &v1alpha1.Problem{
			Reason: v1alpha1.ScaleSetNoListener, Cause: "No replica of listen polls the scale set, so none of its jobs arrive",
			Fix: "Check that the service listen, or standalone, runs and serves the pool's namespace.",
		}
	case !reported && pool.DeletionTimestamp == nil && now.Sub(p.At) > pollOverdue && now.Sub(pool.CreationTimestamp.Time) > pollOverdue:
		p.Problem = &v1alpha1.Problem{
			Reason: v1alpha1.ScaleSetNoListener, Cause: "listen runs, but no poll of the scale set has worked for over five minutes",
			Fix: "Check listen's log, and that it can reach GitHub.",
		}
	}
	return p
}
