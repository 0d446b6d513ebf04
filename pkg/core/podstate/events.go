package podstate

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/core/record"
)

// ObserveEvents notes on a runner what only its pod's Events tell, such as a volume that cannot be mounted
// or a sandbox that cannot be made, and reports whether that changed it. Only the latest Event counts,
// since a pod that has moved on to pulling its images has got past the earlier ones.
func ObserveEvents(r *record.Runner, pod *corev1.Pod, events []corev1.Event, now time.Time) bool {
	if pod == nil || pod.Spec.NodeName == "" || Read(pod, now) != (State{}) || r.Waiting != "" && r.Waiting != record.PodSetupFailed {
		return false
	}
	events = slices.DeleteFunc(slices.Clone(events), func(e corev1.Event) bool {
		return e.InvolvedObject.UID != pod.UID || e.Reason == "Scheduled" || e.Reason == "FailedScheduling" || aboutOwnSecret(pod, e.Message)
	})
	if len(events) == 0 {
		return false
	}
	last := slices.MaxFunc(events, func(a, b corev1.Event) int {
		// Times are whole seconds. Normal wins a tie, so that a pod is not blamed on a guess.
		return cmp.Or(lastSeen(a).Compare(lastSeen(b)), cmp.Compare(b.Type, a.Type))
	})
	if last.Type != corev1.EventTypeWarning {
		return r.Wait("", "", now)
	}
	return r.Wait(record.PodSetupFailed, last.Reason+": "+last.Message, now)
}

func lastSeen(e corev1.Event) time.Time {
	if e.Series != nil {
		return e.Series.LastObservedTime.Time
	}
	return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time)
}
