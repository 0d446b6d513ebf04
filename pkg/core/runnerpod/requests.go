package runnerpod

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// Requests is what the scheduler sets aside for one of the pool's pods. It is nil if the template is invalid.
func Requests(pool *v1alpha1.RunnerPool) corev1.ResourceList {
	// A new pool has no anchor yet, which makes no difference to the size of its pods.
	anchored := *pool
	anchored.Status.Anchor = "any"
	pod, err := Build(&anchored, "runner", nil)
	if err != nil {
		return nil
	}
	running, peak := corev1.ResourceList{}, corev1.ResourceList{}
	for _, container := range pod.Spec.InitContainers {
		during := added(running, requested(container.Resources))
		if container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			running = during
		}
		raise(peak, during)
	}
	for _, container := range pod.Spec.Containers {
		running = added(running, requested(container.Resources))
	}
	raise(peak, running)
	if whole := pod.Spec.Resources; whole != nil {
		// The pod's limit stands in for its request only where no container has one.
		containers := peak
		peak = requested(*whole)
		maps.Copy(peak, containers)
		maps.Copy(peak, whole.Requests)
	}
	return added(peak, pod.Spec.Overhead)
}

// requested fills in a missing request from its limit, as the API server does.
func requested(resources corev1.ResourceRequirements) corev1.ResourceList {
	list := corev1.ResourceList{}
	maps.Copy(list, resources.Limits)
	maps.Copy(list, resources.Requests)
	return list
}

func added(a, b corev1.ResourceList) corev1.ResourceList {
	sum := a.DeepCopy()
	for name, quantity := range b {
		total := sum[name]
		total.Add(quantity)
		sum[name] = total
	}
	return sum
}

func raise(list, to corev1.ResourceList) {
	for name, quantity := range to {
		if quantity.Cmp(list[name]) > 0 {
			list[name] = quantity
		}
	}
}
