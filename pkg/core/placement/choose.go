package placement

import (
	"cmp"
	"slices"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// Room tells how many more jobs a pool can take now: none if it is full, failing, paused or deleted.
type Room func(*Pool) int

// Fitting lists the pools that can serve a job, best first: scale sets, to which GitHub assigns the job
// whatever startline prefers, then the highest priority, then the fewest extra labels, then the name.
func Fitting(pools []*Pool, job *v1alpha1.WorkflowJobSpec) []*Pool {
	var fitting []*Pool
	for _, pool := range pools {
		if pool.Fit(job) == Fits {
			fitting = append(fitting, pool)
		}
	}
	slices.SortFunc(fitting, func(a, b *Pool) int {
		if a.TakesWebhooks() != b.TakesWebhooks() {
			return cmp.Compare(b.ScaleSetName(), a.ScaleSetName())
		}
		return cmp.Or(
			cmp.Compare(b.Spec.Priority, a.Spec.Priority),
			cmp.Compare(len(a.labels), len(b.labels)),
			cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Namespace, b.Namespace),
		)
	})
	return fitting
}

// Choose picks the pool for a new job: the best that has room, else the best that is open, else the best.
// It is nil if no pool fits but scale sets.
func Choose(pools []*Pool, job *v1alpha1.WorkflowJobSpec, room Room) *Pool {
	fitting := Fitting(pools, job)
	if !slices.ContainsFunc(fitting, (*Pool).TakesWebhooks) {
		return nil
	}
	if len(fitting) > 1 {
		for _, wanted := range []func(*Pool) bool{func(p *Pool) bool { return room(p) > 0 }, (*Pool).open} {
			if i := slices.IndexFunc(fitting, wanted); i >= 0 {
				return fitting[i]
			}
		}
	}
	return fitting[0]
}

func (p *Pool) open() bool { return !p.Spec.Paused && p.DeletionTimestamp == nil }

// Key is the pool's name as a job's status holds it.
func (p *Pool) Key() string { return record.PoolRef(p.RunnerPool).String() }
