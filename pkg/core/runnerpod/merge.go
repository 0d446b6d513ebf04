package runnerpod

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

func indexOf(containers []corev1.Container, name string) int {
	return slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name })
}

// find points into containers, or is nil.
func find(containers []corev1.Container, name string) *corev1.Container {
	if i := indexOf(containers, name); i >= 0 {
		return &containers[i]
	}
	return nil
}

func runnerOf(pod *corev1.Pod) *corev1.Container { return find(pod.Spec.Containers, Container) }

func hasEnv(container *corev1.Container, name string) bool {
	return slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == name })
}

// envValue is a variable's literal value, or empty.
func envValue(container *corev1.Container, name string) (value string) {
	for _, variable := range container.Env {
		if variable.Name == name {
			value = variable.Value
		}
	}
	return value
}

// addEnv adds the variables that the container lacks. They go first, so that its own can refer to them.
func addEnv(container *corev1.Container, defaults ...corev1.EnvVar) {
	missing := slices.DeleteFunc(defaults, func(v corev1.EnvVar) bool { return hasEnv(container, v.Name) })
	container.Env = slices.Concat(missing, container.Env)
}

// addMounts adds each mount unless the container uses its volume or its path already.
func addMounts(container *corev1.Container, defaults ...corev1.VolumeMount) {
	for _, mount := range defaults {
		if !slices.ContainsFunc(container.VolumeMounts, func(own corev1.VolumeMount) bool {
			return own.Name == mount.Name || path.Clean(own.MountPath) == mount.MountPath
		}) {
			container.VolumeMounts = append(container.VolumeMounts, mount)
		}
	}
}

// FindVolume points into the spec's volumes, or is nil.
func FindVolume(spec *corev1.PodSpec, name string) *corev1.Volume {
	if i := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }); i >= 0 {
		return &spec.Volumes[i]
	}
	return nil
}

// addVolume adds a volume unless the pod has one of that name.
func addVolume(pod *corev1.Pod, name string, source corev1.VolumeSource) {
	if FindVolume(&pod.Spec, name) == nil {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	}
}

func fromSecret(name, key string) *corev1.EnvVarSource {
	return &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
		LocalObjectReference: corev1.LocalObjectReference{Name: name}, Key: key,
	}}
}
