package podstate

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

// Reaction is what an event about a pod calls for. For most events it is nothing.
type Reaction struct {
	// Resend is the type of an event to send about the runner, in place of all else.
	Resend string
	// Observe is true if the pod must be read, to bring the record in line.
	Observe bool
	// Wake is true if the pod waits to be told that its Secret exists.
	Wake bool
}

// React takes the runner, nil if it has no record, and the event's pod, nil if it was deleted.
func React(runner *record.Runner, pod *corev1.Pod, now time.Time) Reaction {
	state := Read(pod, now)
	leaving := pod == nil || pod.DeletionTimestamp != nil
	switch {
	// The second is a pod that provision made while reap was removing its runner.
	case runner == nil, runner.Ending() && !leaving && !state.Ended && !state.Running:
		return Reaction{Resend: events.RunnerRetired}
	case pod == nil && runner.Phase == v1alpha1.RunnerRequested:
		return Reaction{Resend: events.RunnerRequested}
	}
	return Reaction{
		// An exit that is on record may be the retry of an event whose handler died before telling reap.
		Observe: Differs(runner, pod, now) || state.Ended && !leaving && runner.Live(),
		Wake:    state.MissedSecret && runner.Pending(),
	}
}
