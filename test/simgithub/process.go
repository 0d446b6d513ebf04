package simgithub

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Causes for cancelling the context of Run, with context.WithCancelCause. Under any other cause a
// running job counts as killed.
var (
	// ErrFault, or an error that wraps it, is a SIGTERM of the test's own making, such as an eviction.
	ErrFault = errors.New("fault injected by the test")
	// ErrNodeLost ends the process without a word to GitHub, as a lost node or a SIGKILL does.
	ErrNodeLost = fmt.Errorf("node lost: %w", ErrFault)
)

// The variables that the runner program reads.
const (
	JITConfigVariable    = "ACTIONS_RUNNER_INPUT_JITCONFIG"
	OutdatedExitVariable = "ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE"
)

const (
	exitOutdated = 7
	exitKilled   = 137
	exitSignal   = 143
)

// RunnerProcess is one start of the runner program.
type RunnerProcess struct {
	// JITConfig defaults to JITConfigVariable in Env.
	JITConfig string
	Env       map[string]string

	// ConnectDelay is the time from the start until the runner is online.
	ConnectDelay time.Duration
	// Outdated connects, is refused, and exits: with 7 if OutdatedExitVariable is 1, else with 0.
	Outdated bool
	// NeverOnline keeps trying to connect.
	NeverOnline bool
	// NeverTakesJob is online and is given no job, like an outdated runner that keeps retrying.
	NeverTakesJob bool
	// NeverPicksUp is given jobs and starts none, so each is queued again after 60 s.
	NeverPicksUp bool
	// StaysAfterJob keeps running after its job.
	StaysAfterJob bool
	// OutlivesRegistration keeps running when it is removed without having had a job.
	OutlivesRegistration bool
}

// Run blocks as run.sh does, and returns its exit code. That is 0 after a job, whatever its result,
// and also when the runner is removed or its config is useless. Cancelling ctx is SIGTERM.
func (s *Server) Run(ctx context.Context, process RunnerProcess) (exitCode int) {
	var r *runner
	s.locked(func() { r = s.launch(process) })
	if r == nil {
		return 0
	}
	for exited := false; !exited; {
		select {
		case <-r.changed:
			s.locked(func() { exitCode, exited = s.exitIfDone(r, process) })
		case <-ctx.Done():
			return s.terminate(r, context.Cause(ctx))
		case <-s.ctx.Done():
			return s.terminate(r, ErrNodeLost)
		}
	}
	return exitCode
}

// launch starts to connect the runner that a config is for. It returns nil if the process exits at once.
func (s *Server) launch(process RunnerProcess) *runner {
	config := process.JITConfig
	if config == "" {
		config = process.Env[JITConfigVariable]
	}
	id, secret := decodeJITConfig(config)
	r := s.runners[id]
	if r == nil || r.secret != secret {
		return nil
	}
	if r.started {
		s.violations = append(s.violations, fmt.Sprintf("the config of runner %s was used twice", r.Name))
		return nil
	}
	r.started = true
	r.takesJobs, r.picksUp = !process.Outdated && !process.NeverTakesJob, !process.NeverPicksUp
	r.running = true
	if !process.NeverOnline {
		s.after(process.ConnectDelay, func() { s.connect(r) })
	}
	return r
}

func (s *Server) connect(r *runner) {
	if r.running && r.Removed == "" {
		s.setOnline(r, true)
	}
	r.wake()
}

func (s *Server) exitIfDone(r *runner, process RunnerProcess) (exitCode int, exited bool) {
	switch {
	case r.job != nil && r.job.State == JobInProgress:
	case r.spent:
		exited = !process.StaysAfterJob
	case r.Removed != "":
		// A runner that cannot reach GitHub never hears of its removal.
		exited = !process.OutlivesRegistration && !process.NeverOnline
	case process.Outdated && r.Online:
		exited = true
		if process.Env[OutdatedExitVariable] == "1" {
			exitCode = exitOutdated
		}
	}
	if exited {
		r.running = false
		s.setOnline(r, false)
	}
	return exitCode, exited
}

func (s *Server) terminate(r *runner, cause error) (exitCode int) {
	s.lock()
	defer s.unlock()
	r.running, r.picksUp = false, false
	silent := errors.Is(cause, ErrNodeLost)
	switch j := r.job; {
	case j != nil && j.State == JobInProgress:
		j.Lost = errors.Is(cause, ErrFault)
		j.Killed = !j.Lost
		s.dieDuringJob(r, j, silent)
	case silent && r.Online:
		s.after(s.faults.LostRunnerOnline, func() { s.setOnline(r, false) })
	default:
		s.setOnline(r, false)
	}
	if silent {
		return exitKilled
	}
	return exitSignal
}

func (s *Server) dieDuringJob(r *runner, j *job, silent bool) {
	r.dead = true
	s.setOnline(r, false)
	if !silent {
		s.complete(j, "failure")
	}
	s.after(s.faults.DeadRunnerHold, func() {
		r.dead = false
		s.complete(j, "failure")
		s.remove(r, RemovedAfterJob)
	})
}
