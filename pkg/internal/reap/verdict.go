package reap

import (
	"errors"
	"time"

	"startline.dev/startline/pkg/internal/github"
	"startline.dev/startline/pkg/internal/podstate"
)

// patience is how long a runner that may be running is left alone after its removal. GitHub's busy
// flag lags, and a removal may race with an assignment, so silence proves nothing sooner.
const patience = 10 * time.Minute

// evidence is all that is known about a runner once GitHub has been asked to remove it.
type evidence struct {
	container podstate.State
	// mayHaveStarted is true if the pod has a node and a config, so that its status may merely be late.
	mayHaveStarted bool
	removal        github.Removal
	// fault is why GitHub gave no answer.
	fault error
	// guarded is true if the runner has had a job whose end only GitHub can confirm, and no deletion waits for it.
	guarded bool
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
	// postpone until GitHub can be asked; that time does not count towards patience.
	postpone
	// removeUnlessNamed: patience has run out, and only a job that names the runner can save it.
	removeUnlessNamed
)

func (e evidence) released() bool { return e.removal == github.Removed || e.removal == github.Absent }

func judge(e evidence, now time.Time) verdict {
	_, throttled := errors.AsType[*github.WaitError](e.fault)
	switch {
	case e.container.Ended:
		return remove
	case e.removal == github.Busy:
		return veto
	case !e.container.Running && (e.released() || !e.mayHaveStarted):
		return remove
	case throttled, e.fault != nil && e.guarded:
		return postpone
	case e.waitingSince.IsZero() || now.Sub(e.waitingSince) < patience:
		return wait
	default:
		return removeUnlessNamed
	}
}
