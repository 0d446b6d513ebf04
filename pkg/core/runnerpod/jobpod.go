package runnerpod

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// LabelRunnerPod is the label with which the container hooks name the runner on what they make.
const LabelRunnerPod = "runner-pod"

// HookTemplate is where the container hooks read their template for a job's pod: a key of a ConfigMap, or
// else Text, which is empty if the template cannot be known from outside the pod.
type HookTemplate struct {
	v1alpha1.ConfigMapKey
	Text string
}

// FindHookTemplate gives nil for a pool whose runners make no pods.
func FindHookTemplate(pool *v1alpha1.RunnerPool) *HookTemplate {
	anchored := *pool
	anchored.Status.Anchor = "any"
	pod, err := Build(&anchored, "runner", nil)
	if err != nil || !UsesHooks(pod) {
		return nil
	}
	runner, file := runnerOf(pod), ""
	for _, variable := range runner.Env {
		if variable.Name == envHookTemplate {
			file = path.Clean(variable.Value)
		}
	}
	found, depth := &HookTemplate{}, 0
	for _, mount := range runner.VolumeMounts {
		folder := path.Clean(mount.MountPath)
		rest, inside := strings.CutPrefix(file+"/", folder+"/")
		if volume := FindVolume(&pod.Spec, mount.Name); inside && volume != nil && len(folder) > depth {
			found, depth = templateIn(pod, volume, path.Join(mount.SubPath, rest)), len(folder)
		}
	}
	return found
}

func templateIn(pod *corev1.Pod, volume *corev1.Volume, file string) *HookTemplate {
	var sources []corev1.VolumeProjection
	switch {
	case volume.Projected != nil:
		sources = volume.Projected.Sources
	case volume.ConfigMap != nil:
		sources = append(sources, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: volume.ConfigMap.LocalObjectReference, Items: volume.ConfigMap.Items}})
	case volume.DownwardAPI != nil:
		sources = append(sources, corev1.VolumeProjection{DownwardAPI: &corev1.DownwardAPIProjection{Items: volume.DownwardAPI.Items}})
	}
	found := &HookTemplate{}
	for _, source := range sources {
		if from := source.ConfigMap; from != nil {
			if len(from.Items) == 0 {
				found.Name, found.Key = from.Name, file
			}
			for _, item := range from.Items {
				if item.Path == file {
					return &HookTemplate{ConfigMapKey: v1alpha1.ConfigMapKey{Name: from.Name, Key: item.Key}}
				}
			}
		}
		if from := source.DownwardAPI; from != nil {
			for _, item := range from.Items {
				if item.Path == file && item.FieldRef != nil {
					key := strings.TrimSuffix(strings.TrimPrefix(item.FieldRef.FieldPath, "metadata.annotations['"), "']")
					return &HookTemplate{Text: pod.Annotations[key]}
				}
			}
		}
	}
	return found
}

// ReadJobPod sums up a hook template. One that cannot be read asks for nothing: the hooks make no pod from it.
func ReadJobPod(template string) *v1alpha1.JobPod {
	var pod struct {
		Spec struct {
			Containers []struct{ Resources corev1.ResourceRequirements }
		}
	}
	job := &v1alpha1.JobPod{}
	if yaml.Unmarshal([]byte(template), &pod) == nil {
		for _, container := range pod.Spec.Containers {
			job.Requests, job.Limits = Sum(job.Requests, requested(container.Resources)), Sum(job.Limits, container.Resources.Limits)
		}
	}
	return job
}

// Sum adds lists up. It is nil if they are empty.
func Sum(lists ...corev1.ResourceList) corev1.ResourceList {
	sum := corev1.ResourceList{}
	for _, list := range lists {
		sum = added(sum, list)
	}
	if len(sum) == 0 {
		return nil
	}
	return sum
}

// Limits sums the limits of the containers that a pod runs side by side.
func Limits(pod *corev1.Pod) (limits corev1.ResourceList) {
	for _, container := range pod.Spec.InitContainers {
		if container.RestartPolicy != nil {
			limits = Sum(limits, container.Resources.Limits)
		}
	}
	for _, container := range pod.Spec.Containers {
		limits = Sum(limits, container.Resources.Limits)
	}
	return limits
}

// Usage is what one of the pool's runners will request in all, with its job's pod, and how many pods that is.
func Usage(pool *v1alpha1.RunnerPool) (requests corev1.ResourceList, pods int) {
	if job := pool.Status.JobPod; job != nil {
		return Sum(Requests(pool), job.Requests), 2
	}
	return Requests(pool), 1
}
