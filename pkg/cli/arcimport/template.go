package arcimport

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/runnerpod"
)

// podPath starts the path of a field of the pod, which each of ARC's kinds keeps somewhere else.
const podPath = "pod "

func containerPath(container *corev1.Container, field string) string {
	return join(podPath+"containers["+container.Name+"]", field)
}

func containersOf(spec *corev1.PodSpec) []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func (c *conversion) readPodMetadata(meta *fields) {
	pod := &c.pool.Spec.Template.Metadata
	merge(&pod.Labels, take[map[string]string](meta, "labels"))
	merge(&pod.Annotations, take[map[string]string](meta, "annotations"))
	meta.drop("a pod is named after its pool, and is in its namespace; nothing to do", "name", "namespace")
	meta.drop("they would keep a finished runner's pod; have a controller add its own", "finalizers")
}

func (c *conversion) dropEnv(container *corev1.Container, names *regexp.Regexp, reason string) {
	container.Env = slices.DeleteFunc(container.Env, func(variable corev1.EnvVar) bool {
		unwanted := names.MatchString(variable.Name)
		if unwanted {
			c.notes.add(Dropped, containerPath(container, "env["+variable.Name+"]"), "%s", reason)
		}
		return unwanted
	})
}

var ownVariable = regexp.MustCompile(`^ACTIONS_RUNNER_(INPUT_JITCONFIG|RETURN_VERSION_DEPRECATED_EXIT_CODE)$`)

// finishTemplate mends what would not work in a pool's pod, or not without ARC.
func (c *conversion) finishTemplate() {
	template := c.pool.Spec.Template
	spec := &template.Spec
	if spec.RestartPolicy != "" && spec.RestartPolicy != corev1.RestartPolicyNever {
		c.notes.add(Dropped, podPath+"restartPolicy", "is always Never, since a runner's config works once; a failed runner is replaced")
	}
	if len(spec.EphemeralContainers) > 0 {
		c.notes.add(Dropped, podPath+"ephemeralContainers", "a pod cannot be created with them; use kubectl debug")
	}
	spec.RestartPolicy, spec.EphemeralContainers = "", nil
	for _, container := range containersOf(spec) {
		if container.Name == runnerpod.Container {
			c.dropEnv(container, ownVariable, "startline sets it; nothing to do")
			c.noteEntrypoint(container)
		}
	}
	for _, evictable := range [][2]string{{"cluster-autoscaler.kubernetes.io/safe-to-evict", "true"}, {"karpenter.sh/do-not-disrupt", "false"}} {
		if template.Metadata.Annotations[evictable[0]] == evictable[1] {
			c.notes.add(ToDo, podPath+"annotations["+evictable[0]+"]", "is kept, and lets a node autoscaler end running jobs; remove it to prevent that")
		}
	}
	if warning := runnerpod.Warning(c.pool); warning != nil {
		where := ""
		if warning.Reason == runnerpod.ReasonSlowNodeScaling {
			where = podPath + "affinity"
		}
		c.notes.add(ToDo, where, "%s", warning.Message())
	}
	c.replaceAccount(spec)
	c.retargetSelectors(spec)
	c.dropMountsWithoutVolume(spec)
	c.noteReferences(spec)

	if reflect.ValueOf(*template).IsZero() {
		c.pool.Spec.Template = nil
	} else if !slices.ContainsFunc(spec.Containers, func(container corev1.Container) bool { return container.Name != runnerpod.DindContainer }) {
		spec.Containers = slices.Insert(spec.Containers, 0, corev1.Container{Name: runnerpod.Container})
	}
}

// noteEntrypoint warns of an image that ARC started by its own entrypoint. startline gives a runner with no command one of its own.
func (c *conversion) noteEntrypoint(runner *corev1.Container) {
	github, _, _ := strings.Cut(runnerpod.DefaultImage, ":")
	isGitHubs := runner.Image == "" || strings.HasPrefix(runner.Image+":", github+":") || strings.HasPrefix(runner.Image, github+"@")
	if len(runner.Command) == 0 && !isGitHubs && runner.Image != c.RunnerImage {
		c.notes.add(ToDo, containerPath(runner, "command"), "is not set, so ARC ran the image's own entrypoint, which startline bypasses to start "+
			"the runner itself; if the entrypoint does more than that, put it in command")
	}
}

// replaceAccount removes the service accounts that the chart made, since they go when it is uninstalled.
func (c *conversion) replaceAccount(spec *corev1.PodSpec) {
	const path = podPath + "serviceAccountName"
	spec.ServiceAccountName, spec.DeprecatedServiceAccount = cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount), ""
	switch {
	case strings.HasSuffix(spec.ServiceAccountName, "-gha-rs-no-permission"):
		spec.ServiceAccountName = ""
		c.notes.add(Changed, path, "that account goes away with ARC, so the pod has none; if you bound rights or a cloud identity to it, name one of your own")
	case strings.HasSuffix(spec.ServiceAccountName, "-gha-rs-kube-mode"):
		spec.ServiceAccountName, c.pool.Spec.ContainerMode = "", v1alpha1.ContainerModeKubernetes
		c.notes.add(Changed, path, "that account goes away with ARC, so containerMode: kubernetes gives the pod %s; bind any further rights to that", runnerpod.HooksAccount)
	}
	if c.pool.Spec.ContainerMode == v1alpha1.ContainerModeKubernetes && spec.ServiceAccountName == "" {
		c.notes = append(c.notes, Note{
			Kind: ToDo, Path: path, Command: c.installCommand() + " --hooks-namespace " + c.pool.Namespace,
			Message: "with Helm, add the pool's namespace to hooksNamespaces; without it, install with these flags, beside your other flags and namespaces. " +
				"That makes the account " + runnerpod.HooksAccount + ", and refuses privileged pods, such as dind's, in that namespace",
		})
	}
	if c.pool.Spec.ContainerMode == v1alpha1.ContainerModeKubernetes || runnerpod.UsesHooks(&corev1.Pod{Spec: *spec}) {
		c.usesNamespace = true
		c.notes.add(ToDo, "", "in kubernetes mode a job can read every Secret in its namespace, so give the pool its own with -n, "+
			"and allow the API server in its network policy")
	}
}

// arcPodLabels are those by which ARC marks the pods of one set of runners.
var arcPodLabels = []string{"runner-deployment-name", "runnerset-name", "actions.github.com/scale-set-name"}

// retargetSelectors keeps spreading and affinity working, by selecting the pool where they selected ARC's set.
func (c *conversion) retargetSelectors(spec *corev1.PodSpec) {
	for _, selector := range selectorsOf(spec) {
		for _, key := range arcPodLabels {
			if _, own := c.pool.Spec.Template.Metadata.Labels[key]; !own {
				c.retarget(selector, key)
			}
		}
	}
}

func (c *conversion) retarget(selector *metav1.LabelSelector, key string) {
	poolOf := func(name string) string {
		if name == c.arcName {
			return c.pool.Name
		}
		return name
	}
	value, found := selector.MatchLabels[key]
	if found {
		delete(selector.MatchLabels, key)
		selector.MatchLabels[v1alpha1.LabelPool] = poolOf(value)
	}
	for i := range selector.MatchExpressions {
		if expression := &selector.MatchExpressions[i]; expression.Key == key {
			found, expression.Key = true, v1alpha1.LabelPool
			for j, name := range expression.Values {
				expression.Values[j] = poolOf(name)
			}
		}
	}
	if found {
		c.notes.add(Changed, podPath+"labelSelector", "selects by %s, since only ARC's pods have the label %s", v1alpha1.LabelPool, key)
	}
}

func selectorsOf(spec *corev1.PodSpec) []*metav1.LabelSelector {
	var selectors []*metav1.LabelSelector
	for _, constraint := range spec.TopologySpreadConstraints {
		selectors = append(selectors, constraint.LabelSelector)
	}
	affinity := cmp.Or(spec.Affinity, &corev1.Affinity{})
	for _, rule := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if rule == nil {
			continue
		}
		for _, term := range rule.RequiredDuringSchedulingIgnoredDuringExecution {
			selectors = append(selectors, term.LabelSelector)
		}
		for _, weighted := range rule.PreferredDuringSchedulingIgnoredDuringExecution {
			selectors = append(selectors, weighted.PodAffinityTerm.LabelSelector)
		}
	}
	return slices.DeleteFunc(selectors, func(s *metav1.LabelSelector) bool { return s == nil })
}

// dropMountsWithoutVolume prevents a pod that the API server would refuse. Legacy ARC adds volumes that a template may mount.
func (c *conversion) dropMountsWithoutVolume(spec *corev1.PodSpec) {
	var added []string
	switch {
	case c.pool.Spec.ContainerMode == v1alpha1.ContainerModeDind:
		added = []string{runnerpod.WorkVolume, runnerpod.SocketVolume, runnerpod.ExternalsVolume}
	case c.pool.Spec.WorkVolumeClaim != nil:
		added = []string{runnerpod.WorkVolume}
	}
	for _, container := range containersOf(spec) {
		container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool {
			dangling := runnerpod.FindVolume(spec, mount.Name) == nil && !slices.Contains(added, mount.Name)
			if dangling {
				c.notes.add(Dropped, containerPath(container, "volumeMounts["+mount.Name+"]"), "the pod has no such volume, and would be refused; add the volume if jobs need it")
			}
			return dangling
		})
	}
}
