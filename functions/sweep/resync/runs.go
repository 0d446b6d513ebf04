package resync

import (
	"cmp"
	"context"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/webhook"
)

// runKey is a repository's name in lower case, and a run's id.
type runKey struct {
	repository string
	id         int64
}

// runRead is a workflow run whose jobs are to be read. It copies what it needs of the shared state.
type runRead struct {
	repository rest.Repository
	id         int64
	purpose    purpose
	// status is empty if the run is not listed.
	status, conclusion string
	// readable is true if GitHub has listed the repository's runs in this sweep.
	readable bool
	// due are the records that GitHub should be asked about.
	due []*v1alpha1.WorkflowJob
	// young is true while the run's jobs may have yet to appear.
	young bool
	state *openRun
}

// readRuns reads the jobs of open runs, each once in a sweep, those that have waited longest first.
func (s *scopeSync) readRuns(ctx context.Context, onlyLate bool) {
	var registered map[string]bool
	if s.listedBy(time.Time{}) && s.complete {
		registered = s.names
	}
	byPurpose := map[purpose][]runRead{}
	s.locked(func() {
		var reads []runRead
		for key, r := range s.progress.Tracked {
			for id := range r.ended {
				if len(s.records[runKey{key, id}]) > 0 {
					r.run(id, s.stamp())
				}
			}
			for id, run := range r.Runs {
				if read := s.planRead(key, r, id, registered); !run.tried && (run.Late || !onlyLate) && (read.status != "" || len(read.due) > 0) {
					run.tried, reads = true, append(reads, read)
				}
			}
		}
		reads = shuffled(reads)
		slices.SortStableFunc(reads, func(a, b runRead) int { return a.state.rank().Compare(b.state.rank()) })
		for _, read := range reads {
			byPurpose[read.purpose] = append(byPurpose[read.purpose], read)
		}
	})
	each([]purpose{readingJobs, checkingRecords, readingOtherRuns}, 3, func(p purpose) {
		each(byPurpose[p], s.atOnce(p), func(read runRead) {
			_, news, err := s.readRun(ctx, read)
			s.locked(func() {
				// A run with news stays unread until a record shows that the news has arrived.
				if read.state.Late = err != nil && ctx.Err() != nil; answered(err) && (!news || len(read.due) > 0) {
					read.state.ReadAt = s.stamp()
				}
			})
		})
	})
}

func (s *scopeSync) planRead(key string, r *tracked, id int64, registered map[string]bool) runRead {
	run, records := r.Runs[id], s.records[runKey{key, id}]
	read := runRead{
		repository: rest.Repository{Name: r.Name, Private: r.Private}, id: id, purpose: readingOtherRuns,
		status: run.Status, readable: r.readable, young: s.now.Sub(run.SeenAt.time()) < quietPeriod, state: run,
	}
	conclusion, ended := r.ended[id]
	if ended {
		read.status, read.conclusion = webhook.Completed, conclusion
	}
	for _, job := range records {
		if ended || s.due(job, registered) {
			read.due = append(read.due, job)
		}
	}
	if len(read.due) > 0 {
		read.purpose = checkingRecords
	} else if run.Status == webhook.Queued && run.ReadAt == 0 && len(records) == 0 {
		read.purpose = readingJobs
	}
	return read
}

// readRun compares a run's jobs with their records. It gives the ids that GitHub listed, and whether that
// left anything to follow up.
func (s *scopeSync) readRun(ctx context.Context, read runRead) (listed map[int64]bool, news bool, err error) {
	var jobs []webhook.Job
	if read.id > 0 {
		jobs, err = s.as(read.purpose).RunJobs(ctx, read.repository.Name, read.id)
	}
	if !github.NotFound(err) {
		s.fail(ctx, "listing the jobs of a run of "+read.repository.Name, err)
	}
	listed = map[int64]bool{}
	for _, job := range jobs {
		listed[job.ID] = true
	}
	for _, job := range read.due {
		if !listed[job.Spec.ID] && (err == nil || github.NotFound(err)) {
			jobs = append(jobs, s.readJob(ctx, read, job)...)
		}
	}
	if read.status == "" && len(read.due) > 0 && slices.ContainsFunc(jobs, unstarted) {
		run, err := s.as(read.purpose).Run(ctx, read.repository.Name, read.id)
		if s.fail(ctx, "reading a run of "+read.repository.Name, err); run != nil {
			read.status, read.conclusion = run.Status, run.Conclusion
		}
	}
	// Beside a running job, a queued one is probably held back by max-parallel.
	stalled := !slices.ContainsFunc(jobs, func(job webhook.Job) bool { return job.Status == webhook.InProgress })
	for _, job := range jobs {
		if job.RunID = read.id; read.status == webhook.Completed && unstarted(job) {
			// GitHub can leave a job queued in a run that has ended, and gives it to no runner. A new job is
			// spared, since it may belong to a re-run that the run's status does not show yet.
			if open := s.jobs[record.JobName(s.session.Scope.Host, job.ID)]; open == nil || !s.settled(open) {
				continue
			}
			job.Status, job.Conclusion, job.RunnerName = webhook.Completed, cmp.Or(read.conclusion, "cancelled"), ""
		}
		truth := job.JobUpdate(job.Status, s.session.Scope.Host, read.repository.Name, read.repository.Private)
		truth.Job.Enterprise = s.session.Scope.Enterprise
		v := s.compareJob(job.Status, truth)
		news = news || v.news != nil
		if s.conclude(v); stalled && job.Status == webhook.Queued {
			s.noteOverlooked(truth)
		}
	}
	return listed, news || len(jobs) == 0 && read.young, err
}

func unstarted(job webhook.Job) bool {
	return job.Status != webhook.InProgress && job.Status != webhook.Completed
}

// readJob is for a job that its run does not list: one of an earlier attempt, or one that never was.
func (s *scopeSync) readJob(ctx context.Context, read runRead, job *v1alpha1.WorkflowJob) []webhook.Job {
	found, err := s.as(readingJobs).Job(ctx, read.repository.Name, job.Spec.ID)
	switch {
	case err != nil:
		s.fail(ctx, "reading job "+job.Name, err)
	case found != nil:
		return []webhook.Job{*found}
	case read.readable && s.settled(job):
		s.conclude(correction{name: record.JobName(job.Spec.Host, job.Spec.ID), retract: job})
	}
	return nil
}
