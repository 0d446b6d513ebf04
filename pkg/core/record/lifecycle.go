package record

import (
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/text"
)

// The methods that change a Runner report whether they did. None moves a phase backwards, but for
// Retiring to Busy.

const maxMessageBytes = 600

// ConnectTime is how long a running container may take to come online before that is looked into.
const ConnectTime = 30 * time.Second

// Live tells whether the runner holds one of its pool's slots.
func (r *Runner) Live() bool { return r.Phase != v1alpha1.RunnerFinished }

// Ending tells whether the runner is Retiring or Finished.
func (r *Runner) Ending() bool { return r.Phase == v1alpha1.RunnerRetiring || !r.Live() }

// Pending tells whether the runner is Requested or Starting.
func (r *Runner) Pending() bool {
	return r.Phase == v1alpha1.RunnerRequested || r.Phase == v1alpha1.RunnerStarting
}

// Blocked tells whether provision was refused something for this runner, and must be asked again.
func (r *Runner) Blocked() bool {
	return r.Phase == v1alpha1.RunnerRequested && r.Waiting != "" && !r.waitsOnPod()
}

func (r *Runner) waitsOnPod() bool { return r.Waiting == Unschedulable || r.Waiting.BlocksContainer() }

// Took tells whether the job's record names this runner, and not an earlier one whose record was
// deleted and whose name was issued again.
func (r *Runner) Took(job *v1alpha1.WorkflowJob) bool {
	started := job.Status.StartedAt
	return job.Status.Runner == r.Name && started != nil && !started.Time.Before(r.RequestedAt)
}

// Wait notes what holds up a pending runner; the empty reason clears it. The first message stays,
// because a pod's messages alternate and each change would be a write.
func (r *Runner) Wait(reason Reason, message string, now time.Time) bool {
	if !r.Pending() || r.Waiting == reason {
		return false
	}
	r.noteRefusalOver(now)
	r.Waiting, r.Message, r.WaitingSince = reason, text.Truncate(message, maxMessageBytes), now
	if reason == "" {
		r.stopWaiting()
	}
	return true
}

// noteRefusalOver keeps a wait for the pod, such as for quota, from looking like a wait for a node later.
func (r *Runner) noteRefusalOver(now time.Time) {
	if r.Waiting.RefusesPod() {
		r.RefusedFor, r.RefusedUntil = r.Waiting, now
	}
}

func (r *Runner) stopWaiting() { r.Waiting, r.Message, r.WaitingSince = "", "", time.Time{} }

// Register notes the runner's registration at GitHub.
func (r *Runner) Register(id int64, url, credential string, now time.Time) bool {
	if r.Phase != v1alpha1.RunnerRequested {
		return false
	}
	if r.Blocked() {
		r.noteRefusalOver(now)
		r.stopWaiting()
	}
	r.Phase, r.GitHubID, r.GitHubURL, r.Credential, r.RegisteredAt = v1alpha1.RunnerStarting, id, url, credential, now
	return true
}

// Claim notes that the runner took a job. The first claim stays.
func (r *Runner) Claim(job string, now time.Time) bool {
	named := r.Job == ""
	if named {
		r.Job, r.BusyAt = job, now
		if r.Reason == ExitedEarly {
			r.Reason, r.Message = Exited, ""
		}
	}
	return named
}

// Take notes a job whose record names the runner, and makes the runner Busy if that job may still run.
func (r *Runner) Take(job *v1alpha1.WorkflowJob, now time.Time) bool {
	claimed := r.Claim(job.Name, now)
	// A runner with no registration has no job, whatever an event says.
	running := r.Phase != v1alpha1.RunnerRequested && (claimed || job.Phase() == v1alpha1.JobStarted)
	return running && r.Occupy(now) || claimed
}

// Occupy makes the runner Busy, unless its container has exited.
func (r *Runner) Occupy(now time.Time) bool {
	if r.Phase == v1alpha1.RunnerBusy || !r.Live() || !r.ExitedAt.IsZero() {
		return false
	}
	r.stopWaiting()
	r.Phase, r.Reason, r.SearchedThrough = v1alpha1.RunnerBusy, "", ""
	r.RetiredAt, r.RemovalAt, r.OfflineSince, r.UnlistedAt = time.Time{}, time.Time{}, time.Time{}, time.Time{}
	if r.BusyAt.IsZero() {
		r.BusyAt = now
	}
	return true
}

// Veto makes the runner Busy on GitHub's word that it has a job.
func (r *Runner) Veto(now time.Time) bool {
	if !r.Occupy(now) {
		return false
	}
	r.VetoedAt = now
	return true
}

// Sight notes how GitHub lists an idle runner.
func (r *Runner) Sight(online, busy bool, now time.Time) bool {
	switch {
	case r.Phase != v1alpha1.RunnerIdle:
		return false
	case busy:
		return r.Veto(now)
	case online && r.OnlineAt.IsZero():
		r.OnlineAt, r.OfflineSince = now, time.Time{}
	case online && !r.OfflineSince.IsZero():
		r.OfflineSince = time.Time{}
	case !online && r.OfflineSince.IsZero():
		r.OfflineSince = now
	default:
		return false
	}
	return true
}

// Connecting tells whether the runner's container runs, and nothing shows yet whether it reaches GitHub.
func (r *Runner) Connecting() bool {
	return r.Phase == v1alpha1.RunnerIdle && r.OnlineAt.IsZero() && r.ConnectError == ""
}

// Retire hands the runner to reap. The first reason stays.
func (r *Runner) Retire(reason Reason, message string, now time.Time) bool {
	if r.Ending() {
		return false
	}
	r.stopWaiting()
	r.Phase, r.Reason, r.Message, r.RetiredAt = v1alpha1.RunnerRetiring, reason, text.Truncate(message, maxMessageBytes), now
	return true
}

// Deregister notes that GitHub still had the registration when it was removed, so that no job had used it up.
func (r *Runner) Deregister(hadJob bool) bool {
	if r.Deregistered {
		return false
	}
	r.Deregistered, r.RemovalAt = true, time.Time{}
	if r.Reason == Exited && !hadJob && r.BusyAt.IsZero() {
		r.Reason, r.Message = ExitedEarly, "the runner exited without taking a job; its log has the cause"
	}
	return true
}

// AwaitExit starts the wait for a retired runner's container to exit by itself.
func (r *Runner) AwaitExit(now time.Time) bool {
	if !r.Ending() || !r.RemovalAt.IsZero() {
		return false
	}
	r.RemovalAt = now
	return true
}

// NoteSearch stores how far GitHub has been searched for a job on a retired runner.
func (r *Runner) NoteSearch(through string) bool {
	if r.RemovalAt.IsZero() || through <= r.SearchedThrough {
		return false
	}
	r.SearchedThrough = through
	return true
}

// Finish frees the runner's slot.
func (r *Runner) Finish(now time.Time) bool {
	if r.Phase != v1alpha1.RunnerRetiring {
		return false
	}
	r.Phase, r.FinishedAt = v1alpha1.RunnerFinished, now
	return true
}
