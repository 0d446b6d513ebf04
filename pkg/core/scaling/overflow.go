package scaling

import (
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
)

// schedulingTimeout is how long a pod with no node still counts as a runner on its way.
func (c *count) schedulingTimeout() time.Duration {
	return max(durationOr(c.Pool.Spec.SchedulingTimeout, defaultSchedulingTimeout), podstate.Slow)
}

func (c *count) outOfNodes(r *record.Runner) bool {
	return r.Waiting == record.Unschedulable && c.due(r.WaitingSince.Add(c.schedulingTimeout()))
}

// usableRunners counts the runners that can take a queued job now or soon, and tells whether others found no node.
func (c *count) usableRunners() (n int, outOfNodes bool) {
	n = len(c.Create) + len(c.runners.outdated)
	if c.Quota != nil {
		n += c.Quota.Promised
	}
	for _, r := range c.runners.free {
		outOfNodes = outOfNodes || c.outOfNodes(r)
	}
	return n + countIf(c.runners.free, c.usable), outOfNodes
}

func (c *count) usable(r *record.Runner) bool {
	return !c.outOfNodes(r) && !c.refused(r) && !r.Waiting.BlocksContainer() && !unconnected(r)
}

// countSpare comes before any surplus is retired, since another pool may have a job for it.
func (c *count) countSpare() {
	if c.set != nil {
		// A set starts runners for the jobs that GitHub assigns to it, whichever records those have.
		c.Spare = c.set.Queued + c.set.justTaken - len(c.set.unassigned)
	} else {
		c.Spare = countIf(c.runners.free, c.usable) - max(c.freeWanted(), len(c.jobs.waiting))
	}
	if c.closed() || c.trouble != nil {
		c.Spare = min(c.Spare, 0)
	}
}

// findOverflow picks the newest jobs to move to another pool. A pool that is only between two steps keeps its jobs.
func (c *count) findOverflow(usable int, outOfNodes bool) {
	c.Overflow = c.jobs.misfits
	stopped := c.closed() || c.trouble != nil || c.limits.MaxRunners == 0
	full := c.runners.slots+len(c.Create) >= c.limits.MaxRunners || c.awaitsShare()
	if kept := usable + c.runners.unexplained; len(c.jobs.waiting) > kept && (stopped || full || outOfNodes) {
		slices.SortFunc(c.jobs.waiting, record.OldestFirst)
		c.Overflow = append(c.Overflow, c.jobs.waiting[kept:]...)
	}
	if stopped && usable == 0 {
		c.Overflow = append(c.Overflow, c.Held...)
		c.Untaken = nil
	}
	slices.SortFunc(c.Overflow, record.OldestFirst)
	if len(c.Untaken) > 0 {
		// A job moves once, and the lack of a runner comes first.
		c.Untaken = slices.DeleteFunc(c.Untaken, func(job *v1alpha1.WorkflowJob) bool {
			_, overflows := slices.BinarySearchFunc(c.Overflow, job, record.OldestFirst)
			return overflows
		})
	}
}

func (c *count) room(usable int, outOfNodes bool) int {
	s := &c.runners
	waiting := max(len(c.jobs.waiting)-s.unexplained, 0)
	room := c.limits.MaxRunners - s.busy - s.retiring - waiting
	if c.Quota != nil {
		room = min(room-usable+waiting, c.Quota.Room) + usable - waiting
	}
	switch {
	case c.closed():
		return 0
	case c.trouble != nil:
		// A pool whose jobs all went elsewhere would never learn that it works again, so it asks for
		// one job to probe with when its back-off is over.
		if !c.trouble.mayProbe || c.trouble.probeAt.IsZero() || c.trouble.probeAt.After(c.Now) || len(c.Create) > 0 {
			return 0
		}
		room = min(room, 1-waiting)
	case outOfNodes:
		room = min(room, usable-waiting)
	}
	return max(room, 0)
}
