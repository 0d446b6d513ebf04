package scaling

import (
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

const (
	offlineLimit = 3 * time.Minute
	// afterJobLimit is how long a container may run on after its job.
	afterJobLimit = 2 * time.Minute
	// unknownJobLimit is how long a runner may be Busy with no record of its job, before reap asks GitHub.
	unknownJobLimit = 10 * time.Minute
)

// retireOverdue retires the runners that are past a deadline, and sorts the other free ones by revision.
func (c *count) retireOverdue(taken jobsByRunner) {
	s := &c.runners
	s.free = make([]*record.Runner, 0, s.slots-s.retiring-s.busy)
	// An old runner is better than none, so a template that cannot be used replaces nothing.
	replace := c.templateErr == nil && !c.closed()
	for i, r := range c.Runners {
		if r.Ending() {
			continue
		}
		if hasJob(r, taken[i]) {
			c.retireIfLingering(r, taken[i])
		} else if reason, message := c.missedDeadline(r); reason != "" {
			c.retire(r, reason, message)
			s.overdue++
		} else if replace && !c.current(r) {
			s.outdated = append(s.outdated, r)
		} else {
			s.free = append(s.free, r)
		}
	}
}

// retireIfLingering retires a busy runner that should have exited. That cannot end a job: reap checks
// for one first, and if it finds one the wait starts again.
func (c *count) retireIfLingering(r *record.Runner, job *v1alpha1.WorkflowJob) {
	since := latest(r.RequestedAt, r.BusyAt, r.VetoedAt)
	switch {
	case job == nil:
		if c.due(since.Add(unknownJobLimit)) {
			c.retire(r, record.Lingering, "the runner was busy for 10 minutes with no job known to run on it")
		}
	case job.Status.DoneAt != nil:
		if c.due(latest(since, job.Status.DoneAt.Time).Add(afterJobLimit)) {
			c.retire(r, record.Lingering, "the runner's container ran on for 2 minutes after its job")
		}
	}
}

func (c *count) missedDeadline(r *record.Runner) (record.Reason, string) {
	switch {
	case r.Phase == v1alpha1.RunnerRequested:
		return "", ""
	case c.inOtherSet(r):
		return record.Replaced, "the pool has moved to another scale set"
	case !r.UnlistedAt.IsZero():
		return record.Dropped, "GitHub removed the runner's registration"
	case r.Phase == v1alpha1.RunnerStarting:
		return c.missedStart(r)
	case !r.OfflineSince.IsZero():
		return c.missedOnline(r)
	}
	return "", ""
}

func (c *count) missedStart(r *record.Runner) (record.Reason, string) {
	since := r.ScheduledAt
	if since.IsZero() && r.Waiting.BlocksContainer() {
		since = r.WaitingSince
	}
	timeout := durationOr(c.Pool.Spec.StartupTimeout, defaultStartupTimeout)
	switch {
	case since.IsZero() || r.Waiting == record.Unschedulable || !c.due(latest(since, r.RegisteredAt).Add(timeout)):
		return "", ""
	case r.Waiting.BlocksContainer():
		return r.Waiting, r.Message
	}
	return record.StartTimeout, "the runner's container did not start within " + timeout.String()
}

func (c *count) missedOnline(r *record.Runner) (record.Reason, string) {
	switch {
	case !c.due(r.OfflineSince.Add(offlineLimit)):
		return "", ""
	case r.OnlineAt.IsZero():
		return record.NeverOnline, "the runner's container ran, but GitHub did not see it online for 3 minutes"
	}
	return record.WentOffline, "GitHub saw the runner offline for 3 minutes"
}
