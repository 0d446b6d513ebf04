// Package runnerpod turns a pool into the pod of one runner. It does no I/O.
//
// The pod starts as a copy of the pool's template, and each step adds only what the template left out.
// Nothing but the name and one env entry differs between the pods of a pool, so that a node
// autoscaler plans for all of them at once.
package runnerpod

import (
	"cmp"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

const (
	// Container is the name of the container that runs the runner.
	Container = "runner"
	// ConfigKey is the key of the just-in-time config in the Secret, which has the runner's name.
	ConfigKey = "jitconfig"
	// AnnotationRevision holds the Revision of the pool that a pod was built from.
	AnnotationRevision = "startline.dev/revision"
	// WorkVolume holds the runner's work folder, where the pool's settings need one.
	WorkVolume = "work"
	// DefaultImage is GitHub's runner image.
	DefaultImage = "ghcr.io/actions/actions-runner:latest"
)

const (
	envConfig       = "ACTIONS_RUNNER_INPUT_JITCONFIG"
	envOutdatedExit = "ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE"

	runnerHome = "/home/runner"
	// runnerID is the user, and the group, of GitHub's image.
	runnerID = 1001
)

var workMount = corev1.VolumeMount{Name: WorkVolume, MountPath: runnerHome + "/_work"}

// doNotEvict keeps cluster-autoscaler and Karpenter from draining a pod's node.
var doNotEvict = map[string]string{
	"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
	"karpenter.sh/do-not-disrupt":                    "true",
}

// ErrNoAnchor means that the pool's status does not name the owner of its pods yet.
var ErrNoAnchor = errors.New("the pool has no anchor yet")

// Build makes the pod of the named runner. The inherited proxy, which may be nil, applies if the pool sets none.
// The error is Check's, or ErrNoAnchor.
func Build(pool *v1alpha1.RunnerPool, name string, inherited *v1alpha1.Proxy) (*corev1.Pod, error) {
	if err := Check(pool); err != nil {
		return nil, err
	}
	if pool.Status.Anchor == "" {
		return nil, ErrNoAnchor
	}
	spec := pool.Spec.DeepCopy()
	template := cmp.Or(spec.Template, &v1alpha1.PodTemplate{})
	pod := &corev1.Pod{ObjectMeta: metadata(pool, name, template.Metadata), Spec: template.Spec}

	addRunner(pod)
	addRequests(pod)
	selectOS(&pod.Spec)
	fitUser(pod)
	if spec.WorkVolumeClaim != nil {
		addWorkClaim(pod, *spec.WorkVolumeClaim)
	}
	switch spec.ContainerMode {
	case v1alpha1.ContainerModeDind:
		addDind(pod)
	case v1alpha1.ContainerModeKubernetes:
		addHooks(pod)
	}
	if proxy := cmp.Or(spec.Proxy, inherited); proxy != nil {
		addProxy(pod, *proxy)
	}
	if spec.CABundle != nil {
		addCABundle(pod, *spec.CABundle)
	}
	isolate(&pod.Spec)
	return pod, nil
}

func metadata(pool *v1alpha1.RunnerPool, name string, own v1alpha1.PodMetadata) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Name:        name,
		Namespace:   pool.Namespace,
		Labels:      own.Labels,
		Annotations: own.Annotations,
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: "v1", Kind: "ConfigMap", Name: record.Prefix(pool), UID: pool.Status.Anchor, Controller: new(true),
		}},
	}
	metav1.SetMetaDataLabel(&meta, v1alpha1.LabelPool, pool.Name)
	metav1.SetMetaDataLabel(&meta, v1alpha1.LabelDisruptionBudget, pool.Name)
	metav1.SetMetaDataAnnotation(&meta, AnnotationRevision, Revision(pool))
	for key, value := range doNotEvict {
		if !metav1.HasAnnotation(meta, key) {
			meta.Annotations[key] = value
		}
	}
	return meta
}

func addRunner(pod *corev1.Pod) {
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	if runnerOf(pod) == nil {
		pod.Spec.Containers = slices.Insert(pod.Spec.Containers, 0, corev1.Container{Name: Container})
	}
	runner := runnerOf(pod)
	runner.Image = cmp.Or(runner.Image, DefaultImage)
	switch {
	case len(runner.Command) > 0:
	case isWindows(&pod.Spec):
		runner.Command = []string{"cmd.exe", "/c", windowsHome(runner) + `\run.cmd`}
	default:
		runner.Command = []string{runnerHome + "/run.sh"}
	}
	addEnv(runner,
		corev1.EnvVar{Name: envConfig, ValueFrom: fromSecret(pod.Name, ConfigKey)},
		corev1.EnvVar{Name: envOutdatedExit, Value: "1"},
	)
}

// addWorkClaim uses a generic ephemeral volume: its claim goes with the pod, and its spec is the same in every pod.
func addWorkClaim(pod *corev1.Pod, claim corev1.PersistentVolumeClaimSpec) {
	if len(claim.AccessModes) == 0 {
		claim.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	}
	addVolume(pod, WorkVolume, corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
		VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim},
	}})
	if runner := runnerOf(pod); isWindows(&pod.Spec) {
		addMounts(runner, corev1.VolumeMount{Name: WorkVolume, MountPath: windowsHome(runner) + `\_work`})
		return
	}
	addMounts(runnerOf(pod), workMount)

	// A fresh disk belongs to root, and the runner is not root.
	pod.Spec.SecurityContext = cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	pod.Spec.SecurityContext.FSGroup = cmp.Or(pod.Spec.SecurityContext.FSGroup, new(int64(runnerID)))
}

// isolate tells a job nothing about the cluster that the pool did not ask for.
func isolate(spec *corev1.PodSpec) {
	if serviceAccount(spec) == "" {
		spec.AutomountServiceAccountToken = cmp.Or(spec.AutomountServiceAccountToken, new(false))
	}
	spec.EnableServiceLinks = cmp.Or(spec.EnableServiceLinks, new(false))
}

func serviceAccount(spec *corev1.PodSpec) string {
	return cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount)
}
