package podstate

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/core/text"
)

const (
	outputLines     = 10
	outputLineBytes = 200
	removed         = "[removed]"
)

// secrets matches a runner's config and the keys in it, which are all base64, GitHub's tokens, and a URL's password.
var secrets = regexp.MustCompile(`[A-Za-z0-9+/]{60,}=*|\b(gh[a-z]|github_pat)_\w{20,}|://[^/\s]*@`)

var base64Word = regexp.MustCompile(`[\w+/-]{12,}`)

// FailedContainer names the container whose output tells why a runner did not start. previous is true
// if that is the output of its last run, since it waits to be restarted.
func FailedContainer(pod *corev1.Pod) (name string, previous bool) {
	if !slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == runnerpod.Container && s.State.Waiting == nil }) {
		for _, status := range pod.Status.InitContainerStatuses {
			if exit := status.State.Terminated; exit != nil && exit.ExitCode != 0 {
				return status.Name, false
			} else if status.State.Waiting != nil && status.LastTerminationState.Terminated != nil {
				return status.Name, true
			}
		}
	}
	return runnerpod.Container, false
}

// Output keeps the end of a container's log, in a form that anybody who may read the runner's record may see.
type Output struct {
	// Config is the runner's just-in-time config, if it is known.
	Config string
	// Pod names the variables that come from Secrets.
	Pod *corev1.Pod

	lines    []string
	activity Activity
}

// Add takes the log's next line.
func (o *Output) Add(line string) {
	o.activity = o.activity.After(line)
	if strings.TrimSpace(line) != "" {
		o.lines = append(o.lines[max(0, len(o.lines)-outputLines+1):], line)
	}
}

// String is empty if the log shows a job, whose output is not startline's to keep.
func (o *Output) String() string {
	if o.activity == JobRunning || o.activity == JobEnded {
		return ""
	}
	lines := make([]string, len(o.lines))
	for i, line := range o.lines {
		lines[i] = text.Truncate(text.Line(o.redact(line)), outputLineBytes)
	}
	return strings.Join(lines, "\n")
}

func (o *Output) redact(line string) string {
	// A long config may have been wrapped over several lines.
	for _, word := range base64Word.FindAllString(line, -1) {
		if strings.Contains(o.Config, word) {
			line = strings.ReplaceAll(line, word, removed)
		}
	}
	if o.Config != "" {
		line = strings.ReplaceAll(line, o.Config, removed)
	}
	for _, container := range slices.Concat(o.Pod.Spec.InitContainers, o.Pod.Spec.Containers) {
		for _, env := range container.Env {
			if before, _, found := strings.Cut(line, env.Name+"="); found && env.ValueFrom != nil && env.ValueFrom.SecretKeyRef != nil {
				line = before + env.Name + "=" + removed
			}
		}
	}
	return secrets.ReplaceAllStringFunc(line, func(secret string) string {
		if strings.HasPrefix(secret, "://") {
			return "://" + removed + "@"
		}
		return removed
	})
}
