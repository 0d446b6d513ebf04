package simgithub

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// JobState is a job's status at GitHub.
type JobState string

// The states of a job.
const (
	JobWaiting    JobState = "waiting"
	JobQueued     JobState = "queued"
	JobInProgress JobState = "in_progress"
	JobCompleted  JobState = "completed"

	jobPending JobState = "pending"
)

const (
	queueTimeout  = 24 * time.Hour
	hostedGroupID = 2
)

// JobSpec describes a job to queue.
type JobSpec struct {
	// Repository is "owner/name", or a bare name in the default organisation. The default is web.
	Repository string
	Labels     []string
	// Group is runs-on.group. No webhook or API reply reveals it.
	Group    string
	Name     string
	Workflow string
	Branch   string
	// Duration is how long the job runs. With 0 it runs until Finish.
	Duration time.Duration
	// Conclusion is how the job ends if it is left alone. The default is success.
	Conclusion string
	// Run names the workflow run: jobs of a repository with the same Run share one. By default a job
	// has a run of its own.
	Run string
	// MaxParallel holds the job back, although it is announced as queued, while this many jobs of
	// its run are under way.
	MaxParallel int
	// Waiting puts the job behind an approval gate: it sends queued and waiting, and after Approve
	// queued again.
	Waiting bool
	// Held announces the job as queued, but gives it to no runner until Approve.
	Held bool
	// Skipped completes the job at once, with no queued webhook.
	Skipped bool
	// Hosted runs the job on one of GitHub's own runners.
	Hosted bool
	// NoPush leaves the repository's pushed_at alone, as a scheduled or dispatched run does.
	NoPush bool

	unsent bool // see HostedTraffic.Unsent
}

// Job is a snapshot of a job.
type Job struct {
	ID         int64
	RunID      int64
	Repository string
	Name       string
	Labels     []string
	URL        string
	State      JobState
	Conclusion string
	// Held is set while a queued job cannot start: see JobSpec.Held and JobSpec.MaxParallel.
	Held       bool
	Hosted     bool
	RunnerID   int64
	RunnerName string
	// Requeues counts the times that a runner was given the job and did not pick it up.
	Requeues    int
	QueuedAt    time.Time
	StartedAt   time.Time
	CompletedAt time.Time
	// Killed is set if the job's runner was stopped under it, other than by a fault of the test's.
	Killed bool
	// Lost is set if the job's runner was stopped by ErrFault or ErrNodeLost.
	Lost bool
}

type job struct {
	Job
	assignment
	spec       JobSpec
	repository *scope
	run        *run
	wants      labelSet
	runner     *runner // set from assignment, which may come before the start
	groupID    int64
	groupName  string
	approvedAt time.Time
	reruns     int  // of its run, when it was made
	admitted   bool // counts against its run's MaxParallel
}

type runKey struct {
	repository *scope
	name       string
}

type run struct {
	id         int64
	number     int
	repository *scope
	workflow   string
	branch     string
	createdAt  time.Time
	endedAt    time.Time // set by EndRun
	jobs       []*job
	open       int
	reruns     int
	admitted   int
	backlog    []*job // held by MaxParallel
}

type jobTable struct {
	jobs      map[int64]*job
	jobOrder  []*job
	runs      map[int64]*run
	namedRuns map[runKey]*run
}

// Queue creates a job, sends its webhooks, and returns its id.
func (s *Server) Queue(spec JobSpec) int64 {
	s.lock()
	defer s.unlock()
	j := s.createJob(spec)
	switch {
	case spec.Skipped:
		s.complete(j, "skipped")
	case spec.Waiting:
		if s.faults.GateSaysWaiting {
			j.State = JobWaiting
		}
		s.announce(j, "queued")
		j.State = JobWaiting
		s.announce(j, "waiting")
	default:
		s.enqueue(j)
	}
	return j.ID
}

// Approve lets a job past its approval gate, or ends its JobSpec.Held.
func (s *Server) Approve(id int64) {
	s.lock()
	defer s.unlock()
	j := s.mustJob(id)
	switch {
	case j.State == JobWaiting:
		j.approvedAt = s.now
		s.enqueue(j)
	case j.State == JobQueued && j.spec.Held:
		j.spec.Held = false
		s.admit(j)
	}
}

// Finish ends a running job, and reports whether it was running.
func (s *Server) Finish(id int64) bool {
	s.lock()
	defer s.unlock()
	return s.finish(s.mustJob(id))
}

// FinishAll ends the jobs that are running now, and returns their number.
func (s *Server) FinishAll() int {
	s.lock()
	defer s.unlock()
	running := filtered(s.jobOrder, func(j *job) bool { return j.State == JobInProgress })
	for _, j := range running {
		s.finish(j)
	}
	return len(running)
}

// Cancel ends a job in any state.
func (s *Server) Cancel(id int64) {
	s.locked(func() { s.complete(s.mustJob(id), "cancelled") })
}

// AddEmptyRun adds a run that has no jobs and stays queued for good, and returns its id.
func (s *Server) AddEmptyRun(repository string) int64 {
	s.lock()
	defer s.unlock()
	r := s.runFor(s.mustScope(fullName(repository)), JobSpec{})
	r.repository.activeRuns = append(r.repository.activeRuns, r)
	return r.id
}

// Job returns a snapshot of one job.
func (s *Server) Job(id int64) Job {
	s.lock()
	defer s.unlock()
	return s.mustJob(id).snapshot()
}

// Jobs returns a snapshot of every job, oldest first.
func (s *Server) Jobs() []Job {
	s.lock()
	defer s.unlock()
	return mapped(s.jobOrder, (*job).snapshot)
}

// CountJobs returns the number of jobs in a state.
func (s *Server) CountJobs(state JobState) (count int) {
	s.lock()
	defer s.unlock()
	for _, j := range s.jobOrder {
		if j.State == state {
			count++
		}
	}
	return count
}

func (j *job) snapshot() Job {
	snapshot := j.Job
	snapshot.Labels = slices.Clone(j.Labels)
	return snapshot
}

func (s *Server) mustJob(id int64) *job {
	if s.jobs[id] == nil {
		panic(fmt.Sprintf("simgithub: no job %d", id))
	}
	return s.jobs[id]
}

func (s *Server) createJob(spec JobSpec) *job {
	repository := s.mustScope(fullName(cmp.Or(spec.Repository, DefaultRepository)))
	if !spec.NoPush {
		s.push(repository)
	}
	return s.addJob(s.runFor(repository, spec), spec)
}

func (s *Server) addJob(r *run, spec JobSpec) *job {
	repository := r.repository
	j := &job{spec: spec, reruns: r.reruns, repository: repository, run: r, wants: newLabelSet(spec.Labels), Job: Job{
		ID: s.nextID(), RunID: r.id, Repository: repository.path, Name: cmp.Or(spec.Name, "build"),
		Labels: append([]string{}, spec.Labels...), State: JobQueued, QueuedAt: s.now, Hosted: spec.Hosted,
	}}
	j.URL = s.site.jobPage(j)
	s.jobs[j.ID] = j
	s.jobOrder = append(s.jobOrder, j)
	r.jobs = append(r.jobs, j)
	if r.open++; r.open == 1 {
		repository.activeRuns = append(repository.activeRuns, r)
	}
	return j
}

func (s *Server) runFor(repository *scope, spec JobSpec) *run {
	key := runKey{repository, spec.Run}
	if existing := s.namedRuns[key]; existing != nil {
		return existing
	}
	r := &run{
		id: s.nextID(), number: len(repository.runs) + 1, repository: repository, createdAt: s.now,
		workflow: cmp.Or(spec.Workflow, "CI"), branch: cmp.Or(spec.Branch, "main"),
	}
	s.runs[r.id] = r
	repository.runs = append(repository.runs, r)
	if spec.Run != "" {
		s.namedRuns[key] = r
	}
	return r
}
