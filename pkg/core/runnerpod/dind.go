package runnerpod

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The container and the volumes that containerMode: dind adds.
const (
	DindContainer   = "dind"
	SocketVolume    = "dind-sock"
	ExternalsVolume = "dind-externals"
)

const (
	externalsContainer = "init-dind-externals"
	envDockerGroup     = "DOCKER_GROUP_GID"
	dockerSocket       = "unix:///var/run/docker.sock"
)

var socketMount = corev1.VolumeMount{Name: SocketVolume, MountPath: "/var/run"}

// addDind runs a Docker daemon beside the runner. It is a native sidecar, so it is up before the runner
// can take a job, and ends when the runner does.
func addDind(pod *corev1.Pod) {
	for _, name := range []string{WorkVolume, SocketVolume, ExternalsVolume} {
		addVolume(pod, name, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	}
	placeDind(&pod.Spec)
	runner := runnerOf(pod)
	completeExternals(find(pod.Spec.InitContainers, externalsContainer), runner)
	completeDind(find(pod.Spec.InitContainers, DindContainer))
	fitDindUsers(pod)
	addEnv(runner,
		corev1.EnvVar{Name: "DOCKER_HOST", Value: dockerSocket},
		corev1.EnvVar{Name: "RUNNER_WAIT_FOR_DOCKER_IN_SECONDS", Value: "120"},
	)
	addMounts(runner, workMount, socketMount)
}

// placeDind sees that the daemon and the container that prepares for it are among the init containers.
func placeDind(spec *corev1.PodSpec) {
	if find(spec.InitContainers, externalsContainer) == nil {
		spec.InitContainers = slices.Insert(spec.InitContainers, 0, corev1.Container{Name: externalsContainer})
	}
	if find(spec.InitContainers, DindContainer) != nil {
		return
	}
	dind, at := corev1.Container{Name: DindContainer}, indexOf(spec.InitContainers, externalsContainer)+1
	if i := indexOf(spec.Containers, DindContainer); i >= 0 {
		dind = spec.Containers[i]
		spec.Containers = slices.Delete(spec.Containers, i, i+1)
	}
	if hasOwnCommandLine(&dind) {
		// Such a daemon may need what the template's init containers prepare.
		at = len(spec.InitContainers)
	}
	spec.InitContainers = slices.Insert(spec.InitContainers, at, dind)
}

// completeExternals copies the runner's tools to where the daemon can mount them into job containers.
func completeExternals(externals, runner *corev1.Container) {
	const target = runnerHome + "/tmpDir"
	if externals.Image == "" {
		externals.Image = runner.Image
		externals.ImagePullPolicy = cmp.Or(externals.ImagePullPolicy, runner.ImagePullPolicy)
	}
	externals.SecurityContext = cmp.Or(externals.SecurityContext, runner.SecurityContext.DeepCopy())
	// A quota refuses a pod in which any container states no resources. These cost nothing, as the runner starts later.
	if externals.Resources.Requests == nil && externals.Resources.Limits == nil {
		externals.Resources.Requests, externals.Resources.Limits = runner.Resources.Requests.DeepCopy(), runner.Resources.Limits.DeepCopy()
	}
	if len(externals.Command) == 0 && len(externals.Args) == 0 {
		externals.Command = []string{"cp", "-r", runnerHome + "/externals/.", target}
	}
	addMounts(externals, corev1.VolumeMount{Name: ExternalsVolume, MountPath: target})
}

func completeDind(dind *corev1.Container) {
	dind.Image = cmp.Or(dind.Image, "docker:dind")
	dind.RestartPolicy = cmp.Or(dind.RestartPolicy, new(corev1.ContainerRestartPolicyAlways))
	dind.SecurityContext = cmp.Or(dind.SecurityContext, &corev1.SecurityContext{})
	dind.SecurityContext.Privileged = cmp.Or(dind.SecurityContext.Privileged, new(true))
	if !hasOwnCommandLine(dind) {
		dind.Args = daemonArgs(dind.Args)
	}
	// The probe would never pass on a daemon that listens elsewhere.
	if dind.StartupProbe == nil && slices.Contains(dind.Args, "--host="+dockerSocket) {
		dind.StartupProbe = &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"docker", "info"}}},
			PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: 120,
		}
	}
	addEnv(dind, corev1.EnvVar{Name: envDockerGroup, Value: "123"})
	addMounts(dind, workMount, socketMount, corev1.VolumeMount{Name: ExternalsVolume, MountPath: runnerHome + "/externals"})
}

// fitDindUsers keeps a user that is meant for the runner from stopping the daemon, which needs root,
// and from losing the group that owns the daemon's socket.
func fitDindUsers(pod *corev1.Pod) {
	dind, runner := dindOf(pod), security(&pod.Spec, runnerOf(pod))
	own, shared := dind.SecurityContext, cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	inherits := own.RunAsUser == nil && own.RunAsNonRoot == nil && (shared.RunAsUser != nil || shared.RunAsNonRoot != nil)
	if inherits && !strings.Contains(dind.Image, "rootless") {
		own.RunAsUser, own.RunAsNonRoot = new(int64(0)), new(false)
	}
	group, err := strconv.ParseInt(envValue(dind, envDockerGroup), 10, 64)
	if err == nil && (runner.RunAsUser != nil || runner.RunAsGroup != nil) && !slices.Contains(shared.SupplementalGroups, group) {
		shared.SupplementalGroups, pod.Spec.SecurityContext = append(shared.SupplementalGroups, group), shared
	}
}

// hasOwnCommandLine tells a whole command line from a few extra flags, such as a mirror or an MTU.
func hasOwnCommandLine(dind *corev1.Container) bool {
	otherProgram := len(dind.Args) > 0 && dind.Args[0] != "dockerd" && !strings.HasPrefix(dind.Args[0], "-")
	return len(dind.Command) > 0 || otherProgram || hasFlag(dind.Args, "--host", "-H")
}

func daemonArgs(extra []string) []string {
	args := []string{"dockerd", "--host=" + dockerSocket}
	if !hasFlag(extra, "--group", "-G") {
		args = append(args, "--group=$(DOCKER_GROUP_GID)")
	}
	if len(extra) > 0 && extra[0] == "dockerd" {
		extra = extra[1:]
	}
	return append(args, extra...)
}

func hasFlag(args []string, long, short string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		return arg == long || strings.HasPrefix(arg, long+"=") || strings.HasPrefix(arg, short)
	})
}
