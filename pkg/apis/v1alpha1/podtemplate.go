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
	// +kubebuilder:validation:XValidation:rule=`!has(self.restartPolicy) || self.restartPolicy in ['', 'Never']`,message="must be Never: a runner's config works only once",fieldPath=".restartPolicy",reason=FieldValueForbidden
	// +kubebuilder:validation:XValidation:rule=`!has(self.ephemeralContainers) || size(self.ephemeralContainers) == 0`,message="a pod cannot be created with ephemeral containers",fieldPath=".ephemeralContainers",reason=FieldValueForbidden
	// +kubebuilder:validation:XValidation:rule=`!has(self.initContainers) || self.initContainers.all(c, c.name != 'runner')`,message="the runner belongs under containers",fieldPath=".initContainers",reason=FieldValueForbidden
	// +kubebuilder:validation:XValidation:rule=`!has(self.containers) || self.containers.all(c, c.name != 'runner' || (!has(c.restartPolicy) || c.restartPolicy == 'Never') && (!has(c.restartPolicyRules) || size(c.restartPolicyRules) == 0))`,message="the runner must have no restartPolicy or restartPolicyRules: its config works only once",fieldPath=".containers",reason=FieldValueForbidden
	// +kubebuilder:validation:XValidation:rule=`!has(self.containers) || self.containers.all(c, c.name != 'runner' || !has(c.env) || c.env.all(e, e.name != 'ACTIONS_RUNNER_INPUT_JITCONFIG'))`,message="ACTIONS_RUNNER_INPUT_JITCONFIG is set by startline, to each runner's own config",fieldPath=".containers",reason=FieldValueForbidden
	// +kubebuilder:validation:XValidation:rule=`!has(self.containers) || self.containers.all(c, c.name != 'runner' || !has(c.env) || c.env.all(e, e.name != 'ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE' || has(e.value) && e.value == '1'))`,message="ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE must be '1', or an outdated runner would look healthy",fieldPath=".containers",reason=FieldValueForbidden
	Spec corev1.PodSpec `json:"spec,omitzero,omitempty"`

	// DecodeError backs Unreadable. It is exported because equality.Semantic panics on a field that is not.
	DecodeError string `json:"-"`
}

// PodMetadata holds a runner pod's labels and annotations.
type PodMetadata struct {
	// Labels go on every pod of the pool.
	// +kubebuilder:validation:MaxProperties=256
	// +kubebuilder:validation:XValidation:rule=`self.all(key, !key.startsWith('startline.dev/'))`,message="keys under startline.dev/ are startline's own",reason=FieldValueForbidden
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations go on every pod of the pool.
	// +kubebuilder:validation:MaxProperties=256
	// +kubebuilder:validation:XValidation:rule=`self.all(key, !key.startsWith('startline.dev/'))`,message="keys under startline.dev/ are startline's own",reason=FieldValueForbidden
	Annotations map[string]string `json:"annotations,omitempty"`
}

// UnmarshalJSON never fails. The schema admits a few values that Go's types do not, such as a port
// beyond 32 bits, and one such pool must not make the list of all pools unreadable.
func (t *PodTemplate) UnmarshalJSON(data []byte) error {
	type plain PodTemplate
	*t = PodTemplate{}
	if err := json.Unmarshal(data, (*plain)(t)); err != nil {
		*t = PodTemplate{DecodeError: err.Error()}
	}
	return nil
}

// Unreadable tells why the template could not be decoded, or is empty.
func (t *PodTemplate) Unreadable() string {
	if t == nil {
		return ""
	}
	return t.DecodeError
}
