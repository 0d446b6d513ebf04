package plan

import (
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/demand"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/events"
)

// After is For, with the statistics of some scale-set messages added to the pool's status first.
// The plan is Binding if any of them was new.
func After(messages []events.Message, view View, ref events.Ref, now time.Time) Plan {
	pool := view.Pool(ref)
	if pool == nil {
		return For(view, ref, now)
	}
	known := pool.Status.Demand
	slices.SortFunc(messages, func(a, b events.Message) int { return a.At.Compare(b.At) })
	for _, message := range messages {
		if message.ScaleSetID == pool.ScaleSetID() {
			known = demand.Observe(known, message)
		}
	}
	if known == pool.Status.Demand {
		return For(view, ref, now)
	}
	updated := *pool.RunnerPool
	updated.Status.Demand = known
	p := For(withPool{view, ref, placement.Prepare(&updated)}, ref, now)
	p.Binding = true
	return p
}

type withPool struct {
	View
	ref  events.Ref
	pool *placement.Pool
}

func (v withPool) Pool(ref events.Ref) *placement.Pool {
	if ref == v.ref {
		return v.pool
	}
	return v.View.Pool(ref)
}

// withoutSetJobs is for a pool that is no scale set, or is gone. The jobs of an earlier scale set of
// its name are gone from it: GitHub queues them again, under other ids.
func withoutSetJobs(queued []*v1alpha1.WorkflowJob) (others, gone []*v1alpha1.WorkflowJob) {
	ofSet := func(job *v1alpha1.WorkflowJob) bool { return job.Spec.ScaleSetJob != "" }
	for _, job := range queued {
		if ofSet(job) {
			gone = append(gone, job)
		}
	}
	if len(gone) == 0 {
		return queued, nil
	}
	return slices.DeleteFunc(slices.Clone(queued), ofSet), gone
}
