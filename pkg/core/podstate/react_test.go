package podstate

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

func TestReact(t *testing.T) {
	at := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	podIn := func(state corev1.ContainerState) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "linux-3f9c2-1"},
			Status:     corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "runner", State: state}}},
		}
	}
	pending, running := podIn(corev1.ContainerState{}), podIn(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	exited := podIn(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}})
	early := podIn(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: `secret "linux-3f9c2-1" not found`}})
	in := func(phase v1alpha1.RunnerPhase) *record.Runner { return &record.Runner{Phase: phase, RequestedAt: at} }
	for name, tc := range map[string]struct {
		runner *record.Runner
		pod    *corev1.Pod
		want   Reaction
	}{
		"a new pod":                          {in(v1alpha1.RunnerRequested), pending, Reaction{}},
		"a pod with no record":               {nil, running, Reaction{Resend: events.RunnerRetired}},
		"a pod made after its runner ended":  {in(v1alpha1.RunnerFinished), pending, Reaction{Resend: events.RunnerRetired}},
		"a pod deleted before it registered": {in(v1alpha1.RunnerRequested), nil, Reaction{Resend: events.RunnerRequested}},
		"a pod that missed its Secret":       {in(v1alpha1.RunnerStarting), early, Reaction{Wake: true}},
		"a pod that started":                 {in(v1alpha1.RunnerStarting), running, Reaction{Observe: true}},
		"the same again":                     {&record.Runner{Phase: v1alpha1.RunnerIdle, RunningAt: at}, running, Reaction{}},
		"an exit that is on record":          {&record.Runner{Phase: v1alpha1.RunnerRetiring, ExitedAt: at}, exited, Reaction{Observe: true}},
		"a pod that reap deleted":            {&record.Runner{Phase: v1alpha1.RunnerFinished, ExitedAt: at}, nil, Reaction{}},
	} {
		if got := React(tc.runner, tc.pod, at); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}
