package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// LabelDisruptionBudget has a pool's name on the pods that its PodDisruptionBudget covers: runners and their jobs' pods.
const LabelDisruptionBudget = "startline.dev/disruption-budget"

// KeepFailedPods bounds the pods that stay after their runner has failed.
type KeepFailedPods struct {
	// Count is how many of the newest stay.
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Count int32 `json:"count,omitempty"`
	// Duration is how long each stays.
	// +kubebuilder:default="1h"
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule=`self.matches('^(0|([0-9]+([.][0-9]+)?(h|m|s|ms|us|µs|ns))+)$') && duration(self) > duration('0s') && duration(self) <= duration('24h')`,message="must be a duration above zero and up to 24h, such as 90s or 1h30m"
	Duration *metav1.Duration `json:"duration,omitempty"`
}
