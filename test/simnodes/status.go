package simnodes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"startline.dev/startline/test/simclock"
)

const apiRetry = 200 * time.Millisecond

func (w *worker) now() metav1.Time { return metav1.NewTime(w.nodes.config.Clock.Now()) }

// admit writes the kubelet's first status.
func (w *worker) admit() {
	spec := w.pod().Spec
	reason := "ContainerCreating"
	if len(spec.InitContainers) > 0 {
		reason = "PodInitializing"
	}
	waiting := func(containers []corev1.Container) (statuses []corev1.ContainerStatus) {
		for _, container := range containers {
			statuses = append(statuses, corev1.ContainerStatus{
				Name: container.Name, Image: container.Image, Started: new(false),
				State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}},
			})
		}
		return statuses
	}
	w.status.Phase, w.status.StartTime = corev1.PodPending, new(w.now())
	w.status.InitContainerStatuses, w.status.ContainerStatuses = waiting(spec.InitContainers), waiting(spec.Containers)
	w.setCondition(corev1.PodScheduled, true, "", "")
	w.setCondition(corev1.PodReadyToStartContainers, false, "", "")
	w.setCondition(corev1.PodInitialized, len(spec.InitContainers) == 0, "", "")
	w.setReady(false, "ContainersNotReady")
	w.writeStatus()
}

// reject leaves a reason and no container status.
func (w *worker) reject(reason string) {
	w.status.Phase, w.status.Reason, w.status.StartTime = corev1.PodFailed, reason, new(w.now())
	w.status.Message = "Pod was rejected: the node cannot run it"
	w.writeStatus()
}

func (w *worker) firstContainer() *corev1.Container {
	spec := &w.pod().Spec
	if len(spec.InitContainers) > 0 {
		return &spec.InitContainers[0]
	}
	return &spec.Containers[0]
}

func (w *worker) containerStatuses() (all []*corev1.ContainerStatus) {
	for _, statuses := range [][]corev1.ContainerStatus{w.status.InitContainerStatuses, w.status.ContainerStatuses} {
		for i := range statuses {
			all = append(all, &statuses[i])
		}
	}
	return all
}

func (w *worker) containerStatus(name string) *corev1.ContainerStatus {
	all := w.containerStatuses()
	return all[slices.IndexFunc(all, func(status *corev1.ContainerStatus) bool { return status.Name == name })]
}

func (w *worker) reportWaiting(container *corev1.Container, reason, message string) {
	if slices.ContainsFunc(w.pod().Spec.Containers, func(c corev1.Container) bool { return c.Name == container.Name }) {
		w.initialize()
	}
	w.containerStatus(container.Name).State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
	w.writeStatus()
}

// initialize runs the init containers to their end, and starts the sidecars among them.
func (w *worker) initialize() {
	w.startInitContainers(w.pod().Spec.InitContainers)
	w.setCondition(corev1.PodInitialized, true, "", "")
}

func (w *worker) startInitContainers(containers []corev1.Container) {
	for _, container := range containers {
		if status := w.containerStatus(container.Name); status.State.Waiting != nil {
			w.start(status)
			if container.RestartPolicy == nil {
				w.end(status, termination{})
			}
		}
	}
}

func (w *worker) startContainers() {
	w.initialize()
	for i := range w.status.ContainerStatuses {
		w.start(&w.status.ContainerStatuses[i])
	}
	w.status.Phase = corev1.PodRunning
	w.setReady(true, "")
}

func (w *worker) start(status *corev1.ContainerStatus) {
	status.Ready, status.Started = true, new(true)
	status.ContainerID = fmt.Sprintf("containerd://%s-%s", w.pod().UID, status.Name)
	status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: w.now()}}
}

func (w *worker) end(status *corev1.ContainerStatus, exit termination) {
	reason := "Completed"
	if exit.code != 0 {
		reason = "Error"
	}
	terminated := &corev1.ContainerStateTerminated{
		ExitCode: int32(exit.code), Reason: cmp.Or(exit.reason, reason), Message: exit.message, ContainerID: status.ContainerID,
	}
	if status.State.Running != nil {
		terminated.StartedAt, terminated.FinishedAt = status.State.Running.StartedAt, w.now()
	}
	status.Ready, status.Started, status.State = false, new(false), corev1.ContainerState{Terminated: terminated}
}

// endRunner leaves the pod Running if it has another ordinary container.
func (w *worker) endRunner(exit termination) {
	w.end(w.containerStatus(runnerName), exit)
	w.setReady(false, "ContainersNotReady")
	if len(w.status.ContainerStatuses) == 1 {
		w.stopContainers()
	}
}

// stopContainers ends whatever has not ended, and gives the pod its final phase.
func (w *worker) stopContainers() {
	if w.status.Phase == corev1.PodSucceeded || w.status.Phase == corev1.PodFailed {
		return
	}
	for _, status := range w.containerStatuses() {
		switch {
		case status.State.Running != nil:
			w.end(status, termination{})
		case status.State.Waiting != nil:
			w.end(status, termination{exitKilled, "ContainerStatusUnknown", "The container could not be located when the pod was terminated"})
		}
	}
	if slices.ContainsFunc(w.status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Terminated.ExitCode != 0 }) {
		w.status.Phase = corev1.PodFailed
		w.setReady(false, "PodFailed")
	} else {
		w.status.Phase = corev1.PodSucceeded
		w.setReady(false, "PodCompleted")
	}
	w.setCondition(corev1.PodReadyToStartContainers, false, "", "")
}

func (w *worker) reportEviction() {
	const message = "The node was low on resource: memory."
	w.stopContainers()
	w.status.Phase, w.status.Reason, w.status.Message = corev1.PodFailed, "Evicted", message
	w.setCondition(corev1.DisruptionTarget, true, corev1.PodReasonTerminationByKubelet, message)
	w.writeStatus()
}

func (w *worker) setReady(ready bool, reason string) {
	w.setCondition(corev1.ContainersReady, ready, reason, "")
	w.setCondition(corev1.PodReady, ready, reason, "")
}

func (w *worker) setCondition(kind corev1.PodConditionType, holds bool, reason, message string) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message, LastTransitionTime: w.now()}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	at := slices.IndexFunc(w.status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if at < 0 {
		w.status.Conditions = append(w.status.Conditions, condition)
		return
	}
	if before := w.status.Conditions[at]; before.Status == condition.Status {
		condition.LastTransitionTime = before.LastTransitionTime
	}
	w.status.Conditions[at] = condition
}

// writeStatus writes only a status that has changed, as the kubelet does.
func (w *worker) writeStatus() {
	pod := w.pod()
	patch, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   corev1.PodStatus  `json:"status"`
	}{metav1.ObjectMeta{UID: pod.UID}, w.status})
	if err != nil {
		panic(err)
	}
	if string(patch) == w.written {
		return
	}
	w.written = string(patch)
	w.call(func(ctx context.Context) error {
		_, err := w.nodes.config.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	})
}

func (w *worker) delete(graceSeconds *int64) {
	pod := w.pod()
	options := metav1.DeleteOptions{GracePeriodSeconds: graceSeconds, Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	w.call(func(ctx context.Context) error {
		return w.nodes.config.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
	})
}

// call outlasts a restart of the API server. It gives up if the pod is gone or has been replaced.
func (w *worker) call(request func(context.Context) error) {
	w.nodes.calls.Add(1)
	defer w.nodes.calls.Add(-1)
	for w.exists.Err() == nil {
		err := request(w.exists)
		if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			return
		}
		if apierrors.IsInvalid(err) {
			log.Printf("simnodes: %v", err)
			return
		}
		simclock.Wait(w.exists, clock.RealClock{}, apiRetry)
	}
}
