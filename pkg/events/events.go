// Package events names the CloudEvents that startline's functions exchange, and their data.
package events

import "time"

// Event types whose data is a workflow_job webhook's payload.
const (
	JobQueued     = "com.github.workflow_job.queued"
	JobInProgress = "com.github.workflow_job.in_progress"
	JobCompleted  = "com.github.workflow_job.completed"
)

// Event types whose data is a runner pod or a RunnerPool.
const (
	ResourceAdded   = "dev.knative.apiserver.resource.add"
	ResourceUpdated = "dev.knative.apiserver.resource.update"
	ResourceDeleted = "dev.knative.apiserver.resource.delete"
)

const (
	// JobUpdated tells score one fact about a job that no webhook brought. docs/reference/events.md has its data.
	JobUpdated = "dev.startline.job.updated"
	// PoolDue asks score to count a pool now. Its data is a Ref.
	PoolDue = "dev.startline.pool.due"
	// PoolTimer asks score to count a pool later. Its data is a Timer.
	PoolTimer = "dev.startline.pool.timer"
	// RunnerRequested asks provision for a runner's pod and registration. Its data is a Ref.
	RunnerRequested = "dev.startline.runner.requested"
	// RegistrationDue asks provision to serve the runners that wait on a credential. Its data is a Registration.
	RegistrationDue = "dev.startline.registration.due"
	// AccessDue asks provision to check a pool's new spec with GitHub, or to remove a deleted pool's group. Its data is a Ref.
	AccessDue = "dev.startline.access.due"
	// RunnerRetired asks reap to remove a runner. Its data is a Ref.
	RunnerRetired = "dev.startline.runner.retired"
	// Ping starts a sweep. Its data is ignored.
	Ping = "dev.knative.sources.ping"
)

// Ref names a pool or a runner.
type Ref struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// String gives NAMESPACE/NAME.
func (r Ref) String() string { return r.Namespace + "/" + r.Name }

// Timer names a pool, and when to count it.
type Timer struct {
	Ref
	At time.Time `json:"at"`
}

// Registration names a credential, and when it will have budget again.
type Registration struct {
	Credential string    `json:"credential"`
	At         time.Time `json:"at"`
}
