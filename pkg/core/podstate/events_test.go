package podstate

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

func TestObserveEvents(t *testing.T) {
	event := func(kind, reason, message string, age time.Duration) corev1.Event {
		return corev1.Event{Type: kind, Reason: reason, Message: message, LastTimestamp: metav1.NewTime(noon.Add(-age))}
	}
	mount, pulling := event("Warning", "FailedMount", "no such volume", time.Minute), event("Normal", "Pulling", "an image", 0)
	earlier := mount
	earlier.InvolvedObject.UID = "an earlier pod"
	for name, c := range map[string]struct {
		from   record.Reason
		events []corev1.Event
		want   record.Reason
	}{
		"a volume that cannot be mounted": {"", []corev1.Event{mount, event("Normal", "Scheduled", "to a node", 0)}, record.PodSetupFailed},
		"one that has been since":         {record.PodSetupFailed, []corev1.Event{pulling, mount}, ""},
		"a past wait for a node":          {"", []corev1.Event{event("Warning", "FailedScheduling", "no node", 0)}, ""},
		"the runner's late Secret":        {"", []corev1.Event{event("Warning", "Failed", `secret "linux-3f9c2-1" not found`, 0)}, ""},
		"another pod of the name":         {"", []corev1.Event{earlier}, ""},
		"a cause that the status gave":    {record.ImagePull, []corev1.Event{pulling}, record.ImagePull},
	} {
		r := &record.Runner{Phase: v1alpha1.RunnerStarting, Waiting: c.from}
		if changed := ObserveEvents(r, podOf(t, onNode), c.events, noon); r.Waiting != c.want || changed != (c.from != c.want) {
			t.Errorf("%s: waits for %q, changed = %t; want %q", name, r.Waiting, changed, c.want)
		}
	}
}
