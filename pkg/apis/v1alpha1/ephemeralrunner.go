package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RunnerPhase is where a runner is in its life. Phases move down this list only, except
// Retiring to Busy when a job got there first.
type RunnerPhase string

// The runner phases. All but Finished hold one of the pool's slots.
const (
	RunnerRequested RunnerPhase = "Requested"
	RunnerStarting  RunnerPhase = "Starting"
	RunnerIdle      RunnerPhase = "Idle"
	RunnerBusy      RunnerPhase = "Busy"
	RunnerRetiring  RunnerPhase = "Retiring"
	RunnerFinished  RunnerPhase = "Finished"
)

// EphemeralRunner records one runner. Its state is in its labels and annotations; it holds no secret.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=slrunner,categories=startline
type EphemeralRunner struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
}

// EphemeralRunnerList is a list of EphemeralRunners.
//
// +kubebuilder:object:root=true
type EphemeralRunnerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []EphemeralRunner `json:"items"`
}

// Phase reads the runner's phase from its label.
func (r *EphemeralRunner) Phase() RunnerPhase { return RunnerPhase(r.Labels[LabelPhase]) }
