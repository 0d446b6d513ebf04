package runnerpod

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// defaultRequests keep a pod from being the first to be evicted, and make a node autoscaler act.
var defaultRequests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("1Gi")}

// addRequests gives the runner a request for each resource that the template does not mention.
func addRequests(pod *corev1.Pod) {
	runner := runnerOf(pod)
	for name, quantity := range missingRequests(&pod.Spec) {
		if runner.Resources.Requests == nil {
			runner.Resources.Requests = corev1.ResourceList{}
		}
		runner.Resources.Requests[name] = quantity.DeepCopy()
	}
}

func missingRequests(spec *corev1.PodSpec) corev1.ResourceList {
	missing := maps.Clone(defaultRequests)
	stated := []*corev1.ResourceRequirements{spec.Resources}
	if runner := find(spec.Containers, Container); runner != nil {
		stated = append(stated, &runner.Resources)
	}
	for _, resources := range stated {
		maps.DeleteFunc(missing, func(name corev1.ResourceName, _ resource.Quantity) bool {
			return resources != nil && (has(resources.Requests, name) || has(resources.Limits, name))
		})
	}
	return missing
}

func has[K comparable, V any](m map[K]V, key K) bool {
	_, found := m[key]
	return found
}

// WithoutDefaultRequests gives a pool's pod with only the requests that the template states, or nil if it
// has no others. A LimitRange that refuses the defaults then supplies its own.
func WithoutDefaultRequests(pool *v1alpha1.RunnerPool, pod *corev1.Pod) *corev1.Pod {
	template := templateOf(pool)
	added := missingRequests(template)
	if len(added) == 0 {
		return nil
	}
	pod = pod.DeepCopy()
	containers := []*corev1.Container{runnerOf(pod)}
	own := cmp.Or(find(template.InitContainers, externalsContainer), &corev1.Container{}).Resources
	if externals := find(pod.Spec.InitContainers, externalsContainer); externals != nil && own.Requests == nil && own.Limits == nil {
		containers = append(containers, externals)
	}
	for _, container := range containers {
		maps.DeleteFunc(container.Resources.Requests, func(name corev1.ResourceName, _ resource.Quantity) bool { return has(added, name) })
	}
	return pod
}

// templateOf must not be changed, since a cache may share the pool.
func templateOf(pool *v1alpha1.RunnerPool) *corev1.PodSpec {
	return &cmp.Or(pool.Spec.Template, &v1alpha1.PodTemplate{}).Spec
}

// selectOS keeps the pod off the nodes of another operating system, unless the template has chosen.
func selectOS(spec *corev1.PodSpec) {
	if has(spec.NodeSelector, corev1.LabelOSStable) || len(osesByAffinity(spec)) > 0 {
		return
	}
	if spec.NodeSelector == nil {
		spec.NodeSelector = map[string]string{}
	}
	spec.NodeSelector[corev1.LabelOSStable] = string(corev1.Linux)
	if isWindows(spec) {
		spec.NodeSelector[corev1.LabelOSStable] = string(corev1.Windows)
	}
}

func osesByAffinity(spec *corev1.PodSpec) (names []string) {
	node := cmp.Or(cmp.Or(spec.Affinity, &corev1.Affinity{}).NodeAffinity, &corev1.NodeAffinity{})
	for _, term := range cmp.Or(node.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{}).NodeSelectorTerms {
		for _, rule := range term.MatchExpressions {
			if rule.Key == corev1.LabelOSStable && rule.Operator == corev1.NodeSelectorOpIn {
				names = append(names, rule.Values...)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// security is the security context that a container gets, with the pod's user and group filled in.
func security(spec *corev1.PodSpec, container *corev1.Container) corev1.SecurityContext {
	own, shared := ptr.Deref(container.SecurityContext, corev1.SecurityContext{}), ptr.Deref(spec.SecurityContext, corev1.PodSecurityContext{})
	own.RunAsUser, own.RunAsGroup = cmp.Or(own.RunAsUser, shared.RunAsUser), cmp.Or(own.RunAsGroup, shared.RunAsGroup)
	own.RunAsNonRoot = cmp.Or(own.RunAsNonRoot, shared.RunAsNonRoot)
	return own
}

func isGitHubsImage(image string) bool {
	name, _, _ := strings.Cut(DefaultImage, ":")
	return image == "" || image == name || strings.HasPrefix(image, name+":") || strings.HasPrefix(image, name+"@")
}

// fitUser makes the runner start as the user that the template asks for.
func fitUser(pod *corev1.Pod) {
	runner := runnerOf(pod)
	switch context := security(&pod.Spec, runner); {
	case ptr.Deref(context.RunAsUser, -1) == 0:
		addEnv(runner, corev1.EnvVar{Name: "RUNNER_ALLOW_RUNASROOT", Value: "1"})
	case context.RunAsUser == nil && ptr.Deref(context.RunAsNonRoot, false) && isGitHubsImage(runner.Image):
		// The image names its user, and the kubelet can check only a number.
		runner.SecurityContext = cmp.Or(runner.SecurityContext, &corev1.SecurityContext{})
		runner.SecurityContext.RunAsUser = new(int64(runnerID))
	}
}

// canUpdateCertificates tells whether run.sh can add to the system's certificates, which it does with sudo.
func canUpdateCertificates(spec *corev1.PodSpec, runner *corev1.Container) bool {
	context := security(spec, runner)
	user := ptr.Deref(context.RunAsUser, runnerID)
	dropsAll := context.Capabilities != nil && slices.Contains(context.Capabilities.Drop, "ALL")
	sudo := user == runnerID && ptr.Deref(context.AllowPrivilegeEscalation, true) && !dropsAll
	return !isWindows(spec) && !ptr.Deref(context.ReadOnlyRootFilesystem, false) && (user == 0 || sudo)
}
