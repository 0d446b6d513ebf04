package arcimport

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/runnerpod"
)

const secretKey = "githubConfigSecret"

// convertScaleSet converts an AutoscalingRunnerSet, whose template the chart has completed already.
func (c *conversion) convertScaleSet(root *fields) {
	spec := c.readObject(root)
	c.namePool("metadata.name")
	name := cmp.Or(take[string](spec, "runnerScaleSetName"), c.arcName, c.Name)
	c.pool.Spec.Labels = append([]string{name}, take[[]string](spec, "runnerScaleSetLabels")...)
	c.readScaleSetSpec(spec)
	c.useScaleSetCredential(spec, "vaultConfig", take[string](spec, secretKey))
	c.readServerTLS(spec.object("githubServerTLS"))

	c.readPodMetadata(spec.object("ephemeralRunnerMetadata"))
	c.readPodMetadata(spec.object("ephemeralRunnerSetMetadata"))
	merge(&c.pool.Spec.Template.Metadata.Labels, c.pool.Labels)
	for _, key := range spec.keys() {
		if strings.HasSuffix(key, "Metadata") || key == "autoscalingListener" {
			spec.drop(noSuchObject, key)
		}
	}
	pod := &c.pool.Spec.Template.Spec
	if slices.ContainsFunc(containersOf(pod), func(container *corev1.Container) bool { return container.Name == runnerpod.DindContainer }) {
		spec.note(Changed, "template", "holds Docker already, so it stays whole and containerMode is not set; containerMode: dind could replace most of it")
	}
}

const noSuchObject = "startline has no such object, or puts nothing of yours on it; for pods, use template.metadata"

// convertValues converts the values of the gha-runner-scale-set chart.
func (c *conversion) convertValues(release *source, values *fields) {
	if !slices.ContainsFunc([]string{"githubConfigUrl", secretKey, "template", "runnerScaleSetName", "containerMode", "minRunners", "maxRunners"}, values.has) {
		c.notes.add(Missing, "", "it has no kind, and is not values of the gha-runner-scale-set chart; for another chart, import what `helm template` prints")
		clear(values.unread)
		return
	}
	c.arcNamespace = cmp.Or(take[string](values, "namespaceOverride"), release.namespace)
	c.arcName = cmp.Or(take[string](values, "runnerScaleSetName"), release.name, c.Name)
	if c.arcName == "" {
		values.note(Missing, "runnerScaleSetName", "is not set, so jobs name the Helm release in runs-on; pass that as --name")
	} else {
		c.namePool("runnerScaleSetName")
	}
	c.pool.Spec.Labels = append([]string{c.arcName}, take[[]string](values, "scaleSetLabels")...)
	values.drop("the chart ignores this name, and reads scaleSetLabels; if jobs use these labels, pass them with --label", "runnerScaleSetLabels")
	c.readScaleSetSpec(values)
	c.useScaleSetCredential(values, "keyVault", c.chartSecret(values))
	c.readServerTLS(values.object("githubServerTLS"))
	c.readContainerMode(values.object("containerMode"))
	values.drop("startline's accounts come with its install; nothing to do", "controllerServiceAccount")

	c.keepMetadata(values)
	meta := values.object("resourceMeta")
	c.keepMetadata(meta.object("autoscalingRunnerSet"))
	c.readPodMetadata(meta.object("ephemeralRunner"))
	c.readPodMetadata(meta.object("ephemeralRunnerSet"))
	merge(&c.pool.Spec.Template.Metadata.Labels, c.pool.Labels)
	meta.drop(noSuchObject, meta.keys()...)
}

// readScaleSetSpec reads what the chart's values and the object spell alike.
func (c *conversion) readScaleSetSpec(spec *fields) {
	c.adoptScaleSet(spec)
	c.setURL(spec.path("githubConfigUrl"), take[string](spec, "githubConfigUrl"))
	c.setGroup(spec, "runnerGroup")
	c.pool.Spec.MinRunners = ptr.Deref(readCount(spec, "minRunners"), 0)
	c.setMaximum(spec, "maxRunners", readCount(spec, "maxRunners"))
	c.readProxy(spec.object("proxy"))
	spec.drop("one listener serves all pools, and is set in startline's manifests or chart", "listenerTemplate")
	spec.drop("startline has other metrics; install with --exporter for metrics, and rename them in your dashboards", "listenerMetrics")

	template := spec.object("template")
	c.readPodMetadata(template.object("metadata"))
	c.pool.Spec.Template.Spec = take[corev1.PodSpec](template, "spec")
	for _, container := range containersOf(&c.pool.Spec.Template.Spec) {
		if container.Name != runnerpod.Container {
			continue
		}
		if legacyImage.MatchString(container.Image) {
			c.replaceLegacyImage(containerPath(container, "image"), container)
		}
		if container.WorkingDir != "" {
			c.notes.add(Changed, containerPath(container, "workingDir"), "does not move the work folder, which is %s; mount a volume there instead", workDir)
		}
	}
}

var scaleSetName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$`)

// adoptScaleSet makes the pool take over the set whose name is its first label.
func (c *conversion) adoptScaleSet(spec *fields) {
	switch name := c.pool.Spec.Labels[0]; {
	case name == "": // It is reported as missing.
	case !scaleSetName.MatchString(name):
		spec.note(Changed, "runnerScaleSetName", "is no name that a pool's scale set can have, so the pool has it as a label, and needs the webhook")
	default:
		c.pool.Spec.GitHub.ScaleSet = &v1alpha1.ScaleSet{Name: name}
		c.notes.add(ToDo, "", "the pool adopts the scale set %s with its queued jobs, and waits while ARC holds it. Do not uninstall ARC's release "+
			"to hand it over, which deletes the set: see docs/scale-sets.md", name)
	}
}

func readCount(spec *fields, key string) *int32 {
	if quoted, err := strconv.Unquote(string(spec.unread[key])); err == nil {
		if count, err := strconv.ParseInt(quoted, 10, 32); err == nil {
			spec.ignore(key)
			spec.note(Changed, key, "the chart ignores a number in quotes, and the pool heeds it; remove it if ARC's behaviour was right")
			return new(int32(count))
		}
	}
	return take[*int32](spec, key)
}

// chartSecret names the Secret that the values name, or that the chart made of them. Their content is never kept.
func (c *conversion) chartSecret(values *fields) string {
	if strings.HasPrefix(string(values.unread[secretKey]), `"`) {
		return take[string](values, secretKey)
	}
	inline := values.object(secretKey)
	keys := []string{"github_token", "github_app_id", "github_app_installation_id", "github_app_private_key"}
	filled := slices.ContainsFunc(keys, inline.has)
	inline.ignore(keys...)
	if !filled {
		return ""
	}
	values.note(Changed, secretKey, "the credential in the values is not printed: the pool names a Secret")
	return strings.ToLower(strings.ReplaceAll(cmp.Or(c.arcName, "release"), "_", "-")) + "-gha-rs-github-secret"
}

func (c *conversion) useScaleSetCredential(spec *fields, vaultKey, secret string) {
	if spec.has(vaultKey) {
		secret = ""
	}
	spec.drop("credentials are Kubernetes Secrets; have an operator such as External Secrets copy the value from the vault", vaultKey)
	c.useCredential(spec.path(secretKey), c.arcNamespace, secret)
}

func (c *conversion) readContainerMode(mode *fields) {
	const claimKey = "kubernetesModeWorkVolumeClaim"
	pool := &c.pool.Spec
	switch kind := take[string](mode, "type"); kind {
	case "":
	case "dind":
		pool.ContainerMode = v1alpha1.ContainerModeDind
	case "kubernetes", "kubernetes-novolume":
		pool.ContainerMode = v1alpha1.ContainerModeKubernetes
		switch own := runnerpod.FindVolume(&pool.Template.Spec, runnerpod.WorkVolume); {
		case kind != "kubernetes":
		case own == nil && mode.has(claimKey):
			pool.WorkVolumeClaim = take[*corev1.PersistentVolumeClaimSpec](mode, claimKey)
		case own == nil || own.Ephemeral == nil:
			mode.note(Changed, "type", "job pods can share only a work volume of the runner's own claim, so files are copied to them; set workVolumeClaim to share one")
		}
	default:
		mode.note(Missing, "type", "must be dind, kubernetes or kubernetes-novolume")
	}
	mode.drop("the chart ignores it in this mode, or beside a volume named work; to use it, set workVolumeClaim", claimKey)
	mode.drop("bind a Role with these rules to the runners' service account yourself", "kubernetesModeAdditionalRoleRules")
}
