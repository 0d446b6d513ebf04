package explain

import (
	"cmp"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github/webhook"
)

// A job's states, beside those of package webhook.
const (
	stateWaiting = "waiting"
	stateUnknown = "unknown"
)

// joinedJob is one job, joined with its pool and its runner.
type joinedJob struct {
	*Facts
	Subject
	index *plan.Index
	state string
	// pool is nil if the job has none, or it cannot be seen.
	pool *placement.Pool
	// runner took the job, or is the next in line for it.
	runner *record.Runner
	// queue is set for a queued job that has a pool.
	queue *queue
}

// queue is a pool's queue beside its runners that have no job.
type queue struct {
	plan.Plan
	// jobs are oldest first, and free the most ready first.
	jobs []*v1alpha1.WorkflowJob
	free []*record.Runner
	held map[*v1alpha1.WorkflowJob]bool
}

// Explain gives a report for each of the facts' subjects.
func Explain(facts *Facts) []Report {
	var reports []Report
	for _, q := range facts.joinJobs() {
		if q.EmptyRun != nil {
			reports = append(reports, Report{Job: q.Spec, State: q.state, Timeline: []Stage{}, Diagnosis: diagnoseEmptyRun(q.EmptyRun)})
			continue
		}
		report := Report{Job: q.Spec, State: q.state, Runner: q.runnerName(), Timeline: q.timeline(), Diagnosis: q.diagnose()}
		if pool := cmp.Or(q.pool, q.nearestIfQueued()); pool != nil {
			report.Pool = pool.Key()
		}
		if q.pool != nil && q.state == webhook.Queued {
			report.LastCrash = facts.LastCrash(q.pool.RunnerPool)
		}
		if q.runner != nil {
			report.Runner = q.runner.Name
		}
		if facts.GitHubFault != nil && report.Cause != Unknown {
			report.Notes = append(report.Notes, "This is the cluster's view alone. GitHub could not be asked: "+text.Sentence(facts.GitHubFault.Error()))
		}
		if facts.WholeRun {
			report.Notes = append(report.Notes, "A scale set's messages lack the job's id, so this is one of the run's jobs. With Actions: read, the credential could tell which.")
		}
		reports = append(reports, report)
	}
	return reports
}

func (f *Facts) joinJobs() []*joinedJob {
	index := plan.NewIndex(f.Snapshot)
	queues := map[events.Ref]*queue{}
	joined := make([]*joinedJob, len(f.Subjects))
	for i, subject := range f.Subjects {
		q := &joinedJob{Facts: f, Subject: subject, index: index}
		joined[i] = q
		if q.EmptyRun != nil {
			q.state = cmp.Or(q.EmptyRun.Status, stateUnknown)
			continue
		}
		q.runner = q.takenBy()
		q.state = q.currentState()
		switch {
		case q.runner != nil:
			q.pool = index.Pool(q.runner.PoolRef())
		case q.Record != nil:
			q.pool = index.Pool(record.ParseRef(q.Record.Status.Pool))
		case q.state == webhook.Queued && f.JobsHidden:
			if q.pool = q.bestFitting(); q.pool != nil && !q.pool.TakesWebhooks() {
				q.pool = nil
			}
		}
		if q.pool != nil && q.state == webhook.Queued {
			ref := record.PoolRef(q.pool.RunnerPool)
			if queues[ref] == nil {
				queues[ref] = newQueue(index, ref, f.Now)
			}
			q.queue = queues[ref]
			q.runner = q.queue.runnerFor(q.Record)
		}
	}
	return joined
}

// takenBy is the runner that took the job, by any account.
func (q *joinedJob) takenBy() *record.Runner {
	job, name := record.JobName(q.Spec.Host, q.Spec.ID), q.runnerName()
	if q.Record != nil {
		job = q.Record.Name
	}
	if name == "" && q.GitHub != nil {
		return nil
	}
	for _, runner := range q.Runners {
		if runner.Name == name || name == "" && runner.Job == job {
			return runner
		}
	}
	return nil
}

// runnerName ignores the name on a queued job, which it may never run on.
func (q *joinedJob) runnerName() string {
	name := ""
	if q.GitHub != nil && (q.GitHub.Status == webhook.InProgress || q.GitHub.Status == webhook.Completed) {
		name = q.GitHub.RunnerName
	}
	if q.Record != nil {
		name = cmp.Or(name, q.Record.Status.Runner)
	}
	return name
}

// currentState believes whoever has seen the job further on, since both webhooks and the API may lag.
func (q *joinedJob) currentState() string {
	var said string
	var phase v1alpha1.JobPhase
	if q.GitHub != nil {
		said = q.GitHub.Status
	}
	if q.Record != nil {
		phase = q.Record.Phase()
	}
	switch {
	case said == webhook.Completed || phase == v1alpha1.JobDone || said == "" && q.runner != nil && q.runner.Ending():
		return webhook.Completed
	case said == webhook.InProgress || phase == v1alpha1.JobStarted || q.runner != nil:
		return webhook.InProgress
	case said == "" && phase == v1alpha1.JobQueued:
		return webhook.Queued
	}
	return cmp.Or(said, stateUnknown)
}

func (q *joinedJob) queuedAt() time.Time {
	switch {
	case q.GitHub != nil && !q.GitHub.CreatedAt.IsZero():
		return q.GitHub.CreatedAt.Time
	case q.Record != nil:
		queued, _, _ := record.Times(q.Record)
		return queued
	}
	return time.Time{}
}

func newQueue(index *plan.Index, ref events.Ref, now time.Time) *queue {
	l := &queue{Plan: plan.For(index, ref, now), jobs: slices.Clone(index.QueuedJobs(ref)), held: map[*v1alpha1.WorkflowJob]bool{}}
	for _, job := range l.Held {
		l.held[job] = true
	}
	l.jobs = slices.DeleteFunc(l.jobs, func(job *v1alpha1.WorkflowJob) bool {
		return l.held[job] || !assigned(&job.Spec) && l.Pool.Fit(&job.Spec) != placement.Fits
	})
	slices.SortFunc(l.jobs, record.OldestFirst)
	l.free = slices.DeleteFunc(slices.Clone(index.Runners(ref)), func(r *record.Runner) bool {
		return r.Ending() || r.Phase == v1alpha1.RunnerBusy || r.Job != ""
	})
	slices.SortFunc(l.free, func(a, b *record.Runner) int { return record.LeastReadyFirst(b, a) })
	return l
}

// ahead counts the older jobs in the queue.
func (l *queue) ahead(job *v1alpha1.WorkflowJob) int { return max(slices.Index(l.jobs, job), 0) }

// runnerFor pairs jobs and runners in order. That is a guess: GitHub gives a job to any runner.
func (l *queue) runnerFor(job *v1alpha1.WorkflowJob) *record.Runner {
	if i := l.ahead(job); i < len(l.free) {
		return l.free[i]
	}
	return nil
}
