package v1alpha1

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
)

// PodTemplate is the part of a runner pod that the user chooses.
type PodTemplate struct {
	// Metadata holds the pod's labels and annotations.
	Metadata PodMetadata `json:"metadata,omitzero,omitempty"`
	// Spec is a pod's spec; every field is optional.
	Spec corev1.PodSpec `json:"spec,omitzero,omitempty"`

	unreadable string `json:"-"`
}

// PodMetadata holds a runner pod's labels and annotations.
type PodMetadata struct {
	// Labels go on every pod of the pool.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations go on every pod of the pool.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// UnmarshalJSON never fails. The schema admits a few values that Go's types do not, such as a port
// beyond 32 bits, and one such pool must not make the list of all pools unreadable.
func (t *PodTemplate) UnmarshalJSON(data []byte) error {
	type plain PodTemplate
	*t = PodTemplate{}
	if err := json.Unmarshal(data, (*plain)(t)); err != nil {
		*t = PodTemplate{unreadable: err.Error()}
	}
	return nil
}

// Unreadable tells why the template could not be decoded, or is empty.
func (t *PodTemplate) Unreadable() string {
	if t == nil {
		return ""
	}
	return t.unreadable
}
