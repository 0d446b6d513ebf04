package record

import "slices"

// Reason says in one word why a runner waits, or why it ended. The words are stored.
type Reason string

// Why a runner waits. Besides these, Waiting may hold the reason of a github.AccessError.
const (
	// Unschedulable waits for a node, which is no failure.
	Unschedulable Reason = "Unschedulable"
	// ImagePull is also why a runner ends when its image never arrives.
	ImagePull Reason = "ImagePullFailed"
	// ContainerConfig means that something the pod refers to, other than its own Secret, is missing.
	ContainerConfig Reason = "ContainerConfigInvalid"
	QuotaExceeded   Reason = "QuotaExceeded"
	// PodRefused covers admission and an invalid template.
	PodRefused Reason = "PodRefused"
)

// Why a runner ended in the normal course of things.
const (
	// Exited is a clean exit.
	Exited Reason = "Exited"
	// Surplus is also the reason in a paused pool.
	Surplus     Reason = "Surplus"
	Replaced    Reason = "Replaced"
	PoolDeleted Reason = "PoolDeleted"
	// Dropped means that GitHub removed a runner that had no job.
	Dropped Reason = "Dropped"
)

// Why a runner failed.
const (
	Crashed     Reason = "Crashed"
	OutOfMemory Reason = "OutOfMemory"
	// Outdated is exit code 7: GitHub refuses the runner's version.
	Outdated Reason = "RunnerOutdated"
	// ExitedEarly is a clean exit that left the registration unused: run.sh hides fatal errors that way.
	ExitedEarly  Reason = "ExitedEarly"
	StartTimeout Reason = "StartTimeout"
	NeverOnline  Reason = "NeverOnline"
	// NoJobTaken means that the runner was online beside a queued job for long, in a pool where nothing runs.
	NoJobTaken Reason = "NoJobTaken"

	Evicted     Reason = "Evicted"
	PodLost     Reason = "PodLost"
	WentOffline Reason = "WentOffline"
	// Lingering means that the container ran on after its job.
	Lingering        Reason = "Lingering"
	RegistrationLost Reason = "RegistrationLost"
	RecordLost       Reason = "RecordLost"
)

var (
	normalEnds    = []Reason{"", Exited, Surplus, Replaced, PoolDeleted, Dropped}
	startFailures = []Reason{ImagePull, ContainerConfig, Crashed, OutOfMemory, Outdated, ExitedEarly, StartTimeout, NeverOnline, NoJobTaken}
)

// Failed tells whether the runner ended badly, so that its record is worth keeping.
func (r *Runner) Failed() bool { return !slices.Contains(normalEnds, r.Reason) }

// FailedToStart tells whether the runner ended, before any job, in a way that the next one probably will too.
func (r *Runner) FailedToStart() bool {
	return r.BusyAt.IsZero() && slices.Contains(startFailures, r.Reason)
}
