// Package explain answers why a job is where it is. Gather reads the facts, and Explain, which does no
// I/O, names the cause.
package explain

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/overview"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/webhook"
)

// Facts is all that is known about the jobs of one query.
type Facts struct {
	*overview.Records
	Subjects []Subject
	// Pods are those of the runners that matter, as far as the operator may read them.
	Pods map[events.Ref]*corev1.Pod
	// Online is GitHub's word on those runners, where it could be asked.
	Online map[events.Ref]bool
	// LimitedUntil says, by credential, when GitHub will accept registrations again.
	LimitedUntil map[string]time.Time
	// Hooks are read only for a job that has no record. HooksKnown is false if there may be others.
	Hooks      []rest.Hook
	HooksKnown bool
	// WholeRun is true if the subjects are all of a run's jobs, because the one that was asked for cannot be told.
	WholeRun bool
	// GitHubFault is why GitHub could not be asked about the jobs, or nil.
	GitHubFault error
}

// Subject is one job, as the cluster and GitHub know it. Either may not.
type Subject struct {
	Spec   v1alpha1.WorkflowJobSpec
	Record *v1alpha1.WorkflowJob
	GitHub *webhook.Job
	// EmptyRun stands in for the jobs of a run that has none.
	EmptyRun *rest.Run
}

// Cause names an answer in one word, for scripts.
type Cause string

// The causes that need no action.
const (
	Starting Cause = "Starting"
	Running  Cause = "Running"
	Finished Cause = "Finished"
)

// The causes of a job that is held up, or that died.
const (
	WebhookMissing       Cause = "WebhookMissing"
	NoListener           Cause = "NoListener"
	AwaitingApproval     Cause = "AwaitingApproval"
	HeldByGitHub         Cause = "HeldByGitHub"
	NoPoolInScope        Cause = "NoPoolInScope"
	LabelsMissing        Cause = "LabelsMissing"
	RepositoryNotAllowed Cause = "RepositoryNotAllowed"
	GroupNotAllowed      Cause = "RunnerGroupNotAllowed"
	PoolPaused           Cause = "PoolPaused"
	PoolDeleted          Cause = "PoolDeleted"
	NamespaceNotServed   Cause = "NamespaceNotServed"
	PoolNotReady         Cause = "PoolNotReady"
	AtMaximum            Cause = "AtMaximum"
	AwaitingShare        Cause = "AwaitingShare"
	BackingOff           Cause = "BackingOff"
	BetweenSteps         Cause = "BetweenSteps"
	RateLimited          Cause = "RateLimited"
	Paced                Cause = "Paced"
	Unschedulable        Cause = "Unschedulable"
	ImagePull            Cause = "ImagePullFailed"
	QuotaExceeded        Cause = "QuotaExceeded"
	PodRefused           Cause = "PodRefused"
	ContainerConfig      Cause = "ContainerConfigInvalid"
	RunnerOffline        Cause = "RunnerOffline"
	Stalled              Cause = "Stalled"
	RunnerDied           Cause = "RunnerDied"
	// Unknown means that the operator's rights, or GitHub, did not show enough.
	Unknown Cause = "Unknown"
)

// Problem tells whether the job is held up or has died.
func (c Cause) Problem() bool { return c != Starting && c != Running && c != Finished }

// Report is the answer for one job.
type Report struct {
	Job v1alpha1.WorkflowJobSpec `json:"job"`
	// State is GitHub's word for the job's status, or unknown.
	State string `json:"state"`
	// Pool is NAMESPACE/NAME. For a job that no pool fits, it is the nearest.
	Pool string `json:"pool,omitempty"`
	// Runner took the job or, while it is queued, is the next in line for it.
	Runner   string  `json:"runner,omitempty"`
	Timeline []Stage `json:"timeline"`
	// LastCrash is of the pool that a queued job waits for.
	LastCrash *overview.Crash `json:"lastCrash,omitempty"`
	Diagnosis
}

// Diagnosis is a cause, and what to do about it.
type Diagnosis struct {
	Cause Cause `json:"cause"`
	// Message is the cause in one sentence.
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
	// Command applies the fix, or shows more.
	Command string `json:"command,omitempty"`
	// Until is when the wait ends by itself, if that is known.
	Until time.Time `json:"until,omitzero"`
	Notes []string  `json:"notes,omitempty"`
}

// Stage is one step on a job's way. At is zero if it was not reached, or not recorded.
type Stage struct {
	Name   string    `json:"name"`
	At     time.Time `json:"at,omitzero"`
	Detail string    `json:"detail,omitempty"`
}
