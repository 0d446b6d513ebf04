package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/internal/github"
	"startline.dev/startline/pkg/internal/record"
	"startline.dev/startline/pkg/internal/webhook"
)

// headStart puts a run that probably holds news before others, though not for ever.
const headStart = 5 * time.Minute

// errand is a workflow run whose jobs are worth reading.
type errand struct {
	repository repository
	id         int64
	// status is empty if the run was not listed.
	status string
	visit  *visit
	// known is true if the run has an open record; due are those that GitHub should be asked about.
	known     bool
	due       []*v1alpha1.WorkflowJob
	suspected bool

	rank time.Time
	done bool
}

func (e *errand) path() string { return fmt.Sprintf("%s/%d/jobs", runsPath(e.repository), e.id) }

// readRuns reads the jobs of the visits' open runs, and settles the open records. It marks a visit partial
// if it leaves one of its runs unread.
func (s *site) readRuns(ctx context.Context, visits []*visit, open []*v1alpha1.WorkflowJob, suspects []suspect) {
	errands := s.errands(visits, open, suspects)
	for _, e := range errands {
		e.rank = s.rank(e)
	}
	slices.SortFunc(errands, func(a, b *errand) int { return a.rank.Compare(b.rank) })
	each(errands, callsAtOnce, func(e *errand) { s.readRun(ctx, e) })
	for _, e := range errands {
		if !e.done && e.visit != nil {
			e.visit.partial = true
		}
	}
}

func (s *site) errands(visits []*visit, open []*v1alpha1.WorkflowJob, suspects []suspect) []*errand {
	visited, byPath := map[string]*visit{}, map[string]*errand{}
	for _, v := range visits {
		visited[v.key()] = v
	}
	errandFor := func(r repository, id int64) *errand {
		e := &errand{repository: r, id: id, visit: visited[r.key()]}
		byPath[e.path()] = cmp.Or(byPath[e.path()], e)
		return byPath[e.path()]
	}
	for _, v := range visits {
		for _, listed := range v.runs {
			r := v.repository
			// A renamed repository answers under its old name too.
			if github.ValidRepository(listed.Repository.Name) {
				r.Name, r.Private = listed.Repository.Name, cmp.Or(listed.Repository.Private, r.Private)
			}
			e := errandFor(r, listed.ID)
			e.status, e.visit = listed.Status, v
		}
	}
	registered := s.registeredNames()
	for _, job := range open {
		e := errandFor(repository{Name: job.Spec.Repository, Private: new(!job.Spec.Public)}, job.Spec.RunID)
		if e.known = true; e.status == webhook.Completed || s.due(job, registered) {
			e.due = append(e.due, job)
		}
	}
	for _, suspect := range suspects {
		if suspect.Run != 0 {
			errandFor(repository{Name: suspect.Name}, suspect.Run).suspected = true
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(byPath)), func(e *errand) bool {
		return len(e.due) == 0 && (e.status == "" || e.status == webhook.Completed)
	})
}

// registeredNames is nil unless the listing of runners was complete.
func (s *site) registeredNames() map[string]bool {
	if !s.complete {
		return nil
	}
	names := map[string]bool{}
	for _, registration := range s.registered {
		names[registration.Name] = true
	}
	return names
}

// rank orders runs by when they were last read, so that thousands take turns. Chance stands in for
// what a cold process has forgotten.
func (s *site) rank(e *errand) time.Time {
	last := s.session.LastRead(github.PagePath(e.path(), 1))
	likely := len(e.due) > 0 && e.status != webhook.Queued || !e.known && last.IsZero()
	if last.IsZero() {
		last = s.now.Add(-rand.N(2 * headStart))
	}
	switch {
	case e.suspected:
		return time.Time{}
	case likely:
		return last.Add(-headStart)
	}
	return last
}

func (s *site) readRun(ctx context.Context, e *errand) {
	type jobList struct {
		Jobs []webhook.Job `json:"jobs"`
	}
	var jobs []webhook.Job
	var err error
	if e.id > 0 {
		jobs, err = github.List(ctx, s.as(readingJobs), e.path(), func(l jobList) []webhook.Job { return l.Jobs })
	}
	listed := map[int64]bool{}
	for _, job := range jobs {
		listed[job.ID], job.RunID = true, e.id
		s.conclude(s.judge(s.payload(e.repository, job)))
	}
	e.done = err == nil || github.NotFound(err)
	if !e.done {
		s.fail(ctx, "listing the jobs of a run of "+e.repository.Name, err)
	}
	for _, job := range e.due {
		switch {
		case listed[job.Spec.ID]:
		case e.done:
			s.readJob(ctx, e, job)
		case errors.Is(err, errNoBudget) && e.status == webhook.Completed && s.settled(job):
			// The run's end is the job's too; only its runner and conclusion stay unknown.
			s.conclude(s.judge(s.payload(e.repository, webhook.Job{ID: job.Spec.ID, RunID: e.id, Status: webhook.Completed, Labels: job.Spec.Labels})))
		}
	}
}

// readJob is for a job that its run does not list: one of an earlier attempt, or one that never was.
func (s *site) readJob(ctx context.Context, e *errand, job *v1alpha1.WorkflowJob) {
	found, err := s.as(readingJobs).Job(ctx, e.repository.Name, job.Spec.ID)
	switch {
	case err != nil:
		s.fail(ctx, "reading job "+job.Name, err)
	case found != nil:
		s.conclude(s.judge(s.payload(e.repository, *found)))
	case e.visit != nil && e.visit.readable && s.settled(job):
		s.conclude(verdict{name: record.JobName(job.Spec.Host, job.Spec.ID), retract: job})
	}
}

// payload words a job as its webhook would have.
func (s *site) payload(r repository, job webhook.Job) webhook.Payload {
	scope := s.session.Scope
	payload := webhook.Payload{
		Action: job.Status, Job: job, Enterprise: webhook.Enterprise{Slug: scope.Enterprise},
		Repository: webhook.Repository{FullName: r.Name, HTMLURL: scope.Web() + "/" + r.Name, URL: scope.API() + "repos/" + r.Name, Private: r.Private},
	}
	if scope.Repository == "" {
		payload.Organization.Login, _, _ = strings.Cut(r.Name, "/")
	}
	return payload
}
