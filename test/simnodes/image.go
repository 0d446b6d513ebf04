package simnodes

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const (
	runnerName = "runner"
	runnerHome = "/home/runner"

	exitStartError = 128
	exitKilled     = 137
)

// termination is how a container ended. The zero value is a clean exit.
type termination struct {
	code            int
	reason, message string
}

func runnerContainer(pod *corev1.Pod) *corev1.Container {
	at := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == runnerName })
	if at < 0 {
		return nil
	}
	return &pod.Spec.Containers[at]
}

func (w *worker) runRunner(env map[string]string) termination {
	if exit, fails := failureAtStart(w.pod(), env); fails {
		w.prints(func() string { return exit.message })
		return exit
	}
	behavior := w.behavior()
	w.prints(func() string { return os.Expand(behavior.Output, func(name string) string { return env[name] }) })
	if behavior.CrashCode != 0 {
		w.sleep(behavior.CrashAfter, nil)
		return termination{code: behavior.CrashCode}
	}
	behavior.Runner.Env = env
	if output := w.nodes.config.Output; output != nil && behavior.Output == "" {
		w.prints(func() string { return output(behavior.Runner) })
	}
	return termination{code: w.nodes.config.Run(w.running, behavior.Runner)}
}

// failureAtStart tells how the runner container ends if it never gets as far as the runner program.
// An unknown image is taken to be built on GitHub's, with whatever command the pod names.
func failureAtStart(pod *corev1.Pod, env map[string]string) (exit termination, fails bool) {
	container := runnerContainer(pod)
	command := slices.Concat(container.Command, container.Args)
	security := cmp.Or(container.SecurityContext, &corev1.SecurityContext{})
	homeMounted := slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == runnerHome })
	switch {
	case isLegacyImage(container.Image) && len(container.Command) == 0:
		return termination{code: 1, message: "RUNNER_TOKEN must be set"}, true
	case len(command) == 0:
		return termination{}, true // The base image's shell finds no input.
	case isLegacyImage(container.Image),
		homeMounted && len(pod.Spec.InitContainers) == 0,
		isOfficialImage(container.Image) && !strings.Contains(strings.Join(command, " "), "run.sh"):
		return termination{exitStartError, "StartError", fmt.Sprintf("exec: %q: no such file or directory", command[0])}, true
	case ptr.Deref(userID(pod, container), -1) == 0 && env["RUNNER_ALLOW_RUNASROOT"] == "":
		return termination{code: 1, message: "Must not run interactively with sudo"}, true
	case ptr.Deref(security.ReadOnlyRootFilesystem, false) && !homeMounted:
		return termination{code: 1, message: runnerHome + ": Read-only file system"}, true
	default:
		return termination{}, false
	}
}

// checkNonRoot fails as the kubelet does, because the image names its user instead of numbering it.
func checkNonRoot(pod *corev1.Pod, container *corev1.Container) error {
	own := cmp.Or(container.SecurityContext, &corev1.SecurityContext{})
	shared := cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	switch user := userID(pod, container); {
	case !ptr.Deref(cmp.Or(own.RunAsNonRoot, shared.RunAsNonRoot), false):
		return nil
	case user == nil && isOfficialImage(container.Image):
		return fmt.Errorf("container has runAsNonRoot and image has non-numeric user (runner), cannot verify user is non-root (pod: %q, container: %s)",
			describe(pod), container.Name)
	case user != nil && *user == 0:
		return fmt.Errorf("container's runAsUser breaks non-root policy (pod: %q, container: %s)", describe(pod), container.Name)
	default:
		return nil
	}
}

func userID(pod *corev1.Pod, container *corev1.Container) *int64 {
	own := cmp.Or(container.SecurityContext, &corev1.SecurityContext{})
	return cmp.Or(own.RunAsUser, cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{}).RunAsUser)
}

func pullsAlways(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.ImagePullPolicy == corev1.PullAlways })
}

func isOfficialImage(image string) bool { return strings.Contains(image, "/actions/actions-runner") }

// isLegacyImage recognises ARC's old images, which register with a token and take no JIT config.
func isLegacyImage(image string) bool {
	return strings.Contains(image, "summerwind/actions-runner") || strings.Contains(image, "actions-runner-controller/actions-runner")
}
