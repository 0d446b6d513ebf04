package explain

import (
	"cmp"
	"fmt"
	"slices"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/demand"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/github/webhook"
)

// scaleSetRecords gives the records that scale sets have of a run's jobs, the newest first.
func (f *Facts) scaleSetRecords(host string, run int64) []*v1alpha1.WorkflowJob {
	records := slices.DeleteFunc(slices.Clone(f.Jobs), func(job *v1alpha1.WorkflowJob) bool {
		return job.Spec.ScaleSetJob == "" || demand.IsOverlooked(job) || job.Spec.Host != host || job.Spec.RunID != run
	})
	slices.SortFunc(records, func(a, b *v1alpha1.WorkflowJob) int { return record.OldestFirst(b, a) })
	return records
}

// matchScaleSetRecord gives a job's place in records, or -1. A scale set's messages lack the job's id, so the
// runner's name decides or, before there is one, the job's name. An open job never gets a closed record: that is
// of an earlier attempt, or of an assignment that GitHub has taken back.
func matchScaleSetRecord(records []*v1alpha1.WorkflowJob, job *webhook.Job) int {
	started := job.Status != webhook.Queued && job.RunnerName != ""
	if i := slices.IndexFunc(records, func(r *v1alpha1.WorkflowJob) bool { return started && r.Status.Runner == job.RunnerName }); i >= 0 {
		return i
	}
	return slices.IndexFunc(records, func(r *v1alpha1.WorkflowJob) bool {
		possible := r.Phase() != v1alpha1.JobDone || job.Status == webhook.Completed
		return possible && r.Spec.Name == job.Name && (r.Status.Runner == "" || job.Status == webhook.Queued)
	})
}

// addScaleSetJobs covers a job's URL when GitHub's API did not answer: any job of its run may be the one.
func (g *gatherer) addScaleSetJobs(query Query) bool {
	for _, job := range g.scaleSetRecords(query.Host, query.InRun) {
		g.Subjects, g.WholeRun = append(g.Subjects, Subject{Spec: job.Spec, Record: job}), true
	}
	return g.WholeRun
}

// assigned tells whether GitHub gave the job to a scale set, which then serves it whatever the pool's spec says.
func assigned(job *v1alpha1.WorkflowJobSpec) bool { return job.ScaleSetJob != "" }

// unassigned explains a queued job that a scale set fits, and that has no record from it.
func (q *joinedJob) unassigned(pool *placement.Pool) Diagnosis {
	set, status := q.ScaleSet(pool.RunnerPool), pool.Status
	in := *q
	in.pool = pool
	if v := in.closed(); v != nil {
		return *v
	}
	if problem := q.Polling(pool.RunnerPool).Problem; problem != nil {
		return Diagnosis{Cause: NoListener, Message: fmt.Sprintf("Pool %s fits the job. %s", pool.Name, text.Sentence(problem.Cause)), Fix: problem.Fix, Command: doctorCommand}
	}
	if problem := status.Problem; problem != nil && (set.ID == 0 || set.Capacity == 0 || status.ScaleSet.Problem != nil) {
		return Diagnosis{
			Cause: PoolNotReady, Fix: cmp.Or(problem.Fix, "Ask again in a minute."),
			Message: fmt.Sprintf("Pool %s fits the job, but its scale set takes none (%s): %s", pool.Name, problem.Reason, text.Sentence(problem.Cause)),
		}
	}
	recorded := 0
	for _, job := range q.index.QueuedJobs(record.PoolRef(pool.RunnerPool)) {
		if assigned(&job.Spec) && !demand.IsOverlooked(job) {
			recorded++
		}
	}
	switch {
	case int(status.Queued) > recorded:
		// The statistics count a job whose entry was lost, or whose record is still to be written.
		in.queue = newQueue(q.index, record.PoolRef(pool.RunnerPool), q.Now)
		in.runner = in.queue.runnerFor(nil)
		v := in.inPool()
		v.Notes = append(v.Notes, "The job has no record, but its scale set's statistics count "+count(int(status.Queued)-recorded, "such job")+".")
		return v
	case status.Queued+status.Busy >= set.Capacity && status.WaitsFor != "":
		in.queue = newQueue(q.index, record.PoolRef(pool.RunnerPool), q.Now)
		return *in.awaitsShare()
	case status.Queued+status.Busy >= set.Capacity && int(set.Capacity) < scaling.Limits(pool.RunnerPool, q.Now).MaxRunners:
		return Diagnosis{
			Cause: AtMaximum, Fix: "Wait for running jobs to end. This shows what holds the pool back:", Command: poolCommand("status", pool),
			Message: fmt.Sprintf("Pool %s could run only %s now, for lack of quota, nodes or working runners, so GitHub keeps this one in its own queue.",
				pool.Name, count(int(set.Capacity), "job")),
		}
	case status.Queued+status.Busy >= set.Capacity:
		return Diagnosis{
			Cause: AtMaximum, Fix: "Wait for running jobs to end, or raise spec.maxRunners:", Command: editCommand(pool),
			Message: fmt.Sprintf("Pool %s has the %s that its scale set takes at most, so GitHub keeps this one in its own queue.", pool.Name, count(int(set.Capacity), "job")),
		}
	case q.Now.Sub(q.queuedAt()) < handOver:
		return Diagnosis{Cause: Starting, Message: fmt.Sprintf("GitHub has just queued the job, and is about to assign it to the scale set %s.", set.Name)}
	}
	return Diagnosis{
		Cause: HeldByGitHub, Fix: heldFix,
		Message: fmt.Sprintf("GitHub has not assigned the job to the scale set %s in %s, although that has its labels and has room.", set.Name, q.age(q.queuedAt())),
		Notes:   []string{"Another scale set with the job's labels, such as one of ARC's, may have been given it."},
	}
}
