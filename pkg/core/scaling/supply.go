package scaling

import (
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// webhookGrace is how long a job's webhooks may be late without costing a runner.
const webhookGrace = 30 * time.Second

// supply is what the runners' records add up to.
type supply struct {
	slots, busy, retiring int
	// free are the runners that have no job and are not on their way out.
	free []*record.Runner
	// outdated are the free runners of an older revision, and overdue counts those past a deadline.
	// Neither kind stays in free.
	outdated []*record.Runner
	overdue  int

	// claims holds, by job, when a runner's record named a job whose own record does not name the runner.
	claims map[string]time.Time
	// unexplained counts the runners that probably took a job of which there is no news yet.
	unexplained      int
	unexplainedUntil time.Time

	// lastTakenArrival is the latest time at which a job came to the pool that a runner has since taken.
	lastTakenArrival time.Time
	lastRegisteredAt time.Time
	// These are about the current revision only.
	failures      []*record.Runner
	lastWorkedAt  time.Time
	lastRunningAt time.Time
}

// jobsByRunner holds, for each of Input.Runners, the job whose record names it, or nil.
type jobsByRunner []*v1alpha1.WorkflowJob

// matchJobs prefers, should several jobs name one runner, one that still runs, else the last to end.
func (c *count) matchJobs() jobsByRunner {
	matched := make(jobsByRunner, len(c.Runners))
	var index map[string]int
	for _, job := range c.Jobs {
		if job.Status.Runner == "" {
			continue
		}
		if index == nil {
			index = make(map[string]int, len(c.Runners))
			for i, r := range c.Runners {
				index[r.Name] = i
			}
		}
		if i, ours := index[job.Status.Runner]; ours && c.Runners[i].Took(job) && (matched[i] == nil || endsLater(job, matched[i])) {
			matched[i] = job
		}
	}
	return matched
}

func endsLater(a, b *v1alpha1.WorkflowJob) bool {
	return b.Status.DoneAt != nil && (a.Status.DoneAt == nil || a.Status.DoneAt.After(b.Status.DoneAt.Time))
}

// hasJob is true if either record says so.
func hasJob(r *record.Runner, job *v1alpha1.WorkflowJob) bool {
	return job != nil || r.Job != "" || r.Phase == v1alpha1.RunnerBusy
}

func (c *count) countRunners(taken jobsByRunner) {
	s, status := &c.runners, &c.Status
	status.Starting, status.Idle = 0, 0
	s.slots, s.busy = c.Busy, c.Busy
	for i, r := range c.Runners {
		c.noteHistory(r, taken[i])
		if !r.Live() {
			continue
		}
		s.slots++
		switch {
		case r.Ending():
			s.retiring++
		case hasJob(r, taken[i]):
			s.busy++
		case r.Pending():
			status.Starting++
		default:
			status.Idle++
		}
	}
	status.Busy, status.Retiring = int32(s.busy), int32(s.retiring)
}

// noteHistory gathers what a runner, live or not, says about jobs and about the pool's health.
func (c *count) noteHistory(r *record.Runner, job *v1alpha1.WorkflowJob) {
	s := &c.runners
	s.lastRegisteredAt = latest(s.lastRegisteredAt, r.RegisteredAt)
	tookAt := r.BusyAt
	if job != nil {
		tookAt = earliest(tookAt, job.Status.StartedAt.Time)
		if job.Status.QueuedAt != nil {
			s.lastTakenArrival = latest(s.lastTakenArrival, record.ArrivedAt(job))
		}
	}

	switch {
	case r.Job != "" && (job == nil || job.Name != r.Job):
		if s.claims == nil {
			s.claims = map[string]time.Time{}
		}
		s.claims[r.Job] = latest(s.claims[r.Job], r.BusyAt)
	case r.Job == "" && job == nil:
		if at := unexplainedAt(r); !at.IsZero() && at.Add(webhookGrace).After(c.Now) {
			s.unexplained++
			s.unexplainedUntil = earliest(s.unexplainedUntil, at.Add(webhookGrace))
		}
	}

	switch {
	case !c.current(r) || c.inOtherSet(r):
	case job == nil && r.FailedToStart():
		if !covers(c.Status.Scaling.ForgivenUpTo, r.RetiredAt) {
			s.failures = append(s.failures, r)
		}
	default:
		s.lastWorkedAt = latest(s.lastWorkedAt, tookAt, r.OnlineAt)
		s.lastRunningAt = latest(s.lastRunningAt, r.RunningAt)
	}
}

// unexplainedAt is when a runner with no known job first showed that it had one, or zero.
func unexplainedAt(r *record.Runner) time.Time {
	switch {
	case !r.VetoedAt.IsZero():
		return r.VetoedAt
	case r.ExitCode != nil && *r.ExitCode == 0 && !r.Deregistered:
		return r.ExitedAt
	}
	return time.Time{}
}

// current tells whether the runner was made from the pool's present settings.
func (c *count) current(r *record.Runner) bool { return r.Revision == "" || r.Revision == c.revision }

func countIf[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}
