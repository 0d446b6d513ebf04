package scaling

import (
	"slices"

	"startline.dev/startline/pkg/core/record"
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
	return max(min(c.target+c.offsetByExits(), c.limits.MaxRunners)-c.runners.busy, 0)
}

// retireSurplus picks its runners first and then waits out their delay. Taking an older runner in the
// place of a young one would swap a standby for a new one.
func (c *count) retireSurplus() {
	s := &c.runners
	surplus := len(s.free) - c.freeWanted()
	if surplus <= 0 {
		return
	}
	slices.SortFunc(s.free, record.LeastReadyFirst)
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

// retireOutdated keeps an idle runner of an older revision until GitHub sees its successor online. Where
// the successor needs its slot, its node or its quota, one batch goes first, and no more once a successor has failed.
func (c *count) retireOutdated() {
	s := &c.runners
	if len(s.outdated) == 0 {
		return
	}
	slices.SortFunc(s.outdated, record.LeastReadyFirst)
	idle := len(s.outdated) - countIf(s.outdated, (*record.Runner).Pending)
	ready := countIf(s.free, (*record.Runner).Listening)
	starved := countIf(s.free, func(r *record.Runner) bool { return r.Waiting == record.QuotaExceeded || c.outOfNodes(r) })
	keep := min(idle, max(c.freeWanted()-ready, 0))
	healthy := len(s.failures)+s.overdue == 0 && (c.trouble == nil || c.trouble.Reason == string(record.QuotaExceeded))
	if lacking := max(c.shortfall()-len(c.Create), 0) + starved; lacking > 0 && healthy {
		batch := (c.freeWanted() + replacementBatches - 1) / replacementBatches
		inFlight := len(s.free) - ready - starved + len(c.Create) + s.retiring + len(s.outdated) - keep
		keep -= min(keep, lacking, max(batch-inFlight, 0))
	}
	for _, r := range s.outdated[:len(s.outdated)-keep] {
		c.retire(r, record.Replaced, "the pool's runner settings changed")
	}
	s.outdated = s.outdated[len(s.outdated)-keep:]
}
