package scaling

import (
	"cmp"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/internal/record"
)

// nodeWait is how long a pod with no node still counts as a runner on its way.
const nodeWait = 5 * time.Minute

func (c *count) outOfNodes(r *record.Runner) bool {
	if r.Waiting != record.Unschedulable {
		return false
	}
	at := r.WaitingSince.Add(nodeWait)
	if len(c.jobs.waiting) > 0 || len(c.runners.outdated) > 0 {
		c.wakeAt(at)
	}
	return !at.After(c.Now)
}

// prospects counts the runners that a queued job can hope for, and tells whether others found no node.
func (c *count) prospects() (n int, outOfNodes bool) {
	n = len(c.Create) + len(c.runners.outdated)
	for _, r := range c.runners.free {
		switch {
		case c.outOfNodes(r):
			outOfNodes = true
		case !refused(r) && !containerStuck(r):
			n++
		}
	}
	return n, outOfNodes
}

// findOverflow lets the newest jobs go. A pool that is only between two steps keeps its jobs.
func (c *count) findOverflow(prospects int, outOfNodes bool) {
	c.Overflow = c.jobs.misfits
	stopped := c.closed() || c.trouble != nil || c.limits.MaxRunners == 0
	full := c.runners.slots+len(c.Create) >= c.limits.MaxRunners
	if kept := prospects + c.runners.unexplained; len(c.jobs.waiting) > kept && (stopped || full || outOfNodes) {
		sortOldestFirst(c.jobs.waiting)
		c.Overflow = append(c.Overflow, c.jobs.waiting[kept:]...)
	}
	if stopped && prospects == 0 {
		c.Overflow = append(c.Overflow, c.jobs.held...)
	}
	sortOldestFirst(c.Overflow)
}

func (c *count) room(prospects int, outOfNodes bool) int {
	s := &c.runners
	waiting := max(len(c.jobs.waiting)-s.unexplained, 0)
	room := c.limits.MaxRunners - s.busy - s.retiring - waiting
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
		room = min(room, prospects-waiting)
	}
	return max(room, 0)
}

func sortOldestFirst(jobs []*v1alpha1.WorkflowJob) {
	slices.SortFunc(jobs, func(a, b *v1alpha1.WorkflowJob) int {
		if order := record.QueuedAt(a).Compare(record.QueuedAt(b)); order != 0 {
			return order
		}
		return cmp.Compare(a.Name, b.Name)
	})
}
