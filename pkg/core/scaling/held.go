package scaling

import (
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// holdAfter is how long an online runner must leave a job untaken for it to count as held back by GitHub.
const holdAfter = 2 * time.Minute

// findHeldJobs sets apart the jobs that GitHub announced but does not hand out, as with max-parallel, a
// concurrency group or another runner group. They say nothing about the pool's health. The mark is
// stored, because the runner that proved it is soon retired or busy.
func (c *count) findHeldJobs() {
	d, state := &c.jobs, &c.Status.Scaling
	since := c.idleOnlineSince()
	if !since.IsZero() {
		for _, job := range d.waiting {
			if at := record.ArrivedAt(job); !covers(state.HeldUpTo, at) && c.due(latest(since, at).Add(holdAfter)) {
				state.HeldUpTo = storedTime(at)
			}
		}
	}
	key, marked := record.PoolRef(c.Pool).String(), false
	keepingUp := !since.IsZero() && c.keepingUp()
	d.waiting = slices.DeleteFunc(d.waiting, func(job *v1alpha1.WorkflowJob) bool {
		at := record.ArrivedAt(job)
		proved := covers(state.HeldUpTo, at)
		// In a busy pool no runner stays idle for long, but later jobs overtake this one.
		if proved || keepingUp && c.runners.lastTakenArrival.Sub(at) >= holdAfter/2 && c.due(at.Add(holdAfter)) {
			c.Untaken = append(c.Untaken, job)
		}
		held := proved || slices.Contains(job.Status.UntakenIn, key)
		if held {
			c.Held = append(c.Held, job)
		}
		marked = marked || proved
		return held
	})
	if !marked {
		state.HeldUpTo = nil
	}
	slices.SortFunc(c.Untaken, record.OldestFirst)
}

// idleOnlineSince is when the oldest runner that GitHub could give a job began to run, or zero.
func (c *count) idleOnlineSince() time.Time {
	var since time.Time
	for _, r := range c.runners.free {
		if r.Listening() {
			since = earliest(since, earliest(r.RunningAt, r.OnlineAt))
		}
	}
	return since
}

// keepingUp tells whether no job can be waiting for a runner that is slow to start: no pending
// runner is much older than the latest job that the pool has taken.
func (c *count) keepingUp() bool {
	return !slices.ContainsFunc(c.runners.free, func(r *record.Runner) bool {
		return r.Pending() && c.runners.lastTakenArrival.Sub(r.RequestedAt) >= holdAfter/2
	})
}
