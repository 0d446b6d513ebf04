package runnerpod

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

var (
	templatePath = field.NewPath("spec", "template")
	podSpecPath  = templatePath.Child("spec")
)

// Check tells why no pod can be built from a pool. The error is a *field.Error.
func Check(pool *v1alpha1.RunnerPool) error {
	template := pool.Spec.Template
	if template == nil {
		return nil
	}
	if why := template.Unreadable(); why != "" {
		return field.Invalid(templatePath, field.OmitValueType{}, why)
	}
	if err := checkMetadata(template.Metadata); err != nil {
		return err
	}
	if policy := template.Spec.RestartPolicy; policy != "" && policy != corev1.RestartPolicyNever {
		return field.Forbidden(podSpecPath.Child("restartPolicy"), "must be Never: a runner's config works only once")
	}
	if len(template.Spec.EphemeralContainers) > 0 {
		return field.Forbidden(podSpecPath.Child("ephemeralContainers"), "a pod cannot be created with ephemeral containers")
	}
	return cmp.Or(checkContainers(&template.Spec, pool.Spec.ContainerMode == v1alpha1.ContainerModeDind), checkOS(pool), checkClashes(pool))
}

func checkMetadata(meta v1alpha1.PodMetadata) error {
	const reserved = "keys under startline.dev/ are startline's own"
	for _, key := range slices.Sorted(maps.Keys(meta.Labels)) {
		path := templatePath.Child("metadata", "labels").Key(key)
		if isReserved(key) {
			return field.Forbidden(path, reserved)
		}
		if faults := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(meta.Labels[key])...); len(faults) > 0 {
			return field.Invalid(path, meta.Labels[key], faults[0])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(meta.Annotations)) {
		if isReserved(key) {
			return field.Forbidden(templatePath.Child("metadata", "annotations").Key(key), reserved)
		}
	}
	return nil
}

func isReserved(key string) bool { return strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") }

func checkContainers(spec *corev1.PodSpec, dind bool) error {
	for i := range spec.InitContainers {
		container, path := &spec.InitContainers[i], podSpecPath.Child("initContainers").Index(i)
		builtIn := dind && (container.Name == DindContainer || container.Name == externalsContainer)
		switch {
		case container.Name == Container:
			return field.Forbidden(path.Child("name"), "the runner belongs under containers")
		case find(spec.Containers, container.Name) != nil:
			return field.Duplicate(path.Child("name"), container.Name)
		case container.Image == "" && !builtIn:
			return errNoImage(path)
		}
	}
	for i := range spec.Containers {
		container, path := &spec.Containers[i], podSpecPath.Child("containers").Index(i)
		switch {
		case container.Name == Container:
			if err := checkRunner(container, path); err != nil {
				return err
			}
		case dind && container.Name == DindContainer:
		case find(spec.Containers, Container) == nil:
			// More likely a misnamed runner than a sidecar, and jobs would silently run in the wrong image.
			return field.Required(podSpecPath.Child("containers"), "one container must be named runner; '- name: runner' alone gives the default one")
		case container.Image == "":
			return errNoImage(path)
		}
	}
	return nil
}

func errNoImage(container *field.Path) error {
	return field.Required(container.Child("image"), "only runner has a default image, and dind under containerMode: dind")
}

func checkRunner(runner *corev1.Container, path *field.Path) error {
	if runner.RestartPolicy != nil && *runner.RestartPolicy != corev1.ContainerRestartPolicyNever || len(runner.RestartPolicyRules) > 0 {
		return field.Forbidden(path.Child("restartPolicy"), "the runner must not restart: its config works only once")
	}
	for i, variable := range runner.Env {
		switch {
		case variable.Name == envConfig:
			return field.Forbidden(path.Child("env").Index(i), envConfig+" is set by startline, to each runner's own config")
		case variable.Name == envOutdatedExit && variable.Value != "1":
			return field.Forbidden(path.Child("env").Index(i), envOutdatedExit+" must be '1', or an outdated runner would look healthy")
		}
	}
	return nil
}

// checkClashes refuses the settings under which what startline adds cannot work.
func checkClashes(pool *v1alpha1.RunnerPool) error {
	spec, mode := templateOf(pool), pool.Spec.ContainerMode
	runner := cmp.Or(find(spec.Containers, Container), &corev1.Container{})
	context := security(spec, runner)
	dind := ptr.Deref(cmp.Or(find(spec.InitContainers, DindContainer), find(spec.Containers, DindContainer), &corev1.Container{}).SecurityContext, corev1.SecurityContext{})
	switch containers := podSpecPath.Child("containers"); {
	case ptr.Deref(context.RunAsNonRoot, false) && ptr.Deref(context.RunAsUser, -1) == 0:
		return field.Forbidden(containers, "the runner has both runAsNonRoot and runAsUser 0")
	case ptr.Deref(context.ReadOnlyRootFilesystem, false) && isGitHubsImage(runner.Image) && !mountsHome(runner) && len(runner.Command) == 0:
		return field.Forbidden(containers, "the runner writes to "+runnerHome+", so readOnlyRootFilesystem needs a volume there that holds a copy of it")
	case mode == v1alpha1.ContainerModeDind && dind.Privileged == nil && !ptr.Deref(dind.AllowPrivilegeEscalation, true):
		return field.Forbidden(containers, "dind is privileged, which rules out allowPrivilegeEscalation: false")
	case mode == v1alpha1.ContainerModeKubernetes && !ptr.Deref(spec.AutomountServiceAccountToken, true) && !slices.ContainsFunc(spec.Volumes, holdsToken):
		return field.Forbidden(podSpecPath.Child("automountServiceAccountToken"), "the container hooks need the token")
	}
	for i, volume := range spec.Volumes {
		if volume.Name == hookVolume && mode == v1alpha1.ContainerModeKubernetes {
			return field.Forbidden(podSpecPath.Child("volumes").Index(i).Child("name"), "startline adds a volume of this name")
		}
	}
	return nil
}

func holdsToken(volume corev1.Volume) bool { return volume.Projected != nil || volume.Secret != nil }

func mountsHome(runner *corev1.Container) bool {
	return slices.ContainsFunc(runner.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == runnerHome })
}
