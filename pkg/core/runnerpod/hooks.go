package runnerpod

import (
	_ "embed" // For the two scripts.
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// HooksAccount is the service account of a pool in kubernetes mode whose template names none.
const HooksAccount = "startline-hooks"

const (
	envHooks               = "ACTIONS_RUNNER_CONTAINER_HOOKS"
	envHookTemplate        = "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE"
	envRunnerImage         = "ACTIONS_RUNNER_IMAGE"
	envCredentialsTemplate = "STARTLINE_HOOK_TEMPLATE_WITH_CREDENTIALS"

	hookVolume = "startline-hook-template"
)

// ExitNoAPIServer is the exit code of start.sh when the API server cannot be reached.
const ExitNoAPIServer = 69

var (
	//go:embed start.sh
	startScript string
	//go:embed adapter.js
	adapter string
)

// UsesHooks tells whether a pod's runner makes pods and Secrets of its own.
func UsesHooks(pod *corev1.Pod) bool {
	runner := runnerOf(pod)
	return runner != nil && hasEnv(runner, envHooks)
}

// addHooks makes the runner start a job's containers as pods, through GitHub's container hooks.
func addHooks(pod *corev1.Pod) {
	if serviceAccount(&pod.Spec) == "" {
		pod.Spec.ServiceAccountName = HooksAccount
	}
	runner := runnerOf(pod)
	addEnv(runner,
		corev1.EnvVar{Name: "ACTIONS_RUNNER_POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
		corev1.EnvVar{Name: "ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER", Value: "true"},
	)
	// The hooks look for the claim POD-work, which is what an ephemeral volume named work gets.
	if work := FindVolume(&pod.Spec, WorkVolume); work != nil && work.Ephemeral != nil {
		addEnv(runner, corev1.EnvVar{Name: envHooks, Value: runnerHome + "/k8s/index.js"})
		addMounts(runner, workMount)
	} else {
		addEnv(runner,
			corev1.EnvVar{Name: envHooks, Value: runnerHome + "/k8s-novolume/index.js"},
			corev1.EnvVar{Name: envRunnerImage, Value: runner.Image},
		)
	}
	// A hook of another kind is the template's own affair.
	if strings.HasSuffix(envValue(runner, envHooks), ".js") {
		serveToHooks(pod, "adapter.js", "hook-adapter", adapter)
		runner.Command = slices.Concat([]string{"bash", "-c", startScript, Container}, runner.Command)
	}
	if hasEnv(runner, envHookTemplate) {
		return
	}
	template := jobPodTemplate(pod)
	addEnv(runner, corev1.EnvVar{Name: envHookTemplate, Value: serveToHooks(pod, "template.yaml", "hook-template", template.String())})
	if len(template.Spec.ImagePullSecrets) > 0 {
		template.Spec.ImagePullSecrets = nil
		path := serveToHooks(pod, "with-credentials.yaml", "hook-template-with-credentials", template.String())
		addEnv(runner, corev1.EnvVar{Name: envCredentialsTemplate, Value: path})
	}
}

// hookTemplate is what the hooks merge into the pods that they make. A corev1.PodSpec will not do:
// the hooks fail on its "containers: null".
type hookTemplate struct {
	Metadata v1alpha1.PodMetadata `json:"metadata"`
	Spec     struct {
		NodeSelector     map[string]string             `json:"nodeSelector,omitempty"`
		Affinity         *corev1.Affinity              `json:"affinity,omitempty"`
		Tolerations      []corev1.Toleration           `json:"tolerations,omitempty"`
		RuntimeClassName *string                       `json:"runtimeClassName,omitempty"`
		ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	} `json:"spec"`
}

// String gives JSON, which is YAML too. Plain data cannot make the encoder fail.
func (t hookTemplate) String() string {
	data, _ := json.Marshal(t)
	return string(data)
}

// jobPodTemplate places and protects a job's pods as the runner's own is.
func jobPodTemplate(pod *corev1.Pod) (t hookTemplate) {
	spec := &pod.Spec
	t.Metadata.Labels, t.Metadata.Annotations = map[string]string{v1alpha1.LabelDisruptionBudget: pod.Labels[v1alpha1.LabelPool]}, doNotEvict
	t.Spec.NodeSelector, t.Spec.Affinity, t.Spec.Tolerations = spec.NodeSelector, spec.Affinity, spec.Tolerations
	t.Spec.RuntimeClassName, t.Spec.ImagePullSecrets = spec.RuntimeClassName, spec.ImagePullSecrets
	// The hooks then keep the pod beside its volume with an affinity of their own, which this one would replace.
	if runner := runnerOf(pod); envValue(runner, "ACTIONS_RUNNER_USE_KUBE_SCHEDULER") == "true" && !hasEnv(runner, envRunnerImage) {
		t.Spec.Affinity = nil
	}
	return t
}

// serveToHooks gives the runner a file, and returns its path. Serving it from an annotation needs no further object.
func serveToHooks(pod *corev1.Pod, file, key, content string) (path string) {
	const folder = "/etc/startline/hooks"
	key = v1alpha1.GroupVersion.Group + "/" + key
	pod.Annotations[key] = content
	addVolume(pod, hookVolume, corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{}})
	source := FindVolume(&pod.Spec, hookVolume).DownwardAPI
	source.Items = append(source.Items, corev1.DownwardAPIVolumeFile{
		Path: file, FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + key + "']"},
	})
	addMounts(runnerOf(pod), corev1.VolumeMount{Name: hookVolume, MountPath: folder, ReadOnly: true})
	return folder + "/" + file
}
