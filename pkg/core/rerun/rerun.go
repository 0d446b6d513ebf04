// Package rerun decides whether, and how, to run a job again whose runner the cluster killed.
package rerun

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"startline.dev/startline/pkg/core/record"
)

const (
	// Deadline is how long the end of a job's run is waited for.
	Deadline = 24 * time.Hour
	// clockSlack covers the difference between GitHub's clock and the cluster's.
	clockSlack = 5 * time.Second
	failure    = "failure"
)

// Run is a workflow run, with the jobs of all its attempts.
type Run struct {
	Attempt    int
	Completed  bool
	Conclusion string
	Jobs       []Job
}

// Job is one attempt's entry for a job. An attempt also lists the jobs that it did not run again, under new ids.
type Job struct {
	ID          int64
	Attempt     int
	Name        string
	Runner      string
	Conclusion  string
	CompletedAt time.Time
}

func (j Job) stopped() bool { return j.Conclusion == "cancelled" || j.Conclusion == "timed_out" }

// Decision is what to do now. The zero value is to wait.
type Decision struct {
	// Job is the id of the job to run again.
	Job int64
	// AllFailed asks for all the run's failed jobs in one attempt, since each of them was interrupted.
	AllFailed bool
	// State, if set, ends the matter, for the cause in Message.
	State   record.RerunState
	Message string
}

// Decline ends the matter without a re-run.
func Decline(format string, args ...any) Decision {
	return Decision{State: record.RerunDeclined, Message: fmt.Sprintf(format, args...)}
}

// Failed lists the failed jobs of the latest attempt.
func (r Run) Failed() []Job {
	return slices.DeleteFunc(r.latest(), func(job Job) bool { return job.Conclusion != failure })
}

func (r Run) latest() []Job {
	return slices.DeleteFunc(slices.Clone(r.Jobs), func(job Job) bool { return job.Attempt != r.Attempt })
}

// Decide is about the job of an interrupted runner. others are the pool's runners, by name, of the run's failed jobs.
func Decide(run Run, runner *record.Runner, others map[string]*record.Runner, maxReruns int) Decision {
	onRunner := func(job Job) bool { return job.Runner == runner.Name }
	latest := run.latest()
	i := slices.IndexFunc(latest, onRunner)
	switch {
	case i < 0 && slices.ContainsFunc(run.Jobs, onRunner):
		return Decision{State: record.RerunRequested}
	case !run.Completed:
		return Decision{}
	case i < 0:
		return Decline("GitHub lists no job of the run on this runner")
	case run.Conclusion == "cancelled":
		return Decline("its run was cancelled")
	}
	if why := run.ineligible(latest[i], runner, maxReruns); why != "" {
		return Decline("%s", why)
	}
	failed := run.Failed()
	switch {
	// GitHub counts a job that was cancelled, or ran out of time, among the failed ones.
	case len(failed) == 1 || slices.ContainsFunc(latest, Job.stopped) || slices.ContainsFunc(failed, func(job Job) bool {
		other := others[job.Runner]
		return other == nil || other.Rerun != record.RerunPending || run.ineligible(job, other, maxReruns) != ""
	}):
		return Decision{Job: latest[i].ID}
	case onRunner(failed[0]):
		return Decision{AllFailed: true}
	default:
		// The first job's runner asks for all of them.
		return Decision{}
	}
}

// ineligible says why a job is not to be run again, or is empty.
func (r Run) ineligible(job Job, runner *record.Runner, maxReruns int) string {
	switch {
	case job.Conclusion != failure:
		return "it ended as " + job.Conclusion
	case job.CompletedAt.Before(runner.InterruptedAt.Add(-clockSlack)):
		return "it had failed before its runner was interrupted"
	case r.timesRun(job.Name) > maxReruns:
		return fmt.Sprintf("it has been run again as often as spec.maxReruns (%d) allows", maxReruns)
	}
	return ""
}

// timesRun counts the attempts that gave a job of that name a new runner. Jobs of one attempt may share a name.
func (r Run) timesRun(name string) int {
	first := map[string]int{}
	for _, job := range r.Jobs {
		if job.Name == name && job.Runner != "" {
			first[job.Runner] = min(job.Attempt, cmp.Or(first[job.Runner], job.Attempt))
		}
	}
	return len(slices.Compact(slices.Sorted(maps.Values(first))))
}
