package doctor

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/duration"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/text"
)

func (f *Facts) checkScaleSets() []Finding {
	found := findings{check: ScaleSets}
	for _, pool := range f.PoolChecks {
		set, name := f.ScaleSet(pool.RunnerPool), f.name(pool)
		if set == nil {
			continue
		}
		problem := f.Polling(pool.RunnerPool).Problem
		if problem == nil && pool.Status.ScaleSet != nil {
			problem = pool.Status.ScaleSet.Problem
		}
		switch {
		case problem != nil:
			found.add(Failure, name, text.Sentence(problem.Cause), problem.Fix)
		case found.unread(name, "listen's Leases", f.ListenersErr):
		case set.ID == 0 || set.PolledAt.IsZero():
			found.add(Warning, name, "listen has not polled its scale set yet.", "Run this again in a minute. If it lasts, check listen's log.")
		case set.Phantoms > 0:
			found.add(Warning, name, fmt.Sprintf("GitHub counts %d more assigned jobs than it hands out. They get no runners.", set.Phantoms),
				"If jobs wait all the same, cancel the runs that have been queued longest.")
		default:
			found.add(OK, name, fmt.Sprintf("listen polls the scale set %s (id %d), as last noted %s ago.",
				set.Name, set.ID, duration.HumanDuration(max(f.Now.Sub(set.PolledAt), 0))), "")
		}
	}
	return found.list
}

// onlyScaleSets tells whether there are pools, and none of them needs a webhook.
func (f *Facts) onlyScaleSets() bool {
	return len(f.Pools) > 0 && !slices.ContainsFunc(f.Pools, func(pool *v1alpha1.RunnerPool) bool { return pool.ScaleSetName() == "" })
}
