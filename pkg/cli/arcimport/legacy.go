package arcimport

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Where ARC's legacy chart puts the controller's credential by default.
const (
	controllerNamespace = "actions-runner-system"
	controllerSecret    = "controller-manager"
)

// convertLegacy converts a RunnerDeployment or a RunnerSet. The autoscaler may be nil.
func (c *conversion) convertLegacy(kind string, root, autoscaler *fields) {
	spec := c.readObject(root)
	c.namePool("metadata.name")
	spec.ignore("effectiveTime")
	spec.drop("startline finds its pods by the label startline.dev/pool; nothing to do", "selector")
	template := spec.object("template")
	c.readPodMetadata(template.object("metadata"))

	settings := spec
	var pod legacyPod
	if kind == kindDeployment {
		settings = template.object("spec")
		pod = c.readDeploymentPod(settings)
	} else {
		pod = c.readSetPod(spec, template)
	}
	c.readLegacyScope(settings)
	c.setGroup(settings, "group")
	c.readLegacyRunner(settings, pod)
	c.setLegacyLabels(settings)

	path, secret := secretOf(settings)
	if autoscaler == nil {
		replicas := ptr.Deref(take[*int32](spec, "replicas"), 1)
		c.pool.Spec.MinTotalRunners, c.pool.Spec.MaxRunners = replicas, &replicas
		spec.note(Changed, "replicas", "the pool has a fixed size, as the input has no autoscaler for it; remove minTotalRunners to scale from zero")
	} else {
		spec.drop("the autoscaler overwrites it; nothing to do", "replicas")
		autoscalerPath, autoscalerSecret := c.readAutoscaler(autoscaler)
		if secret == "" && autoscalerSecret != "" {
			path, secret = autoscalerPath, autoscalerSecret
		} else if autoscalerSecret != "" && autoscalerSecret != secret {
			c.notes.add(Dropped, autoscalerPath, "the pool uses the runners' credential; let that one read Actions too")
		}
	}
	c.useLegacyCredential(path, secret)
}

// convertLoneAutoscaler makes a pool with the default pod, if the options say where it registers.
func (c *conversion) convertLoneAutoscaler(s *source, autoscaler *fields) {
	c.arcName = s.target.Name
	path, target := autoscaler.path("spec.scaleTargetRef"), cmp.Or(s.target.Kind, kindDeployment)+" "+s.target.Name
	if c.hasScope() {
		c.setURL(path, "")
		c.notes.add(ToDo, path, "the %s is not in the input, so the pool has the default labels and pod, and no Docker; import both to get its own", target)
	} else {
		c.notes.add(Missing, path, "the %s is not in the input; add its file, or pass --github-url https://HOST/OWNER for a pool with the default pod", target)
	}
	c.pool.Spec.Labels = []string{"self-hosted", "linux", "x64"}
	c.useLegacyCredential(c.readAutoscaler(autoscaler))
	c.namePool(path)
}

func secretOf(spec *fields) (path, name string) {
	const key = "githubAPICredentialsFrom"
	return spec.path(key), take[string](spec.object(key).object("secretRef"), "name")
}

func (c *conversion) useLegacyCredential(path, secret string) {
	if secret != "" || c.Credential != "" {
		c.useCredential(path, c.arcNamespace, secret)
		return
	}
	c.notes.add(ToDo, path, "is not set, so ARC uses its controller's Secret; if that is not %s/%s, change the command below", controllerNamespace, controllerSecret)
	c.useCredential(path, controllerNamespace, controllerSecret)
}

func (c *conversion) readLegacyScope(settings *fields) {
	var path, url string
	for _, key := range []string{"enterprise", "organization", "repository"} {
		name := take[string](settings, key)
		switch {
		case name == "":
			continue
		case url != "":
			settings.note(Missing, key, "only one of enterprise, organization and repository may be set")
		case strings.Contains(name, "/") != (key == "repository"):
			settings.note(Missing, key, "must be OWNER/NAME for a repository, and a bare name otherwise")
		case key == "enterprise":
			name = "enterprises/" + name
		}
		path, url = settings.path(key), "https://"+publicGitHub+"/"+name
	}
	if url != "" && c.github.Host == "" {
		c.notes.add(ToDo, path, "ARC keeps the host in its controller or Secret, so %s is assumed; for another, import again with --github-url https://HOST", publicGitHub)
	}
	c.setURL(cmp.Or(path, settings.path("organization")), url)
}

// setLegacyLabels adds the labels that a legacy runner gives itself, since a just-in-time one has only those asked for.
func (c *conversion) setLegacyLabels(settings *fields) {
	own := take[[]string](settings, "labels")
	pod := &c.pool.Spec.Template.Spec
	system := cmp.Or(requiredNodeLabel(pod, corev1.LabelOSStable), "linux")
	architecture := strings.Replace(requiredNodeLabel(pod, corev1.LabelArchStable), "amd64", "x64", 1)
	guess := ""
	if architecture == "" {
		architecture, guess = "x64", " The pod selects no kubernetes.io/arch, so check that one."
		if slices.ContainsFunc(own, func(label string) bool { return strings.EqualFold(label, "arm64") }) {
			architecture = "arm64"
		}
	}
	if system != "linux" && c.RunnerImage == "" {
		settings.note(Missing, "image", "GitHub's runner image is for Linux; pass --runner-image with one that takes a just-in-time config")
	}
	c.pool.Spec.Labels = append([]string{"self-hosted", system, architecture}, own...)
	settings.note(Changed, "labels", "self-hosted, %s and %s are listed, since ARC's runners add them.%s If the controller has --common-runner-labels, pass them with --label",
		system, architecture, guess)
}

// requiredNodeLabel gives the one value that a pod's nodes must have for a label, or is empty.
func requiredNodeLabel(pod *corev1.PodSpec, key string) string {
	if value := pod.NodeSelector[key]; value != "" {
		return value
	}
	affinity := ptr.Deref(ptr.Deref(pod.Affinity, corev1.Affinity{}).NodeAffinity, corev1.NodeAffinity{})
	var values []string
	for _, term := range ptr.Deref(affinity.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms {
		i := slices.IndexFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == key && r.Operator == corev1.NodeSelectorOpIn
		})
		if i < 0 {
			return ""
		}
		values = append(values, term.MatchExpressions[i].Values...)
	}
	if values = slices.Compact(values); len(values) == 1 {
		return values[0]
	}
	return ""
}
