package scaling

import (
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/internal/placement"
	"startline.dev/startline/pkg/internal/record"
)

// holdAfter is how long an online runner must leave a job untaken for it to count as held back by GitHub.
const holdAfter = 2 * time.Minute

// demand is what the jobs' records add up to.
type demand struct {
	// waiting are the queued jobs that the pool can serve. Those that GitHub holds back move to held.
	waiting, held []*v1alpha1.WorkflowJob
	// misfits were given to this pool before it stopped fitting them.
	misfits []*v1alpha1.WorkflowJob
	// oldest is when the first of waiting and held was queued.
	oldest time.Time
}

func (c *count) countJobs() {
	pool := placement.Prepare(c.Pool)
	key := pool.Key()
	d := &c.jobs
	for i, job := range c.Jobs {
		if job.Status.Pool != key || job.Status.Runner != "" || job.Phase() != v1alpha1.JobQueued {
			continue
		}
		queuedAt := record.QueuedAt(job)
		if claimedAt, claimed := c.runners.claims[job.Name]; claimed && !claimedAt.Before(queuedAt) {
			continue
		}
		if pool.Fit(&job.Spec) != placement.Fits {
			d.misfits = append(d.misfits, job)
			continue
		}
		if d.waiting == nil {
			d.waiting = make([]*v1alpha1.WorkflowJob, 0, len(c.Jobs)-i)
		}
		d.waiting = append(d.waiting, job)
		d.oldest = earliest(d.oldest, queuedAt)
	}
	c.Status.Queued = int32(len(d.waiting))
	if len(d.waiting) > 0 {
		c.wakeAt(c.runners.unexplainedUntil)
	}
}

// findHeldJobs sets apart the jobs that GitHub announced but will not hand out yet, as with max-parallel.
// The mark is stored, because the runner that proved it is soon retired or busy.
func (c *count) findHeldJobs() {
	d, state := &c.jobs, &c.Status.Scaling
	if since := c.idleOnlineSince(); !since.IsZero() {
		for _, job := range d.waiting {
			if at := record.QueuedAt(job); !covers(state.HeldUpTo, at) && c.due(latest(since, at).Add(holdAfter)) {
				state.HeldUpTo = stamp(at)
			}
		}
	}
	if state.HeldUpTo == nil {
		return
	}
	waiting := d.waiting[:0]
	for _, job := range d.waiting {
		if covers(state.HeldUpTo, record.QueuedAt(job)) {
			d.held = append(d.held, job)
		} else {
			waiting = append(waiting, job)
		}
	}
	d.waiting = waiting
	if len(d.held) == 0 {
		state.HeldUpTo = nil
	}
}

// idleOnlineSince is when the oldest runner that GitHub could give a job began to run, or zero.
func (c *count) idleOnlineSince() time.Time {
	var since time.Time
	for _, r := range c.runners.free {
		if listening(r) {
			since = earliest(since, earliest(r.RunningAt, r.OnlineAt))
		}
	}
	return since
}

func listening(r *record.Runner) bool {
	return r.Phase == v1alpha1.RunnerIdle && !r.OnlineAt.IsZero() && r.OfflineSince.IsZero()
}

// queued is the demand from the named repositories, or from all: held jobs count as one, and each
// unexplained runner has probably taken one.
func (c *count) queued(repositories []string) int {
	n := listed(c.jobs.waiting, repositories) + min(listed(c.jobs.held, repositories), 1)
	return max(n-c.runners.unexplained, 0)
}

func listed(jobs []*v1alpha1.WorkflowJob, repositories []string) int {
	if len(repositories) == 0 {
		return len(jobs)
	}
	n := 0
	for _, job := range jobs {
		if placement.Listed(repositories, job.Spec.Repository) {
			n++
		}
	}
	return n
}

// doubted is how much of the demand only the unexplained runners offset.
func (c *count) doubted() int {
	return min(c.runners.unexplained, len(c.jobs.waiting)+min(len(c.jobs.held), 1))
}
