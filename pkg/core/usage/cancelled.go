package usage

import (
	"cmp"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

// maxAnnounced keeps a Journal within one ConfigMap. Jobs beyond it wait until earlier records are deleted.
const maxAnnounced = 10_000

// Unannounced gives the next jobs that were cancelled in a pool's queue, and have had no event. They used
// nothing, so they are in no Day.
func (j *Journal) Unannounced(records record.Snapshot, now time.Time) (due []*v1alpha1.WorkflowJob) {
	type named struct {
		run  int64
		name string
	}
	sets, lastAssigned := map[string]bool{}, map[named]time.Time{}
	for _, pool := range records.Pools {
		sets[record.PoolRef(pool).String()] = pool.ScaleSetName() != ""
	}
	for _, job := range records.Jobs {
		if key := (named{job.Spec.RunID, job.Spec.Name}); job.Spec.ScaleSetJob != "" {
			lastAssigned[key] = latest(lastAssigned[key], record.QueuedAt(job))
		}
	}
	room := maxAnnounced
	for _, job := range records.Jobs {
		switch status := job.Status; {
		case status.DoneAt == nil || status.Conclusion != "cancelled" || status.Runner != "" || status.Pool == "":
		case holds(j.Announced, job):
			room--
		case job.Spec.ScaleSetJob == "":
			// A webhook's job that a scale set counts has a second record, from the set's own message.
			if !sets[status.Pool] {
				due = append(due, job)
			}
		// GitHub also cancels an assignment that has waited long, and then makes another.
		case now.Sub(status.DoneAt.Time) >= newsTime && !lastAssigned[named{job.Spec.RunID, job.Spec.Name}].After(record.QueuedAt(job)):
			due = append(due, job)
		}
	}
	return due[:min(len(due), maxBatch, max(room, 0))]
}

// Announce notes jobs whose events have been sent, and forgets those that are not among the existing ones.
func (j *Journal) Announce(sent, existing []*v1alpha1.WorkflowJob) {
	var ids []uint64
	for _, job := range existing {
		if holds(j.Announced, job) {
			ids = append(ids, idOf(job))
		}
	}
	for _, job := range sent {
		ids = append(ids, idOf(job))
	}
	slices.Sort(ids)
	j.Announced = ids
}

// Cancelled describes a job that ended in the queue.
func Cancelled(job *v1alpha1.WorkflowJob) *events.FinishedJob {
	queued, _, ended := record.Times(job)
	finished := &events.FinishedJob{Pool: record.ParseRef(job.Status.Pool), EndedAt: ended.UTC()}
	if describe(finished, job); !queued.IsZero() {
		finished.WaitSeconds = new(round(ended.Sub(queued).Seconds()))
	}
	return finished
}

// describe adds what GitHub has said about a job.
func describe(finished *events.FinishedJob, job *v1alpha1.WorkflowJob) {
	spec := job.Spec
	finished.Host, finished.ID, finished.RunID, finished.Name, finished.URL = spec.Host, spec.ID, spec.RunID, spec.Name, spec.URL
	finished.Repository, finished.Workflow, finished.Labels = cmp.Or(spec.Repository, Unknown), cmp.Or(spec.Workflow, Unknown), spec.Labels
	finished.Conclusion = job.Status.Conclusion
}
