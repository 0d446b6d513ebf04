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
// +kubebuilder:printcolumn:name=Pool,type=string,JSONPath=`.metadata.labels.startline\.dev/pool`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.metadata.labels.startline\.dev/phase`
// +kubebuilder:printcolumn:name=Job,type=string,JSONPath=`.metadata.annotations.startline\.dev/job`
// +kubebuilder:printcolumn:name=Waiting,type=string,JSONPath=`.metadata.annotations.startline\.dev/waiting`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.metadata.annotations.startline\.dev/reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=GitHub-ID,type=string,JSONPath=`.metadata.annotations.startline\.dev/github-id`,priority=1
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.metadata.annotations.startline\.dev/node`,priority=1
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.metadata.annotations.startline\.dev/message`,priority=1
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
