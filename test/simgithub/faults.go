package simgithub

import (
	"net/http"
	"time"
)

// DeleteRace is what happens when a runner is deleted while a job that it could take is queued.
type DeleteRace int

// The outcomes of a race between removal and assignment. A race ignores PauseAssignment.
const (
	// NoRace removes the runner and leaves the job queued.
	NoRace DeleteRace = iota
	// RaceRefused gives the runner the job and answers 422.
	RaceRefused
	// RaceGranted gives the runner the job and answers 204. The job still runs to its end.
	RaceGranted
)

// Faults are the switches for GitHub's reported misbehaviour, and for points that it does not document.
type Faults struct {
	// StaleBusy reports every runner as not busy.
	StaleBusy bool
	// StaleStatus reports every runner as offline.
	StaleStatus bool
	// JobStateLag makes the REST API show jobs and runs as they were this long ago.
	JobStateLag time.Duration
	// AssignOnDelete hands a queued job to an idle runner at the instant of its DELETE.
	AssignOnDelete DeleteRace
	// OldBusyMessage refuses a DELETE with "is still running a job" instead of the newer wording.
	OldBusyMessage bool
	// DeadRunnerHold keeps a runner that died during a job busy, so that DELETE gets 422, this long.
	// After ErrNodeLost its job stays in progress as long.
	DeadRunnerHold time.Duration
	// LostRunnerOnline keeps an idle runner online this long after ErrNodeLost. A job that it is
	// given meanwhile is queued again after 60 s.
	LostRunnerOnline time.Duration
	// UnusedRunnerTTL removes a runner that has been offline this long. The default is a day.
	UnusedRunnerTTL time.Duration
	// IdleRunnerTTL removes a runner that has been online without a job this long.
	IdleRunnerTTL time.Duration
	// AnnounceRequeue sends another queued webhook when a job is queued again.
	AnnounceRequeue bool
	// GateSaysWaiting gives the first queued webhook of a gated job the status waiting.
	GateSaysWaiting bool
	// HeldJobsPending lists a job that cannot start yet as pending instead of queued.
	HeldJobsPending bool
	// WaitingRunsHideJobs lists a run with a gated job as waiting, even if it has runnable jobs too.
	WaitingRunsHideJobs bool
	// LooseNameFilter makes the runner list's name filter match any part of a name, in any case.
	LooseNameFilter bool
	// UnknownGroupStatus answers a registration in a group that does not exist. The default is 404.
	UnknownGroupStatus int
	// ScaleSets has the switches of the scale-set protocol.
	ScaleSets ScaleSetFaults
}

// SetFaults replaces all switches.
func (s *Server) SetFaults(faults Faults) {
	s.UpdateFaults(func(f *Faults) { *f = faults })
}

// UpdateFaults changes some switches. change must not call the Server.
func (s *Server) UpdateFaults(change func(*Faults)) {
	s.lock()
	defer s.unlock()
	before := s.faults
	change(&s.faults)
	if before.UnusedRunnerTTL == s.faults.UnusedRunnerTTL && before.IdleRunnerTTL == s.faults.IdleRunnerTTL {
		return
	}
	for _, r := range s.runnerOrder {
		s.scheduleExpiry(r)
	}
}

// Request is an API call as an interceptor sees it.
type Request struct {
	Method string
	// Route is the pattern without method or prefix, such as /orgs/{org}/actions/runners/{id}.
	// It is empty for an unknown path.
	Route string
	Host  string
	// Path is as it was sent, with any /api/v3 and the query.
	Path string
	// Credential is the token itself, "installation/ID" for an App's token, or "app/ID" for its JWT.
	Credential string
	Body       []byte
}

// Outcome is what an interceptor does to a call. The zero value lets it through.
type Outcome struct {
	// Status, if set, is answered instead, with Message and Header. The work is not done.
	Status  int
	Message string
	Header  http.Header
	// AfterWork does the work before Status is answered.
	AfterWork bool
	// LoseReply does the work, then closes the connection.
	LoseReply bool
	// Disconnect closes the connection without doing the work.
	Disconnect bool
	// Delay holds the call back first, in real time.
	Delay time.Duration
}

// Intercept shows every API call to a function first; nil removes it. The function is called
// concurrently, and may block or call the Server.
func (s *Server) Intercept(interceptor func(Request) Outcome) {
	s.locked(func() { s.interceptor = interceptor })
}
