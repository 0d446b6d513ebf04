package exporter

import (
	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/listening"
)

var (
	setLastPoll = describe("scale_set_last_poll_timestamp_seconds", "A recent time at which a poll of the pool's scale set worked; 0 if none has.", "pool")
	setCapacity = describe("scale_set_capacity_jobs", "Jobs that GitHub may assign to the pool's scale set, running ones included.", "pool")
	setAssigned = describe("scale_set_assigned_jobs", "Jobs that GitHub says it has assigned to the pool's scale set, running ones included.", "pool")
	setPhantoms = describe("scale_set_phantom_jobs", "Assigned jobs that idle runners have shown not to exist.", "pool")
)

func (s *scrape) collectScaleSet(out sink, pool *v1alpha1.RunnerPool) {
	if pool.ScaleSetName() == "" {
		return
	}
	label, demand := poolLabel(pool), pool.Status.Demand
	if demand == nil || demand.ID != pool.ScaleSetID() {
		demand = &v1alpha1.ScaleSetDemand{}
	}
	out.gauge(setLastPoll, float64(max(listening.PollingOf(pool, s.listeners, s.now).At.Unix(), 0)), label)
	out.gauge(setCapacity, float64(pool.Status.Capacity), label)
	out.gauge(setAssigned, float64(demand.Latest.AssignedJobs), label)
	out.gauge(setPhantoms, float64(demand.Phantoms), label)
}
