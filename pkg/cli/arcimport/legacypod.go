package arcimport

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/runnerpod"
)

const (
	workDir       = "/home/runner/_work"
	legacyWorkDir = "/runner/_work"
)

// legacyPod holds the two containers that ARC completes. The rest is in the pool's template already.
type legacyPod struct{ runner, docker corev1.Container }

// extract takes the runner and the Docker sidecar out of the template's containers.
func (c *conversion) extract() (pod legacyPod) {
	spec := &c.pool.Spec.Template.Spec
	spec.Containers = slices.DeleteFunc(spec.Containers, func(container corev1.Container) bool {
		switch container.Name {
		case runnerpod.Container:
			pod.runner = container
		case "docker":
			pod.docker = container
		default:
			return false
		}
		return true
	})
	return pod
}

func (c *conversion) readDeploymentPod(settings *fields) legacyPod {
	spec := &c.pool.Spec.Template.Spec
	settings.takeInto(spec, "containers", "initContainers", "ephemeralContainers", "volumes", "nodeSelector", "affinity", "tolerations",
		"topologySpreadConstraints", "priorityClassName", "runtimeClassName", "securityContext", "automountServiceAccountToken", "imagePullSecrets",
		"terminationGracePeriodSeconds", "enableServiceLinks", "hostAliases", "dnsPolicy", "dnsConfig", "serviceAccountName")
	pod := c.extract()
	spec.Containers = append(spec.Containers, take[[]corev1.Container](settings, "sidecarContainers")...)

	runner := &pod.runner
	fill(settings, "env", &runner.Env)
	fill(settings, "envFrom", &runner.EnvFrom)
	fill(settings, "resources", &runner.Resources)
	fill(settings, "imagePullPolicy", &runner.ImagePullPolicy)
	runner.VolumeMounts = append(runner.VolumeMounts, take[[]corev1.VolumeMount](settings, "volumeMounts")...)
	return pod
}

// fill reads a shorthand for a container's field, unless the container has set that itself.
func fill[T any](settings *fields, key string, target *T) {
	if value := reflect.ValueOf(target).Elem(); value.IsZero() || value.Kind() == reflect.Slice && value.Len() == 0 {
		*target = take[T](settings, key)
		return
	}
	settings.drop("the container sets this itself, which wins in ARC too; merge the two if both were meant", key)
}

func (c *conversion) readSetPod(spec, template *fields) legacyPod {
	podSpec := &c.pool.Spec.Template.Spec
	*podSpec = take[corev1.PodSpec](template, "spec")
	if string(spec.unread["containerMode"]) == `"kubernetes"` {
		fill(spec, "serviceAccountName", &podSpec.ServiceAccountName)
	}
	spec.drop("ARC reads it only in kubernetes mode; set template.spec.serviceAccountName if runners need it", "serviceAccountName")
	spec.drop("a pool's pods are in no StatefulSet; nothing to do", "serviceName", "podManagementPolicy", "updateStrategy",
		"revisionHistoryLimit", "minReadySeconds", "persistentVolumeClaimRetentionPolicy", "ordinals")

	const key = "volumeClaimTemplates"
	for _, claim := range take[[]corev1.PersistentVolumeClaim](spec, key) {
		template := &corev1.PersistentVolumeClaimTemplate{ObjectMeta: metav1.ObjectMeta{Labels: claim.Labels, Annotations: claim.Annotations}, Spec: claim.Spec}
		podSpec.Volumes = append(podSpec.Volumes, corev1.Volume{
			Name: claim.Name, VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}},
		})
		spec.note(Changed, key, "each runner gets a new, empty volume %s; keep a cache in a registry mirror, a shared volume or the image", claim.Name)
	}
	return c.extract()
}

// readLegacyRunner reads the settings that both legacy kinds have, and puts the pod together.
func (c *conversion) readLegacyRunner(settings *fields, pod legacyPod) {
	runner := &pod.runner
	runner.Name = runnerpod.Container
	if image := take[string](settings, "image"); image != "" {
		if runner.Image != "" && runner.Image != image {
			settings.note(Changed, "image", "replaces the runner container's own image, as in ARC")
		}
		runner.Image = image
	}
	c.replaceLegacyImage(settings.path("image"), runner)
	if !ptr.Deref(take[*bool](settings, "ephemeral"), true) {
		settings.note(Dropped, "ephemeral", "every runner takes one job; keep what jobs share in a cache, a volume or the image")
	}
	oldWorkDir := cmp.Or(take[string](settings, "workDir"), legacyWorkDir)
	if oldWorkDir != legacyWorkDir && oldWorkDir != workDir {
		settings.note(Changed, "workDir", "jobs work in %s, and mounts move along; use $GITHUB_WORKSPACE where a workflow has the old path", workDir)
	}
	c.moveMounts(runner, oldWorkDir)
	c.readLegacyMode(settings)
	c.readWorkVolume(settings, runner)

	spec := &c.pool.Spec.Template.Spec
	spec.Containers = slices.Insert(spec.Containers, 0, *runner)
	c.readDocker(settings, &pod, oldWorkDir)
}

var (
	legacyImage   = regexp.MustCompile(`(^|/)(summerwind|actions-runner-controller)/actions-runner(-dind(-rootless)?)?($|[:@])`)
	officialImage = regexp.MustCompile(`(^|/)actions/actions-runner($|[:@])`)
	// legacyVariable matches what only the legacy images' entry point reads.
	legacyVariable = regexp.MustCompile(`^(RUNNER_(NAME|TOKEN|ORG|REPO|ENTERPRISE|LABELS|GROUP|EPHEMERAL|WORKDIR|GRACEFUL_STOP_TIMEOUT|FEATURE_FLAG_\w+)|` +
		`STARTUP_DELAY_IN_SECONDS|DISABLE_RUNNER_UPDATE|DISABLE_WAIT_FOR_DOCKER)$`)
)

func (c *conversion) replaceLegacyImage(path string, runner *corev1.Container) {
	switch {
	case c.RunnerImage != "":
		c.notes.add(Changed, path, "is replaced by --runner-image")
		runner.Image = c.RunnerImage
	case officialImage.MatchString(runner.Image):
	case runner.Image == "" || legacyImage.MatchString(runner.Image):
		c.notes.add(Changed, path, "ARC's legacy image takes no just-in-time config, so the pool has %s, which holds fewer tools; "+
			"to add some, build an image from it and pass --runner-image", runnerpod.DefaultImage)
		runner.Image = runnerpod.DefaultImage
	default:
		c.notes.add(Missing, path, "an image for legacy ARC registers with a token, and takes no just-in-time config; "+
			"rebuild it from %s and pass --runner-image with that, or with GitHub's image itself", runnerpod.DefaultImage)
	}
	if len(runner.Command)+len(runner.Args) > 0 {
		c.notes.add(Dropped, containerPath(runner, "command"), "it and args start the legacy entry point; a new command must end in /home/runner/run.sh")
		runner.Command, runner.Args = nil, nil
	}
	c.dropEnv(runner, legacyVariable, "only the legacy image reads it; the pool's spec has the labels and the group, and the rest is not needed")
}

func (c *conversion) moveMounts(container *corev1.Container, oldWorkDir string) {
	for i := range container.VolumeMounts {
		mount := &container.VolumeMounts[i]
		if rest, ok := strings.CutPrefix(mount.MountPath+"/", strings.TrimRight(oldWorkDir, "/")+"/"); ok && oldWorkDir != workDir {
			mount.MountPath = strings.TrimRight(workDir+"/"+rest, "/")
			c.notes.add(Changed, containerPath(container, "volumeMounts["+mount.Name+"]"), "moves to %s with the work folder", mount.MountPath)
		}
	}
}

func (c *conversion) readLegacyMode(settings *fields) {
	switch take[string](settings, "containerMode") {
	case "":
	case "kubernetes":
		c.pool.Spec.ContainerMode = v1alpha1.ContainerModeKubernetes
	default:
		settings.note(Missing, "containerMode", "must be kubernetes or empty")
	}
	if settings.has("workVolumeClaimTemplate") {
		c.pool.Spec.WorkVolumeClaim = take[*corev1.PersistentVolumeClaimSpec](settings, "workVolumeClaimTemplate")
	}
	settings.ignore("workVolumeClaimTemplate")
}

// readWorkVolume applies the settings of ARC's /runner volume to the work folder, which is what grows in it.
func (c *conversion) readWorkVolume(settings *fields, runner *corev1.Container) {
	const sizeKey, mediumKey = "volumeSizeLimit", "volumeStorageMedium"
	spec := &c.pool.Spec.Template.Spec
	mounted := slices.ContainsFunc(runner.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == workDir })
	if mounted || c.pool.Spec.WorkVolumeClaim != nil || runnerpod.FindVolume(spec, runnerpod.WorkVolume) != nil {
		settings.drop("the work folder has a volume of its own; set its size and medium there", sizeKey, mediumKey)
	}
	dir := corev1.EmptyDirVolumeSource{SizeLimit: take[*resource.Quantity](settings, sizeKey), Medium: take[corev1.StorageMedium](settings, mediumKey)}
	switch {
	case dir.SizeLimit != nil && dir.SizeLimit.IsZero():
		settings.note(Dropped, sizeKey, "there is no /runner volume to remove; nothing to do")
		return
	case dir.SizeLimit != nil || dir.Medium != "":
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: runnerpod.WorkVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &dir}})
	}
	named := slices.ContainsFunc(runner.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == runnerpod.WorkVolume })
	if runnerpod.FindVolume(spec, runnerpod.WorkVolume) != nil && !mounted && !named {
		runner.VolumeMounts = append(runner.VolumeMounts, corev1.VolumeMount{Name: runnerpod.WorkVolume, MountPath: workDir})
	}
}
