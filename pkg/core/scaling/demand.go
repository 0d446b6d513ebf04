package scaling

import (
	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
)

// jobQueue is what the jobs' records add up to.
type jobQueue struct {
	// waiting are the queued jobs that the pool can serve. Those that GitHub holds back move to Held.
	waiting []*v1alpha1.WorkflowJob
	// misfits were given to this pool before it stopped fitting them.
	misfits []*v1alpha1.WorkflowJob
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
		if job.Spec.ScaleSetJob == "" && pool.Fit(&job.Spec) != placement.Fits {
			d.misfits = append(d.misfits, job)
			continue
		}
		if d.waiting == nil {
			d.waiting = make([]*v1alpha1.WorkflowJob, 0, len(c.Jobs)-i)
		}
		d.waiting = append(d.waiting, job)
	}
	c.Status.Queued = int32(len(d.waiting))
	if len(d.waiting) > 0 {
		c.wakeAt(c.runners.unexplainedUntil)
	}
}

// queued is the demand from the named repositories, or from all: held jobs count as one, and each
// unexplained runner has probably taken one.
func (c *count) queued(repositories []string) int {
	if c.set != nil {
		return c.set.Queued
	}
	n := listed(c.jobs.waiting, repositories) + min(listed(c.Held, repositories), 1)
	return max(n-c.runners.unexplained, 0)
}

func listed(jobs []*v1alpha1.WorkflowJob, repositories []string) int {
	if len(repositories) == 0 {
		return len(jobs)
	}
	return countIf(jobs, func(job *v1alpha1.WorkflowJob) bool { return placement.Listed(repositories, job.Spec.Repository) })
}

// offsetByExits is how many queued jobs are left out of the demand only because of unexplained runners.
func (c *count) offsetByExits() int {
	if c.set != nil {
		return c.set.Keep - c.set.Queued
	}
	return min(c.runners.unexplained, len(c.jobs.waiting)+min(len(c.Held), 1))
}
