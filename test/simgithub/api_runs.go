package simgithub

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const maxSearchResults = 1000

type runJSON struct {
	ID         int64          `json:"id"`
	Name       string         `json:"name"`
	Number     int            `json:"run_number"`
	Attempt    int            `json:"run_attempt"`
	Event      string         `json:"event"`
	HeadBranch string         `json:"head_branch"`
	HeadSHA    string         `json:"head_sha"`
	Status     JobState       `json:"status"`
	Conclusion *string        `json:"conclusion"`
	URL        string         `json:"url"`
	HTMLURL    string         `json:"html_url"`
	JobsURL    string         `json:"jobs_url"`
	CreatedAt  timestamp      `json:"created_at"`
	UpdatedAt  timestamp      `json:"updated_at"`
	Repository repositoryJSON `json:"repository"`
}

// shown reports whether the REST API knows yet of something that happened at a time.
func (s *Server) shown(at time.Time) bool {
	return !at.IsZero() && s.now.Sub(at) >= s.faults.JobStateLag
}

func (s *Server) shownJobs(r *run) []*job {
	return filtered(r.attemptJobs(), func(j *job) bool { return s.shown(j.QueuedAt) })
}

func (s *Server) shownState(j *job) JobState {
	switch {
	case s.shown(j.CompletedAt):
		return JobCompleted
	case s.shown(j.StartedAt):
		return JobInProgress
	case j.spec.Waiting && !s.shown(j.approvedAt):
		return JobWaiting
	case j.Held && s.faults.HeldJobsPending:
		return jobPending
	default:
		return JobQueued
	}
}

// runState stays in_progress from the first job's start, though other jobs of the run are still queued.
func (s *Server) runState(r *run) JobState {
	states := mapped(s.shownJobs(r), s.shownState)
	has := func(state JobState) bool { return slices.Contains(states, state) }
	open := has(JobQueued) || has(jobPending) || has(JobInProgress)
	switch {
	case s.shown(r.endedAt):
		return JobCompleted
	case has(JobWaiting) && (!open || s.faults.WaitingRunsHideJobs):
		return JobWaiting
	case has(JobCompleted) && !open:
		return JobCompleted
	case has(JobCompleted) || has(JobInProgress):
		return JobInProgress
	default:
		return JobQueued
	}
}

func (s *Server) describeJob(j *job) jobJSON { return s.site.job(j, s.shownState(j)) }

func (s *Server) describeRun(r *run) runJSON {
	path := fmt.Sprintf("/actions/runs/%d", r.id)
	api := s.site.repositoryAPI(r.repository) + path
	result := runJSON{
		ID: r.id, Name: r.workflow, Number: r.number, Attempt: 1 + r.reruns, Event: "push", HeadBranch: r.branch,
		HeadSHA: commit(r.id), Status: s.runState(r), URL: api, HTMLURL: s.site.page(r.repository) + path,
		JobsURL: api + "/jobs", CreatedAt: timestamp(r.createdAt), UpdatedAt: timestamp(r.createdAt),
		Repository: s.site.repository(r.repository),
	}
	// A run's repository has no times, so a push does not change the ETag of a list of runs.
	result.Repository.CreatedAt, result.Repository.UpdatedAt, result.Repository.PushedAt = timestamp{}, timestamp{}, timestamp{}
	if result.Status == JobCompleted {
		last := slices.MaxFunc(s.shownJobs(r), func(a, b *job) int { return a.CompletedAt.Compare(b.CompletedAt) })
		result.Conclusion, result.UpdatedAt = new(last.Conclusion), timestamp(last.CompletedAt)
		if !r.endedAt.IsZero() {
			result.Conclusion, result.UpdatedAt = new("cancelled"), timestamp(r.endedAt)
		}
	}
	return result
}

func (s *Server) listRuns(c *call) reply {
	status, created := JobState(c.query.Get("status")), c.query.Get("created")
	inRange, err := parseCreated(created)
	if err != nil {
		return failure(http.StatusUnprocessableEntity, "Validation Failed")
	}
	runs := c.scope.runs
	if status != "" && status != JobCompleted && s.faults.JobStateLag == 0 {
		runs = c.scope.activeRuns
	}
	runs = filtered(runs, func(r *run) bool {
		return s.shown(r.createdAt) && inRange(r.createdAt) && (status == "" || s.runState(r) == status)
	})
	slices.SortFunc(runs, func(a, b *run) int { return cmp.Compare(b.id, a.id) })
	total := len(runs)
	if status != "" || created != "" {
		runs = runs[:min(total, maxSearchResults)]
	}
	return ok(struct {
		Total int       `json:"total_count"`
		Runs  []runJSON `json:"workflow_runs"`
	}{total, mapped(page(c, runs), s.describeRun)})
}

// parseCreated reads a filter such as ">=A", "<B" or "A..B", where a bound is a date or a time.
func parseCreated(filter string) (func(time.Time) bool, error) {
	if filter == "" || filter == "*" {
		return func(time.Time) bool { return true }, nil
	}
	if from, to, isRange := strings.Cut(filter, ".."); isRange {
		after, errFrom := parseCreated(strings.Replace(">="+from, ">=*", "*", 1))
		before, errTo := parseCreated(strings.Replace("<="+to, "<=*", "*", 1))
		return func(t time.Time) bool { return after(t) && before(t) }, cmp.Or(errFrom, errTo)
	}
	value := strings.TrimLeft(filter, "<>=")
	operator := cmp.Or(strings.TrimSuffix(filter, value), "=")
	layout, precision := time.RFC3339, time.Second
	if len(value) == len(time.DateOnly) {
		layout, precision = time.DateOnly, 24*time.Hour
	}
	bound, err := time.Parse(layout, value)
	return func(t time.Time) bool {
		return strings.ContainsRune(operator, rune("<=>"[1+t.Truncate(precision).Compare(bound)]))
	}, err
}

func (s *Server) runIn(c *call) *run {
	if r := s.runs[c.id("id")]; r != nil && r.repository == c.scope && s.shown(r.createdAt) {
		return r
	}
	return nil
}

func (s *Server) getRun(c *call) reply {
	if r := s.runIn(c); r != nil {
		return ok(s.describeRun(r))
	}
	return notFound()
}

func (s *Server) listJobs(c *call) reply {
	r := s.runIn(c)
	if r == nil {
		return notFound()
	}
	jobs := s.shownJobs(r)
	if c.query.Get("filter") == "all" {
		jobs = append(filtered(r.jobs, func(j *job) bool { return j.reruns < r.reruns }), jobs...)
	}
	return ok(struct {
		Total int       `json:"total_count"`
		Jobs  []jobJSON `json:"jobs"`
	}{len(jobs), mapped(page(c, jobs), s.describeJob)})
}

func (s *Server) getJob(c *call) reply {
	if j := s.jobs[c.id("id")]; j != nil && j.repository == c.scope && s.shown(j.QueuedAt) {
		return ok(s.describeJob(j))
	}
	return notFound()
}
