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
	if pod == nil {
		return now.Add(-noticeTime)
	}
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
	case disruption.Status == corev1.ConditionTrue:
		return since(disruption)
	// A pod that passes its own limit on disk is evicted too, but that is its job's doing.
	case pod.Status.Reason == "Evicted" && !strings.Contains(pod.Status.Message, "limit"),
		slices.Contains([]string{"Terminated", "NodeShutdown", "NodeLost"}, pod.Status.Reason):
		return since(ready).Add(-noticeTime)
	}
	return time.Time{}
}

// noteInterruption keeps the first time that it sees, and forgets it if a silent node comes back.
func noteInterruption(r *record.Runner, pod *corev1.Pod, now time.Time) bool {
	at := interruptedAt(pod, now)
	if !r.Live() || r.Phase == v1alpha1.RunnerRequested || !r.ExitedAt.IsZero() || at.IsZero() == r.InterruptedAt.IsZero() {
		return false
	}
	// The pod of a runner that was retired first vanishes because reap deletes it.
	if !at.IsZero() && r.Ending() && (pod == nil || pod.DeletionTimestamp != nil) {
		return false
	}
	r.InterruptedAt = at
	return true
}
