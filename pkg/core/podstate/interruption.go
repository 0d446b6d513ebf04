package podstate

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// noticeTime is how long before its first sign an interruption may have begun: Kubernetes waits 50 s
// for a silent node, and a pod that vanishes unseen is missed by the next sweep.
const noticeTime = 90 * time.Second

// drainTaints mark a node that is being emptied. Karpenter and cluster-autoscaler do not cordon.
var drainTaints = []string{"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler"}

// Draining tells whether a node is cordoned, or an autoscaler is about to remove it.
func Draining(node *corev1.Node) bool {
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(drainTaints, t.Key) })
}

// interruptedAt gives the earliest time at which the cluster may have stopped a pod, or zero if it has not.
func interruptedAt(pod *corev1.Pod, now time.Time) time.Time {
	since := func(c corev1.PodCondition) time.Time {
		if at := c.LastTransitionTime.Time; !at.IsZero() && at.Before(now) {
			return at
		}
		return now
	}
	ready, disruption := condition(pod, corev1.PodReady), condition(pod, corev1.DisruptionTarget)
	switch {
	// A kubelet changes both conditions. Only the node controller, speaking for a silent node, changes Ready alone.
	case ready.Status == corev1.ConditionFalse && ready.Reason != "ReadinessGatesNotReady" && condition(pod, corev1.ContainersReady).Status == corev1.ConditionTrue,
		Lost(pod, now):
		return since(ready).Add(-noticeTime)
	case !Read(pod, now).Ended:
		return time.Time{}
	// The garbage collector comes for a pod only some time after its node has gone.
	case disruption.Status == corev1.ConditionTrue && disruption.Reason == "DeletionByPodGC":
		return since(disruption).Add(-noticeTime)
	case disruption.Status == corev1.ConditionTrue:
		return since(disruption)
	// A pod that passes its own limit on disk is evicted too, but that is its job's doing.
	case pod.Status.Reason == "Evicted" && !strings.Contains(pod.Status.Message, "limit"),
		slices.Contains([]string{"Terminated", "NodeShutdown", "NodeLost"}, pod.Status.Reason):
		return since(ready).Add(-noticeTime)
	}
	return time.Time{}
}

// MayBeInterrupted tells whether a runner has a pod whose end is not on record yet.
func MayBeInterrupted(r *record.Runner) bool {
	return r.Live() && r.Phase != v1alpha1.RunnerRequested && r.ExitedAt.IsZero()
}

// noteInterruption keeps the first time that it sees, and forgets it if a silent node comes back.
// That a pod is gone says nothing, since a person may have deleted it.
func noteInterruption(r *record.Runner, pod *corev1.Pod, now time.Time) bool {
	if pod == nil || !MayBeInterrupted(r) {
		return false
	}
	at := interruptedAt(pod, now)
	if at.IsZero() == r.InterruptedAt.IsZero() {
		return false
	}
	// The pod of a runner that was retired first is deleted by reap, which sets no condition.
	if !at.IsZero() && r.Ending() && pod.DeletionTimestamp != nil && !disrupted(pod) {
		return false
	}
	r.InterruptedAt = at
	return true
}

func disrupted(pod *corev1.Pod) bool {
	return condition(pod, corev1.DisruptionTarget).Status == corev1.ConditionTrue
}

// NodeLost tells whether a node, which is nil if it is gone, has stopped working.
func NodeLost(node *corev1.Node) bool {
	return node == nil || slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
	})
}

// NoteVanished notes an interruption of a runner whose pod went before its end was seen, if the pod's
// last state, or else the loss of its node, shows that the cluster did it.
func NoteVanished(r *record.Runner, last *corev1.Pod, nodeLost bool, now time.Time) bool {
	if !MayBeInterrupted(r) || !r.InterruptedAt.IsZero() {
		return false
	}
	ended := Read(last, now).Ended
	switch at := interruptedAt(last, now); {
	case !at.IsZero() && (disrupted(last) || !r.Ending()):
		r.InterruptedAt = at
	case disrupted(last), nodeLost && !ended && !r.Ending():
		r.InterruptedAt = now.Add(-noticeTime)
	default:
		return false
	}
	if why, evicted := eviction(last); evicted {
		r.Retire(record.Evicted, why, now)
	} else {
		r.Retire(record.PodLost, "its node stopped answering", now)
	}
	return true
}
