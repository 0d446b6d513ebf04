package plan

import (
	"maps"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
)

// swapWindow is how long after taking another pool's job a pool may give it one in return.
const swapWindow = 30 * time.Second

// findSwaps gives the swaps that would change this plan. The pool that gives a job and the pool that gets it find
// the same swap, so whichever is counted first, the one creates no runner and the other retires none.
func (p *Plan) findSwaps(view View) (swaps []placement.Move) {
	switch {
	case p.Spare < 0:
		return swapsFrom(view, p.Pool, p.now)
	case p.Spare > 0 && len(p.Retire) > 0:
		for _, other := range view.Pools() {
			swaps = append(swaps, swapsFrom(view, other, p.now)...)
		}
	}
	return slices.DeleteFunc(swaps, func(swap placement.Move) bool { return swap.To.Key() != p.Pool.Key() })
}

// swapsFrom is for a pool whose runners have taken jobs that other pools counted. It now lacks runners, and
// they have some to spare, so it gives them queued jobs of its own.
func swapsFrom(view View, from *placement.Pool, now time.Time) (swaps []placement.Move) {
	queued := view.QueuedJobs(record.PoolRef(from.RunnerPool))
	if len(queued) == 0 {
		return nil
	}
	key, taken := from.Key(), map[string]int{}
	for _, job := range view.TakenJobs(record.Prefix(from.RunnerPool)) {
		if job.Status.Pool != key && job.Status.StartedAt != nil && now.Sub(job.Status.StartedAt.Time) < swapWindow {
			taken[job.Status.Pool]++
		}
	}
	if len(taken) == 0 {
		return nil
	}
	own := withoutSwaps(view, from, now)
	// Scorers with different views agree on the oldest jobs more often than on the newest.
	queued = slices.SortedFunc(slices.Values(queued), record.OldestFirst)
	for _, other := range slices.Sorted(maps.Keys(taken)) {
		to := view.Pool(record.ParseRef(other))
		if to == nil {
			continue
		}
		left := min(taken[other], -own.Spare-len(swaps), withoutSwaps(view, to, now).Spare)
		queued = slices.DeleteFunc(queued, func(job *v1alpha1.WorkflowJob) bool {
			if left <= 0 || !to.MaySwapIn(job) || slices.Contains(own.Held, job) {
				return false
			}
			left, swaps = left-1, append(swaps, placement.Move{Job: job, To: to, Swap: true})
			return true
		})
	}
	return swaps
}

func withoutSwaps(view View, pool *placement.Pool, now time.Time) Plan {
	p := read(view, record.PoolRef(pool.RunnerPool), now)
	p.count(view, nil)
	return p
}

// queuedAfterSwaps gives the pool's queued jobs as they will be once its swaps are stored.
func (p *Plan) queuedAfterSwaps(view View) []*v1alpha1.WorkflowJob {
	queued := view.QueuedJobs(p.ref)
	if len(p.swaps) == 0 {
		return queued
	}
	swapped := map[string]bool{}
	var arriving []*v1alpha1.WorkflowJob
	for _, swap := range p.swaps {
		if swapped[swap.Job.Name] = true; swap.To.Key() == p.ref.String() {
			arriving = append(arriving, swap.Apply(p.now))
		}
	}
	return append(slices.DeleteFunc(slices.Clone(queued), func(job *v1alpha1.WorkflowJob) bool { return swapped[job.Name] }), arriving...)
}

// swapsOut are the swaps that this pool stores: those of its own jobs.
func (p *Plan) swapsOut() []placement.Move {
	return slices.DeleteFunc(slices.Clone(p.swaps), func(swap placement.Move) bool { return swap.To.Key() == p.ref.String() })
}
