// Package podstate reads what a runner's pod says, and brings the runner's record in line. It does no I/O.
package podstate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/core/text"
)

const (
	exitOutdated = 7
	// lostAfter is how long past its deletion deadline a pod may last before its node is taken for lost.
	lostAfter = 30 * time.Second
)

// State is what matters about a runner's pod.
type State struct {
	// Running is true while the runner container may be running a job.
	Running bool
	// Ended is true once it never will again: it exited, or the pod failed or is gone.
	Ended bool
	// Reason is why the pod ended, or what it waits for.
	Reason   record.Reason
	Message  string
	ExitCode *int32
	// MissedSecret is true if the kubelet looked for the runner's Secret too early.
	MissedSecret bool
}

// Ours tells whether startline made the pod: a name from an event may be anybody's.
func Ours(pod *corev1.Pod) bool {
	prefix, _ := record.SplitTicket(pod.Name)
	owned := len(pod.OwnerReferences) == 0 || pod.OwnerReferences[0].Name == prefix
	return pod.Labels[v1alpha1.LabelPool] != "" && record.IsTicket(pod.Name) && owned
}

// Lost tells whether a pod was deleted long ago, and its node has not let go of it.
func Lost(pod *corev1.Pod, now time.Time) bool {
	return pod.DeletionTimestamp != nil && now.Sub(pod.DeletionTimestamp.Time) > lostAfter
}

// Read gives the state of a pod, which is nil if it is gone.
func Read(pod *corev1.Pod, now time.Time) State {
	if pod == nil {
		return State{Ended: true, Reason: record.PodLost, Message: "its pod was deleted"}
	}
	var runner corev1.ContainerState
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == runnerpod.Container {
			runner = status.State
		}
	}
	switch {
	case runner.Terminated != nil:
		return exited(pod, runner.Terminated)
	case pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded:
		return failed(pod)
	case Lost(pod, now):
		return State{Ended: true, Reason: record.PodLost, Message: "its node stopped answering"}
	case runner.Running != nil:
		return State{Running: true}
	default:
		return waiting(pod)
	}
}

func exited(pod *corev1.Pod, exit *corev1.ContainerStateTerminated) State {
	state := State{Ended: true, ExitCode: new(exit.ExitCode)}
	why, evicted := eviction(pod)
	switch {
	case exit.Reason == "OOMKilled":
		state.Reason, state.Message = record.OutOfMemory, "the runner container ran out of memory"
	case exit.ExitCode == 0:
		state.Reason = record.Exited
	case evicted:
		state.Reason, state.Message = record.Evicted, why
	case pod.DeletionTimestamp != nil:
		state.Reason, state.Message = record.PodLost, "its pod was deleted"
	case exit.ExitCode == runnerpod.ExitNoAPIServer:
		state.Reason, state.Message = record.APIServerUnreachable, "its pod cannot reach the API server, which the container hooks need"
	case exit.ExitCode == exitOutdated:
		state.Reason, state.Message = record.Outdated, "GitHub refuses the runner's version"
	default:
		state.Reason, state.Message = record.Crashed, fmt.Sprintf("the runner container exited with code %d", exit.ExitCode)
		// Any other message is written by the job, and may hold its secrets.
		if exit.Reason == "StartError" || exit.Reason == "ContainerCannotRun" {
			state.Message += ": " + exit.Message
		}
	}
	return state
}

// SaysOutdated tells whether a line of the runner's log is GitHub's refusal of its version.
// Some versions go on retrying after it, online but unable to take a job.
func SaysOutdated(line string) bool {
	return strings.Contains(line, "is deprecated and cannot receive messages")
}

// ConnectError follows a runner's log line by line. It gives the latest error in connecting to GitHub, or
// the empty string once the runner has connected. last is its result for the line before.
func ConnectError(last, line string) string {
	if _, cause, found := strings.Cut(line, "Runner connect error: "); found {
		cause, _, _ = strings.Cut(cause, " Retrying until")
		// The error may quote a proxy's URL, with its password.
		return text.Truncate(userInfo.ReplaceAllString(cause, "://"), 300)
	}
	if SaysListening(line) {
		return ""
	}
	return last
}

// SaysListening tells whether a line of the runner's log shows that it has connected to GitHub.
func SaysListening(line string) bool { return strings.Contains(line, "Listening for Jobs") }

var userInfo = regexp.MustCompile(`://\S*@`)

func failed(pod *corev1.Pod) State {
	if rejected(pod) {
		return State{Ended: true, Reason: record.PodRejected, Message: "the kubelet rejected its pod: " + pod.Status.Reason + ": " + pod.Status.Message}
	}
	if why, evicted := eviction(pod); evicted {
		return State{Ended: true, Reason: record.Evicted, Message: why}
	}
	for _, status := range pod.Status.InitContainerStatuses {
		if exit := status.State.Terminated; exit != nil && exit.ExitCode != 0 && pod.DeletionTimestamp == nil {
			return State{Ended: true, Reason: record.Crashed, Message: fmt.Sprintf("the init container %s exited with code %d", status.Name, exit.ExitCode)}
		}
	}
	return State{Ended: true, Reason: record.PodLost, Message: "its pod ended"}
}

// rejected tells a pod that the kubelet never admitted, and so gave a reason but no container status.
func rejected(pod *corev1.Pod) bool {
	return pod.Status.Reason != "" && pod.Status.Reason != "Evicted" && len(pod.Status.ContainerStatuses) == 0 &&
		condition(pod, corev1.DisruptionTarget).Status != corev1.ConditionTrue
}

// eviction covers all that the cluster does to a pod: pressure, preemption, drain, shutdown, a lost node.
func eviction(pod *corev1.Pod) (why string, evicted bool) {
	if pod.Status.Reason != "" {
		return pod.Status.Reason + ": " + pod.Status.Message, true
	}
	c := condition(pod, corev1.DisruptionTarget)
	return c.Reason + ": " + c.Message, c.Status == corev1.ConditionTrue
}

func waiting(pod *corev1.Pod) State {
	if c := condition(pod, corev1.PodScheduled); pod.Spec.NodeName == "" && c.Status == corev1.ConditionFalse {
		return State{Reason: record.Unschedulable, Message: cmp.Or(c.Message, c.Reason)}
	}
	var state State
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch w := status.State.Waiting; {
		case w == nil || w.Reason == "" || w.Reason == "ContainerCreating" || w.Reason == "PodInitializing":
		case w.Reason == "CreateContainerConfigError" && status.Name == runnerpod.Container && aboutOwnSecret(pod, w.Message):
			state.MissedSecret = true
		default:
			return cannotStart(status)
		}
	}
	return state
}

// cannotStart takes any reason of the kubelet's for a failure. Knowing the reason only makes the fix more exact.
func cannotStart(status corev1.ContainerStatus) State {
	w, last := status.State.Waiting, status.LastTerminationState.Terminated
	switch {
	case strings.Contains(w.Reason, "Image") || w.Reason == "RegistryUnavailable":
		return State{Reason: record.ImagePull, Message: fmt.Sprintf("%s for image %s: %s", w.Reason, status.Image, w.Message)}
	case w.Reason == "CrashLoopBackOff" && last != nil:
		return State{Reason: record.ContainerCrashing, Message: fmt.Sprintf("container %s is in CrashLoopBackOff, after exit code %d (%s)", status.Name, last.ExitCode, last.Reason)}
	case w.Reason == "CrashLoopBackOff":
		return State{Reason: record.ContainerCrashing, Message: fmt.Sprintf("container %s is in CrashLoopBackOff", status.Name)}
	}
	return State{Reason: record.ContainerConfig, Message: fmt.Sprintf("container %s: %s: %s", status.Name, w.Reason, w.Message)}
}

// aboutOwnSecret looks for the name in quotes of its own: other errors name the pod too, as "NAME_NAMESPACE(UID)".
func aboutOwnSecret(pod *corev1.Pod, message string) bool {
	return message == "" || strings.Contains(message, `"`+pod.Name+`"`) || strings.Contains(message, "secret cache")
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}
