package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ResourceRunners is the resource of which every runner uses one.
const ResourceRunners corev1.ResourceName = "runners"

// RunnerQuota limits the runners of several pools together, and shares that room out. It counts only in
// the system namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=slquota,categories=startline
// +kubebuilder:printcolumn:name=Used,type=string,JSONPath=`.status.usage`
// +kubebuilder:printcolumn:name=Held By,type=string,JSONPath=`.status.heldBy`
// +kubebuilder:printcolumn:name=Waiting,type=integer,JSONPath=`.status.waiting`
// +kubebuilder:printcolumn:name=Next,type=string,JSONPath=`.status.next`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type RunnerQuota struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   RunnerQuotaSpec   `json:"spec"`
	Status RunnerQuotaStatus `json:"status,omitzero,omitempty"`
}

// RunnerQuotaList is a list of RunnerQuotas.
//
// +kubebuilder:object:root=true
type RunnerQuotaList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []RunnerQuota `json:"items"`
}

// RunnerQuotaSpec says how much room there is, and who shares it.
//
// +kubebuilder:validation:XValidation:rule=`!has(self.shares) || !has(self.limits) || self.shares.all(s, !has(s.reserved) || s.reserved.all(r, r in self.limits))`,message="reserved may name only resources that are in limits",fieldPath=".shares"
type RunnerQuotaSpec struct {
	// Limits are the most that the pools' runners may use together: runners, pods, or any resource that pods request.
	// +kubebuilder:validation:XValidation:rule=`size(self) > 0`,message="must limit at least one resource, such as runners: 60"
	// +kubebuilder:validation:XValidation:rule=`self.all(r, r in ['runners', 'pods', 'cpu', 'memory', 'ephemeral-storage'] || r.startsWith('hugepages-') || r.contains('/') && !r.startsWith('requests.') && !r.startsWith('limits.') && !r.startsWith('count/'))`,message="each key must be runners, pods, or a resource as a pod requests it, such as cpu, memory or nvidia.com/gpu"
	// +kubebuilder:validation:XValidation:rule=`!('runners' in self) || type(self['runners']) != string || !self['runners'].contains('.') && !self['runners'].endsWith('m')`,message="runners must be a whole number"
	Limits corev1.ResourceList `json:"limits"`
	// Shares divide the pools into groups. A pool belongs to the first that matches it, and is outside this
	// quota if none does.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Shares []Share `json:"shares"`
}

// Share is a group of pools that takes turns with the others as one.
type Share struct {
	// Name appears in statuses and metrics.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	Name string `json:"name"`
	// Pools are patterns of the form NAMESPACE/NAME, in which * stands for any characters.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=127
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9*-]+/[a-z0-9.*-]+$`
	Pools []string `json:"pools"`
	// Priority decides first: free room goes to the highest that has queued jobs.
	// +kubebuilder:validation:Minimum=-1000000000
	// +kubebuilder:validation:Maximum=1000000000
	Priority int32 `json:"priority,omitempty"`
	// Weight is the share's part of the room, against others of its priority that have queued jobs.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	Weight *int32 `json:"weight,omitempty"`
	// Reserved is room that no other share may use, even while this one does not.
	Reserved corev1.ResourceList `json:"reserved,omitempty"`
}

// RunnerQuotaStatus holds who uses the room, and the grants that keep the pools within it.
type RunnerQuotaStatus struct {
	// ObservedGeneration is the generation of the spec that was last shared out.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Used is what all runners under the quota use.
	Used corev1.ResourceList `json:"used,omitempty"`
	// Usage puts that beside the limits, in words.
	Usage string `json:"usage,omitempty"`
	// HeldBy names the shares that use the most of the scarcest resource.
	HeldBy string `json:"heldBy,omitempty"`
	// Waiting is the number of queued jobs that have no runner for lack of this quota's room.
	// +optional
	Waiting int32 `json:"waiting"`
	// Next is the waiting share whose turn it is.
	Next string `json:"next,omitempty"`
	// Contended is true while any pool lacks room, for a job or for standby, or must give some back.
	Contended bool `json:"contended,omitempty"`
	// Shares has an entry for each share of the spec.
	Shares []ShareStatus `json:"shares,omitempty"`
	// Grants say which runners each pool may create.
	Grants []Grant `json:"grants,omitempty"`
}

// ShareStatus is how one share stands.
type ShareStatus struct {
	// Name is the share's name.
	Name string `json:"name"`
	// Used is what the share's runners use.
	Used corev1.ResourceList `json:"used,omitempty"`
	// Fair is the share's part of the limits by weight, or its reserve if that is more.
	Fair corev1.ResourceList `json:"fair,omitempty"`
	// Borrowed is what it uses above that.
	Borrowed corev1.ResourceList `json:"borrowed,omitempty"`
	// Waiting is the number of its queued jobs that have no runner for lack of this quota's room.
	Waiting int32 `json:"waiting,omitempty"`
}

// Grant lets a pool create the runners whose numbers go up to a bound. Each number counts against the
// quota until its runner is Finished, whether or not that runner exists yet.
type Grant struct {
	// Pool is NAMESPACE/NAME.
	Pool string `json:"pool"`
	// UID tells the pool from earlier ones of its name.
	UID types.UID `json:"uid"`
	// Through is the highest number that is granted. It only rises.
	Through int64 `json:"through"`
	// Cost is the most that a runner may cost.
	Cost corev1.ResourceList `json:"cost,omitempty"`
	// From is the first number that was granted at that cost.
	From int64 `json:"from,omitempty"`
	// EarlierCost is the most that a runner with a lower number may have cost.
	EarlierCost corev1.ResourceList `json:"earlierCost,omitempty"`
}
