package scaling

import (
	"cmp"
	"slices"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/internal/record"
)

// A full pool replaces a quarter of its idle runners at a time.
const replacementBatches = 4

func (c *count) retire(r *record.Runner, reason record.Reason, message string) {
	c.Retire = append(c.Retire, Retirement{Runner: r, Reason: reason, Message: message})
}

// freeWanted is how many runners without a job may stay. An unexplained exit is only a guess that a
// job has run, so it stops a runner from being created, but retires none.
func (c *count) freeWanted() int {
	if c.closed() {
		return 0
	}
	return max(min(c.target+c.doubted(), c.limits.MaxRunners)-c.runners.busy, 0)
}

// retireSurplus picks its runners first and then waits out their delay. Taking an older runner in the
// place of a young one would swap a standby for a new one.
func (c *count) retireSurplus() {
	s := &c.runners
	surplus := len(s.free) - c.freeWanted()
	if surplus <= 0 {
		return
	}
	sortLeastReadyFirst(s.free)
	overMaximum := s.busy + len(s.free) - c.limits.MaxRunners
	kept := s.free[:0]
	for i, r := range s.free {
		switch {
		case c.deleted():
			c.retire(r, record.PoolDeleted, "the pool was deleted")
		case c.closed():
			c.retire(r, record.Surplus, "the pool is paused")
		case i < surplus && (i < overMaximum || r.RegisteredAt.IsZero() || c.due(r.RegisteredAt.Add(scaleDownDelay(c.Pool)))):
			c.retire(r, record.Surplus, "the pool has more runners than its target")
		default:
			kept = append(kept, r)
		}
	}
	s.free = kept
}

// retireOutdated keeps an idle runner of an older revision until its successor can take a job, unless
// the successor needs its slot, its node or its quota.
func (c *count) retireOutdated() {
	s := &c.runners
	if len(s.outdated) == 0 {
		return
	}
	sortLeastReadyFirst(s.outdated)
	idle := len(s.outdated) - tally(s.outdated, (*record.Runner).Pending)
	underway := tally(s.free, func(r *record.Runner) bool {
		return r.Pending() && r.Waiting != record.QuotaExceeded && !c.outOfNodes(r)
	})
	keep := min(idle, max(c.freeWanted()-(len(s.free)-underway), 0))
	if lacking := c.shortfall() - len(c.Create); lacking > 0 && c.trouble == nil {
		batch := (c.freeWanted() + replacementBatches - 1) / replacementBatches
		inFlight := underway + len(c.Create) + s.replacing + len(s.outdated) - keep
		keep -= min(keep, lacking, max(batch-inFlight, 0))
	}
	for _, r := range s.outdated[:len(s.outdated)-keep] {
		c.retire(r, record.Replaced, "the pool's runner settings changed")
	}
	s.outdated = s.outdated[len(s.outdated)-keep:]
}

// sortLeastReadyFirst breaks ties by the highest ticket, so that scorers agree.
func sortLeastReadyFirst(runners []*record.Runner) {
	slices.SortFunc(runners, func(a, b *record.Runner) int {
		// Names in a pool differ only in their number.
		return cmp.Or(cmp.Compare(readiness(a), readiness(b)), cmp.Compare(len(b.Name), len(a.Name)), cmp.Compare(b.Name, a.Name))
	})
}

func readiness(r *record.Runner) int {
	switch {
	case r.Phase == v1alpha1.RunnerRequested && r.Waiting != "":
		return 0
	case r.Phase == v1alpha1.RunnerRequested:
		return 1
	case r.Phase == v1alpha1.RunnerStarting && r.Waiting != "":
		return 2
	case r.Phase == v1alpha1.RunnerStarting:
		return 3
	case !r.OfflineSince.IsZero():
		return 4
	}
	return 5
}
