package podstate

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// Slow is how long a runner may stay in a passing phase before it gets a second look. Until then its
// scheduling is not recorded, which spares a burst one write for each runner.
const Slow = 15 * time.Second

// Observe brings a runner in line with its pod, which is nil if it is gone, and reports whether that changed it.
func Observe(r *record.Runner, pod *corev1.Pod, now time.Time) bool {
	state := Read(pod, now)
	var changed bool
	noted := noteInterruption(r, pod, now)
	// The runner program may exit with 0 when it is stopped in a job.
	switch inJob := state.Reason == record.Exited && !r.BusyAt.IsZero(); {
	case inJob && !r.InterruptedAt.IsZero():
		state.Reason = record.Evicted
		state.Message, _ = eviction(pod)
	case inJob && pod.DeletionTimestamp != nil:
		state.Reason, state.Message = record.PodLost, "its pod was deleted"
	}
	waitedForNode := r.Waiting == record.Unschedulable
	switch {
	case !r.Live(), pod == nil && r.Phase == v1alpha1.RunnerRequested:
	case state.Ended:
		changed = end(r, state, now)
	case pod.DeletionTimestamp != nil:
		// A job may use the rest of the pod's grace period.
		changed = r.Phase != v1alpha1.RunnerBusy && r.Retire(record.PodLost, "its pod was deleted", now)
	case state.Running:
		changed = run(r, now)
	case r.Pending() && !r.Blocked():
		changed = wait(r, pod, state, now)
	}
	if changed && pod != nil && pod.Spec.NodeName != "" && r.Node == "" {
		r.Node, r.ScheduledAt = pod.Spec.NodeName, condition(pod, corev1.PodScheduled).LastTransitionTime.Time
		// That time is by another clock, and must not charge a wait for a node to the start-up deadline.
		if r.ScheduledAt.IsZero() || waitedForNode {
			r.ScheduledAt = now
		}
	}
	return changed || noted
}

// Differs tells whether Observe would change the runner.
func Differs(r *record.Runner, pod *corev1.Pod, now time.Time) bool {
	trial := *r
	return Observe(&trial, pod, now)
}

func end(r *record.Runner, state State, now time.Time) bool {
	if !r.ExitedAt.IsZero() {
		return false
	}
	r.ExitedAt, r.ExitCode = now, state.ExitCode
	r.Retire(state.Reason, state.Message, now)
	return true
}

func run(r *record.Runner, now time.Time) bool {
	if !r.RunningAt.IsZero() || r.Phase == v1alpha1.RunnerRequested || r.Ending() {
		return false
	}
	r.Wait("", "", now)
	r.RunningAt = now
	if r.Phase == v1alpha1.RunnerStarting {
		r.Phase = v1alpha1.RunnerIdle
	}
	return true
}

func wait(r *record.Runner, pod *corev1.Pod, state State, now time.Time) bool {
	slow := now.Sub(r.RequestedAt) >= Slow
	// The status shows no trouble between two attempts at an image or a sidecar, and never that of a volume.
	retrying := r.Waiting.BlocksContainer() && r.Waiting != record.ContainerConfig && state.Reason == "" && !state.MissedSecret
	if retrying || state.Reason == record.Unschedulable && !slow {
		return false
	}
	since := now
	// The refusal is recorded late, so its time is the scheduler's, if that clock is plausible.
	if refused := condition(pod, corev1.PodScheduled).LastTransitionTime.Time; state.Reason == record.Unschedulable && !refused.IsZero() && refused.Before(now) {
		since = slices.MaxFunc([]time.Time{refused, r.RequestedAt}, time.Time.Compare)
	}
	return r.Wait(state.Reason, state.Message, since) || slow && pod.Spec.NodeName != "" && r.Node == ""
}

// Essence is the part of a pod that this package reads. It leaves out the env, which may hold secrets.
func Essence(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion, DeletionTimestamp: pod.DeletionTimestamp,
			Labels: map[string]string{v1alpha1.LabelPool: pod.Labels[v1alpha1.LabelPool]}, OwnerReferences: pod.OwnerReferences,
		},
		Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName},
		Status: corev1.PodStatus{
			Phase: pod.Status.Phase, Reason: pod.Status.Reason, Message: pod.Status.Message, Conditions: pod.Status.Conditions,
			InitContainerStatuses: containerStates(pod.Status.InitContainerStatuses), ContainerStatuses: containerStates(pod.Status.ContainerStatuses),
		},
	}
}

func containerStates(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	var states []corev1.ContainerStatus
	for _, status := range statuses {
		states = append(states, corev1.ContainerStatus{
			Name: status.Name, Image: status.Image, State: withoutMessage(status.State), LastTerminationState: withoutMessage(status.LastTerminationState),
		})
	}
	return states
}

func withoutMessage(state corev1.ContainerState) corev1.ContainerState {
	if state = *state.DeepCopy(); state.Terminated != nil {
		state.Terminated.Message = ""
	}
	return state
}
