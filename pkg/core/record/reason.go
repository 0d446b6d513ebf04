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
	// ContainerConfig means that the kubelet cannot create a container, for any cause but the runner's late Secret.
	ContainerConfig Reason = "ContainerConfigInvalid"
	QuotaExceeded   Reason = "QuotaExceeded"
	// PodRefused covers admission and an invalid template.
	PodRefused Reason = "PodRefused"
	// ContainerCrashing means that a sidecar, such as dind, is in CrashLoopBackOff.
	ContainerCrashing Reason = "ContainerCrashing"
	// PodSetupFailed is what only the pod's Events tell, such as a volume that cannot be mounted.
	PodSetupFailed Reason = "PodSetupFailed"
	// PodCreationFailed and RegistrationFailed are errors of the API server and of GitHub that a retry may mend.
	PodCreationFailed  Reason = "PodCreationFailed"
	RegistrationFailed Reason = "RegistrationFailed"
)

// Why a runner ended in the normal course of things.
const (
	// Exited is a clean exit.
	Exited Reason = "Exited"
	// Surplus is also the reason in a paused pool.
	Surplus     Reason = "Surplus"
	Replaced    Reason = "Replaced"
	PoolDeleted Reason = "PoolDeleted"
	// NodeDrained means that the runner was idle on a node that is being emptied.
	NodeDrained Reason = "NodeDrained"
	// Yielded means that a spare runner gave its room in a RunnerQuota to a queued job.
	Yielded Reason = "Yielded"
	// Void is on the tombstone of a number that a RunnerQuota took back. No runner ever had it.
	Void Reason = "Void"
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
	// APIServerUnreachable means that a runner in kubernetes mode could not have started a job's containers.
	APIServerUnreachable Reason = "APIServerUnreachable"
	// PodRejected means that the kubelet turned the pod away.
	PodRejected   Reason = "PodRejected"
	SecretRefused Reason = "SecretRefused"

	Evicted     Reason = "Evicted"
	PodLost     Reason = "PodLost"
	WentOffline Reason = "WentOffline"
	// Lingering means that the container ran on after its job.
	Lingering        Reason = "Lingering"
	RegistrationLost Reason = "RegistrationLost"
	RecordLost       Reason = "RecordLost"
)

var normalEnds = []Reason{"", Exited, Surplus, Replaced, PoolDeleted, NodeDrained, Yielded, Void, Dropped}

// BlocksContainer tells whether the reason is that of a pod that has a node, but cannot start its containers.
func (r Reason) BlocksContainer() bool {
	return r == ImagePull || r == ContainerConfig || r == ContainerCrashing || r == PodSetupFailed
}

// RefusesPod tells whether the reason is that the API server does not create the pod.
func (r Reason) RefusesPod() bool {
	return r == QuotaExceeded || r == PodRefused || r == PodCreationFailed
}

// Transient tells whether the reason is an error that a retry may mend.
func (r Reason) Transient() bool { return r == PodCreationFailed || r == RegistrationFailed }

// Failed tells whether the runner ended badly, so that its record is worth keeping.
func (r *Runner) Failed() bool { return !slices.Contains(normalEnds, r.Reason) }

// FailedToStart tells whether the runner ended badly, for any reason, before it had shown that it works.
// Being online shows that, unless the runner's own container then failed.
func (r *Runner) FailedToStart() bool {
	return r.Failed() && r.BusyAt.IsZero() && (r.OnlineAt.IsZero() || slices.Contains([]Reason{Crashed, OutOfMemory, Outdated, ExitedEarly}, r.Reason))
}
