package demand

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
)

// A job is overlooked if GitHub keeps it queued, and leaves it out of both a set's entries and its statistics. Any
// new runner of the set takes it. sweep finds it through the REST API, and sends an entry of its own for it.
const overlookedPrefix = "overlooked/"

// Quiet tells whether a scale set has no runner that would take a job, and no news that may bring one.
func Quiet(pool *v1alpha1.RunnerPool, now time.Time) bool {
	s := &pool.Status
	return s.Queued+s.Starting+s.Idle == 0 && (s.Demand == nil || now.Sub(s.Demand.Latest.At.Time) > Grace)
}

// Room is how many more jobs GitHub should be willing to assign to a pool's set.
func Room(pool *v1alpha1.RunnerPool) int {
	s := &pool.Status
	if pool.ScaleSetID() == 0 {
		return 0
	}
	running := s.Busy
	if s.Demand != nil && s.Demand.ID == pool.ScaleSetID() {
		running = max(running, s.Demand.Latest.RunningJobs)
	}
	return int(max(s.Capacity-running, 0))
}

// Overlooked gives the entry that stands for a job as the REST API has it.
func Overlooked(job v1alpha1.WorkflowJobSpec) events.Entry {
	owner, repository, _ := strings.Cut(job.Repository, "/")
	return events.Entry{
		Type: events.EntryAssigned, RunID: job.RunID, JobID: fmt.Sprint(overlookedPrefix, job.ID),
		Owner: owner, Repository: repository, Name: job.Name, Labels: job.Labels,
	}
}

// IsOverlooked tells whether a record is sweep's stand-in for a job, and not GitHub's assignment of it.
func IsOverlooked(job *v1alpha1.WorkflowJob) bool {
	return strings.HasPrefix(job.Spec.ScaleSetJob, overlookedPrefix)
}

// countOverlooked takes their records out of the input, and gives how many still need a runner. No entry will name
// them, so any job that starts counts as one of them. They are closed together, so that no start counts twice.
func (c *count) countOverlooked(idleSince time.Time) int {
	if !slices.ContainsFunc(c.Input.Queued, IsOverlooked) {
		return 0
	}
	jobs := slices.DeleteFunc(slices.Clone(c.Input.Queued), func(job *v1alpha1.WorkflowJob) bool { return !IsOverlooked(job) })
	c.Input.Queued = slices.DeleteFunc(slices.Clone(c.Input.Queued), IsOverlooked)
	since := heardAt(slices.MinFunc(jobs, func(a, b *v1alpha1.WorkflowJob) int { return heardAt(a).Compare(heardAt(b)) }))
	left := len(jobs)
	for _, r := range c.Runners {
		if r.TookAt.After(since) {
			left--
		}
	}
	if left > 0 && (idleSince.IsZero() || !c.due(later(idleSince, since).Add(phantomAfter))) {
		return left
	}
	c.Gone = append(c.Gone, jobs...)
	return 0
}
