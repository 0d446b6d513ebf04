// Package removal decides whether a retired runner may be deleted.
package removal

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
)

// ExitTimeout is how long a deregistered runner is left to exit by itself. Its deregistration may have
// raced with an assignment, and that job shows in the runner's log and at GitHub well within this time.
const ExitTimeout = 10 * time.Minute

// Facts are what is known about one retired runner.
type Facts struct {
	Now    time.Time
	Runner *record.Runner
	// Pod is nil if it is gone.
	Pod *corev1.Pod
	// Jobs are the records that name the runner.
	Jobs []*v1alpha1.WorkflowJob
	// Unregistered is true if GitHub is known to hold no registration, and JustRemoved if it held one a moment ago.
	Unregistered, JustRemoved bool
	// Busy is true if GitHub refused to deregister the runner because it has a job.
	Busy bool
}

// Action is what to do with the runner.
type Action string

// The actions.
const (
	Delete Action = "delete"
	// MarkBusy is for a runner that has a job.
	MarkBusy  Action = "mark busy"
	AwaitExit Action = "await exit"
	// Postpone is for a runner that nothing shows to be without a job.
	Postpone Action = "postpone"
	// Inspect asks for the runner's log, and for GitHub's word on the jobs that name it.
	Inspect Action = "inspect"
	// Search asks for a look at all of GitHub's running jobs.
	Search Action = "search"
)

// Container is the state of the runner's container.
func (f *Facts) Container() podstate.State { return podstate.Read(f.Pod, f.Now) }

func (f *Facts) exitedCleanly() bool {
	code := f.Runner.ExitCode
	if f.Pod != nil {
		code = f.Container().ExitCode
	}
	return code != nil && *code == 0
}

// NeedsJobs tells whether Jobs can change the outcome. After a normal end they cannot, which saves a call.
func (f *Facts) NeedsJobs() bool {
	return !f.Container().Ended || f.Runner.Job == "" && f.exitedCleanly() && f.Runner.Live()
}

// HasRunningJob tells whether a job's record rules out even deregistering the runner.
func (f *Facts) HasRunningJob() bool {
	return !f.Container().Ended && slices.ContainsFunc(f.Jobs, func(job *v1alpha1.WorkflowJob) bool { return job.Phase() == v1alpha1.JobStarted })
}

// MayBeRegistered tells whether GitHub must be asked to deregister the runner. It does so itself after a job.
func (f *Facts) MayBeRegistered() bool {
	r := f.Runner
	usedUp := f.exitedCleanly() && (r.Job != "" || len(f.Jobs) > 0)
	return r.Leftover || !r.Deregistered && !usedUp && (r.Live() || f.Container().Running)
}

// Decide gives the action once GitHub has been asked, or need not be.
func (f *Facts) Decide() Action {
	r, container := f.Runner, f.Container()
	// A pod with a node and a config may run although its status does not say so yet.
	mayHaveStarted := f.Pod != nil && f.Pod.Spec.NodeName != "" && container.Reason == "" && (r.GitHubID != 0 || r.Reason == record.RecordLost)
	switch {
	case container.Ended:
		return Delete
	case f.Busy:
		return MarkBusy
	case !container.Running && (f.Unregistered || !mayHaveStarted):
		return Delete
	case !f.Unregistered:
		// A registered runner can be given a job at any moment.
		return Postpone
	case f.JustRemoved || r.RemovalAt.IsZero() || f.Now.Sub(r.RemovalAt) < ExitTimeout:
		return AwaitExit
	default:
		return Inspect
	}
}

// AfterInspection puts GitHub's word on a job first, because a runner that hangs in a job never logs its end.
func AfterInspection(atGitHub, inLog podstate.Activity) Action {
	switch {
	case atGitHub == podstate.JobRunning, atGitHub != podstate.JobEnded && inLog == podstate.JobRunning:
		return MarkBusy
	case atGitHub == podstate.ActivityUnknown && inLog == podstate.ActivityUnknown:
		return Search
	default:
		return Delete
	}
}
