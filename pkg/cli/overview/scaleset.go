package overview

import (
	"cmp"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/listening"
)

// ScaleSet sums up a pool's scale set.
type ScaleSet struct {
	Name string `json:"name"`
	// ID is 0 until the pool has a set.
	ID      int64 `json:"id,omitempty"`
	Created bool  `json:"created"`
	// Capacity is how many jobs GitHub may assign. Assigned is how many it says it has, running ones included.
	Capacity int32 `json:"capacity"`
	Assigned int32 `json:"assigned"`
	// Phantoms are those of the assigned jobs that idle runners have shown not to exist.
	Phantoms int32   `json:"phantoms,omitempty"`
	Draining []int64 `json:"draining,omitempty"`
	// PolledAt lags by up to two minutes. It is zero if no poll has worked, or the operator may not read Leases.
	PolledAt time.Time `json:"polledAt,omitzero"`
}

// Polling is zero for a pool that is no scale set, or if the operator may not read Leases.
func (r *Records) Polling(pool *v1alpha1.RunnerPool) listening.Polling {
	if pool.ScaleSetName() == "" || r.ListenersErr != nil {
		return listening.Polling{}
	}
	return listening.PollingOf(pool, r.Listeners, r.Now)
}

// ScaleSet is nil for a pool that is none.
func (r *Records) ScaleSet(pool *v1alpha1.RunnerPool) *ScaleSet {
	if pool.ScaleSetName() == "" {
		return nil
	}
	status := cmp.Or(pool.Status.ScaleSet, &v1alpha1.ScaleSetStatus{})
	set := &ScaleSet{
		Name: cmp.Or(status.Name, pool.ScaleSetName()), ID: status.ID, Created: status.Created, Draining: status.Draining,
		Capacity: pool.Status.Capacity, PolledAt: r.Polling(pool).At,
	}
	if demand := pool.Status.Demand; demand != nil && demand.ID == status.ID {
		set.Assigned, set.Phantoms = demand.Latest.AssignedJobs, demand.Phantoms
	}
	return set
}
