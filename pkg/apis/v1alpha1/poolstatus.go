package v1alpha1

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Condition types of a RunnerPool.
const (
	// ConditionReady is true while the pool can start runners; else its reason and message give the cause and the fix.
	ConditionReady = "Ready"
	// ConditionWarning is present while the pool works, but not as its owner probably expects.
	ConditionWarning = "Warning"
)

// RunnerPoolStatus holds a pool's counts, and the little state that scaling needs between events.
type RunnerPoolStatus struct {
	// ObservedGeneration is the generation of the spec that was last counted.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready and, when there is one, Warning.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Problem is why Ready is not true, with the cause and the fix apart.
	Problem *Problem `json:"problem,omitempty"`
	// Queued is the number of jobs that wait for this pool.
	// +optional
	Queued int32 `json:"queued"`
	// Starting is the number of Requested and Starting runners.
	// +optional
	Starting int32 `json:"starting"`
	// Idle is the number of runners that can take a job now.
	// +optional
	Idle int32 `json:"idle"`
	// Busy is the number of runners with a job.
	// +optional
	Busy int32 `json:"busy"`
	// Retiring is the number of runners on their way out, which still hold a slot.
	// +optional
	Retiring int32 `json:"retiring"`
	// Target is the number of runners that the pool should have.
	// +optional
	Target int32 `json:"target"`
	// TargetReason says in one sentence why the target is what it is.
	TargetReason string `json:"targetReason,omitempty"`
	// UnmatchedJobs is a sample of the queued self-hosted jobs in the pool's scope that no pool fits.
	// Of several pools with one scope, only the first by namespace and name has it.
	// +kubebuilder:validation:MaxItems=20
	UnmatchedJobs []UnmatchedJob `json:"unmatchedJobs,omitempty"`
	// WaitsFor says, while the pool lacks room in a RunnerQuota, who holds it and whose turn is next.
	WaitsFor string `json:"waitsFor,omitempty"`
	// Scaling is what the scaling rule remembers.
	Scaling ScalingState `json:"scaling,omitzero,omitempty"`
	// Access is what the credentials and GitHub last said about this pool.
	Access *Access `json:"access,omitempty"`
	// OwnGroup names the runner group that startline made for this pool, until it is removed.
	OwnGroup string `json:"ownGroup,omitempty"`
	// ScaleSet is what listen knows about the pool's scale set.
	ScaleSet *ScaleSetStatus `json:"scaleSet,omitempty"`
	// Capacity is how many jobs, running ones included, GitHub may assign to the pool's scale set.
	Capacity int32 `json:"capacity,omitempty"`
	// Demand is what the scaling rule remembers of the scale set's statistics.
	Demand *ScaleSetDemand `json:"demand,omitempty"`
	// JobPod is what the hook template gives the pod of a job, in kubernetes mode.
	JobPod *JobPod `json:"jobPod,omitempty"`
	// Anchor is the UID of the ConfigMap that owns the pool's pods.
	Anchor types.UID `json:"anchor,omitempty"`
	// Floor is the lowest number that a new runner may have.
	Floor int64 `json:"floor,omitempty"`
	// FloorSince is when the floor last moved.
	FloorSince *metav1.Time `json:"floorSince,omitempty"`
}

// UnmatchedJob is a queued job that no pool fits.
type UnmatchedJob struct {
	// ID is GitHub's id of the job.
	ID int64 `json:"id"`
	// Repository is OWNER/NAME.
	Repository string `json:"repository"`
	// Labels are the job's runs-on labels, in lower case, sorted, and joined with commas.
	Labels string `json:"labels"`
	// URL is the job's page.
	URL string `json:"url,omitempty"`
	// Since is when startline heard of the job.
	Since metav1.Time `json:"since"`
}

// Problem is something that keeps runners from starting.
type Problem struct {
	// Reason names it in one word.
	Reason string `json:"reason"`
	// Cause says what is wrong.
	Cause string `json:"cause,omitempty"`
	// Fix says what to do about it.
	Fix string `json:"fix,omitempty"`
}

// Message joins the cause and the fix, as a condition shows them.
func (p Problem) Message() string {
	return strings.TrimSpace(strings.TrimRight(p.Cause, ". ") + ". " + p.Fix)
}

// ScalingState is what the scaling rule remembers between counts.
type ScalingState struct {
	// LastStepAt is when a step or percentage change was last made.
	LastStepAt *metav1.MicroTime `json:"lastStepAt,omitempty"`
	// LastStepUpAt is when the last of those that added runners was made.
	LastStepUpAt *metav1.MicroTime `json:"lastStepUpAt,omitempty"`
	// HeldUpTo marks jobs queued until then as held back by GitHub; together they count as one.
	HeldUpTo *metav1.MicroTime `json:"heldUpTo,omitempty"`
	// Refusal is set while the API server refuses the pool's anchor or its records.
	Refusal *Problem `json:"refusal,omitempty"`
	// ForgivenUpTo marks start-up failures until then as past, because a runner worked or the spec changed.
	ForgivenUpTo *metav1.MicroTime `json:"forgivenUpTo,omitempty"`
}

// Access is the outcome of checking a pool's credentials and runner group.
type Access struct {
	// ObservedGeneration is the generation of the spec that was checked.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Reason is empty if the pool can register runners, and else names the cause in one word.
	Reason string `json:"reason,omitempty"`
	// Message gives the cause.
	Message string `json:"message,omitempty"`
	// Fix says what to do about it.
	Fix string `json:"fix,omitempty"`
	// RateLimitedUntil is when GitHub will next accept a call on one of the pool's credentials.
	RateLimitedUntil *metav1.Time `json:"rateLimitedUntil,omitempty"`
	// Group says which repositories the runner group admits, when that is known and is not all.
	Group *GroupAccess `json:"group,omitempty"`
	// Repositories says which of the spec's repositories are not where it says.
	Repositories *RepositoryAccess `json:"repositories,omitempty"`
}

// ReasonNotConfined is the Reason of a pool whose runners would take jobs from outside spec.repositories.
const ReasonNotConfined = "NotConfined"

// RepositoryAccess lists the repositories that GitHub does not have under the spec's names.
type RepositoryAccess struct {
	// Renamed maps the spec's OWNER/NAME, in lower case, to the present one.
	Renamed map[string]string `json:"renamed,omitempty"`
	// Missing are left out of the pool's own group: the credential does not see them in the organisation.
	Missing []string `json:"missing,omitempty"`
}

// GroupAccess says which repositories a runner group admits.
type GroupAccess struct {
	// SelectedOnly is true if the group admits only Repositories.
	SelectedOnly bool `json:"selectedOnly,omitempty"`
	// Repositories are the selected ones, as OWNER/NAME; an enterprise's group has OWNER/* for an organisation.
	Repositories []string `json:"repositories,omitempty"`
	// RefusesPublic is true if the group admits no public repository.
	RefusesPublic bool `json:"refusesPublic,omitempty"`
}

// JobPod sums up the containers of a job's pod.
type JobPod struct {
	// Requests are what the scheduler sets aside for it.
	Requests corev1.ResourceList `json:"requests,omitempty"`
	// Limits are the sum of its containers' limits.
	Limits corev1.ResourceList `json:"limits,omitempty"`
}
