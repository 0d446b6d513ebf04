package runnerpod

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// HooksAccount is the service account of a pool in kubernetes mode whose template names none.
const HooksAccount = "startline-hooks"

const (
	envHooks        = "ACTIONS_RUNNER_CONTAINER_HOOKS"
	envHookTemplate = "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE"

	annotationHookTemplate = "startline.dev/hook-template"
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
			corev1.EnvVar{Name: "ACTIONS_RUNNER_IMAGE", Value: runner.Image},
		)
	}
	if !hasEnv(runner, envHookTemplate) {
		protectJobPods(pod)
	}
}

// protectJobPods has the hooks protect from evictithe pods that they make. The hooks read
// a template from a file; serving it from an annotation needs no further object.
func protectJobPods(pod *corev1.Pod) {
	const volume, folder, file = "startline-hook-template", "/etc/startline/hooks", "template.yaml"
	template := "metadata:\n  labels:\n    " + v1alpha1.LabelDisruptionBudget + ": '" + pod.Labels[v1alpha1.LabelPool] + "'\n  annotations:\n"
	for _, key := range slices.Sorted(maps.Keys(doNotEvict)) {
		template += "    " + key + ": '" + doNotEvict[key] + "'\n"
	}
	pod.Annotations[annotationHookTemplate] = template
	addVolume(pod, volume, corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{{
		Path: file, FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + annotationHookTemplate + "']"},
	}}}})
	runner := runnerOf(pod)
	addMounts(runner, corev1.VolumeMount{Name: volume, MountPath: folder, ReadOnly: true})
	addEnv(runner, corev1.EnvVar{Name: envHookTemplate, Value: folder + "/" + file})
}
