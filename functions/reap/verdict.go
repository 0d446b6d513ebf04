package reap

import (
	"time"

	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/github"
)

// patience is how long a deregistered runner is left to exit by itself. A removal may race with an
// assignment, and that job has shown in the runner's log and at GitHub well before this.
const patience = 10 * time.Minute

// evidence is all that is known about a runner once GitHub has been asked to remove it.
type evidence struct {
	container podstate.State
	// mayHaveStarted is true if the pod has a node and a config, so that its status may merely be late.
	mayHaveStarted bool
	removal        github.Removal
	// fault is why GitHub gave no answer.
	fault error
	// waitingSince is when the wait for the container to exit began, or zero.
	waitingSince time.Time
}

type verdict int

const (
	// remove: no job can be running.
	remove verdict = iota
	// veto: the runner has a job, and becomes Busy.
	veto
	// wait for the container to exit by itself, or for patience to run out.
	wait
	// postpone: nothing shows that the runner has no job, so it stays until something does.
	postpone
	// inspect the runner's log, and the jobs that name it.
	inspect
	// search GitHub for a job on the runner.
	search
)

func (e evidence) released() bool { return e.removal == github.Removed || e.removal == github.Absent }

func judge(e evidence, now time.Time) verdict {
	switch {
	case e.container.Ended:
		return remove
	case e.removal == github.Busy:
		return veto
	case !e.container.Running && (e.released() || !e.mayHaveStarted):
		return remove
	case !e.released():
		// A registered runner can be given a job at any moment.
		return postpone
	case e.waitingSince.IsZero() || now.Sub(e.waitingSince) < patience:
		return wait
	default:
		return inspect
	}
}

// judgeActivity decides about a deregistered runner that has not exited. GitHub's word on a job comes
// first: a runner that hangs in a job never logs its end.
func judgeActivity(atGitHub, inLog podstate.Activity) verdict {
	switch {
	case atGitHub == podstate.JobRunning:
		return veto
	case atGitHub == podstate.JobEnded:
		return remove
	case inLog == podstate.JobRunning:
		return veto
	case inLog == podstate.ActivityUnknown:
		return search
	default:
		return remove
	}
}
