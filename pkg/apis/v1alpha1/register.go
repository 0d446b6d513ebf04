// Package v1alpha1 holds the resources of the API group startline.dev.
//
// +kubebuilder:object:generate=true
// +groupName=startline.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "startline.dev", Version: "v1alpha1"}

// AddToScheme registers the resources and their lists.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&RunnerPool{}, &RunnerPoolList{},
		&EphemeralRunner{}, &EphemeralRunnerList{},
		&WorkflowJob{}, &WorkflowJobList{},
		&RunnerQuota{}, &RunnerQuotaList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// Labels that startline puts on its objects.
const (
	// LabelPool names the pool on a runner's record, pod and Secret, and on the pool's anchor.
	LabelPool = "startline.dev/pool"
	// LabelPhase holds a RunnerPhase on an EphemeralRunner, and a JobPhase on a WorkflowJob.
	LabelPhase = "startline.dev/phase"
	// LabelRunner names the runner on a WorkflowJob that one of startline's runners took.
	LabelRunner = "startline.dev/runner"
)
