package arcimport

import (
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/runnerpod"
)

// readDocker turns either of legacy ARC's ways to run Docker into containerMode: dind.
func (c *conversion) readDocker(settings *fields, pod *legacyPod, oldWorkDir string) {
	enabled := ptr.Deref(take[*bool](settings, "dockerEnabled"), true)
	inRunner := take[bool](settings, "dockerdWithinRunnerContainer")
	off := c.pool.Spec.ContainerMode != "" || !enabled && !inRunner
	dind := pod.docker
	if off || inRunner {
		const reason = "ARC runs no Docker sidecar with these settings, so it had no effect; under containerMode: dind, set it on a container named dind"
		settings.drop(reason, "dockerEnv", "dockerVolumeMounts", "dockerdContainerResources", "dockerVarRunVolumeSizeLimit")
		if dind.Name != "" {
			c.notes.add(Dropped, containerPath(&dind, ""), reason)
		}
		dind = corev1.Container{}
	}
	switch {
	case off:
		settings.drop("Docker is off; under containerMode: dind, pass it in the args of a container named dind", "dockerMTU", "dockerRegistryMirror")
		return
	case inRunner:
		settings.note(Changed, "dockerdWithinRunnerContainer", "dockerd runs in a privileged sidecar, by containerMode: dind; "+
			"give a container named dind the resources, variables and mounts that the daemon needs")
	default:
		settings.note(Changed, "dockerEnabled", "is on, as by ARC's default, so the pool has a privileged sidecar; remove containerMode if jobs need no Docker")
	}
	c.pool.Spec.ContainerMode = v1alpha1.ContainerModeDind

	fill(settings, "dockerEnv", &dind.Env)
	fill(settings, "dockerdContainerResources", &dind.Resources)
	dind.VolumeMounts = append(dind.VolumeMounts, take[[]corev1.VolumeMount](settings, "dockerVolumeMounts")...)
	if mtu := take[int64](settings, "dockerMTU"); mtu != 0 {
		dind.Args = append(dind.Args, fmt.Sprintf("--mtu=%d", mtu))
	}
	if mirror := take[string](settings, "dockerRegistryMirror"); mirror != "" {
		dind.Args = append(dind.Args, "--registry-mirror="+mirror)
		settings.note(ToDo, "dockerRegistryMirror", "if the mirror has a private address, allow it in the runners' network policy")
	}
	spec := &c.pool.Spec.Template.Spec
	if size := take[*resource.Quantity](settings, "dockerVarRunVolumeSizeLimit"); size != nil {
		socket := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: size}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: runnerpod.SocketVolume, VolumeSource: corev1.VolumeSource{EmptyDir: socket}})
	}

	dind.Name = runnerpod.DindContainer
	c.moveMounts(&dind, oldWorkDir)
	shareWorkFolder(&pod.runner, &dind)
	if !reflect.DeepEqual(dind, corev1.Container{Name: runnerpod.DindContainer}) {
		spec.Containers = append(spec.Containers, dind)
	}
}

// shareWorkFolder shows the daemon the runner's work folder, where that is not the volume that the mode shares.
func shareWorkFolder(runner, dind *corev1.Container) {
	atWorkDir := func(m corev1.VolumeMount) bool { return m.MountPath == workDir }
	if i := slices.IndexFunc(runner.VolumeMounts, atWorkDir); i >= 0 && runner.VolumeMounts[i].Name != runnerpod.WorkVolume && !slices.ContainsFunc(dind.VolumeMounts, atWorkDir) {
		dind.VolumeMounts = append(dind.VolumeMounts, runner.VolumeMounts[i])
	}
}
