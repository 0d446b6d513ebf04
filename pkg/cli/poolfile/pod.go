package poolfile

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/runnerpod"
)

// checkPod reports what the CRD admits, but the API server would refuse in each of the pool's pods. It has the
// common rules only, since Kubernetes publishes its pod validation in no module that can be imported.
func (v *validator) checkPod(pool *v1alpha1.RunnerPool) {
	anchored := pool.DeepCopy()
	anchored.UID, anchored.Status.Anchor = "00000000", "00000000"
	// The template may mount the volumes that startline adds.
	pod, err := runnerpod.Build(anchored, pool.Name, nil)
	if claim := pool.Spec.WorkVolumeClaim; claim != nil {
		v.refuseIf(claim.Resources.Requests.Storage().Sign() <= 0, field.NewPath("spec", "workVolumeClaim"), "needs a size in resources.requests.storage, such as 10Gi")
	}
	if v.reportError(err); err != nil || pool.Spec.Template == nil {
		return
	}
	spec, path := &pool.Spec.Template.Spec, field.NewPath("spec", "template", "spec")
	for i, container := range spec.InitContainers {
		v.checkContainer(container, &pod.Spec, path.Child("initContainers").Index(i))
	}
	for i, container := range spec.Containers {
		v.checkContainer(container, &pod.Spec, path.Child("containers").Index(i))
	}
	if spec.Resources != nil {
		v.checkResources(*spec.Resources, path.Child("resources"))
	}
	for i, volume := range spec.Volumes {
		v.checkVolume(volume, path.Child("volumes").Index(i))
	}
	v.checkPlacement(spec, path)
	v.checkOS(spec, path)
	v.refuseIf(spec.ActiveDeadlineSeconds != nil && *spec.ActiveDeadlineSeconds < 1, path.Child("activeDeadlineSeconds"), "must be at least 1; leave it out for no limit")
	v.oneOf(path.Child("dnsPolicy"), string(spec.DNSPolicy), "ClusterFirst", "ClusterFirstWithHostNet", "Default", "None")
	v.refuseIf(spec.DNSPolicy == corev1.DNSNone && spec.DNSConfig == nil, path.Child("dnsPolicy"), "None needs a dnsConfig")
	if name := spec.ServiceAccountName; name != "" {
		v.refuseFaults(path.Child("serviceAccountName"), validation.IsDNS1123Subdomain(name))
	}
}

func (v *validator) checkContainer(container corev1.Container, built *corev1.PodSpec, path *field.Path) {
	v.refuseFaults(path.Child("name"), validation.IsDNS1123Label(container.Name))
	v.refuseIf(container.Image != strings.TrimSpace(container.Image), path.Child("image"), "must not start or end with a space")
	v.oneOf(path.Child("imagePullPolicy"), string(container.ImagePullPolicy), "Always", "IfNotPresent", "Never")
	v.checkResources(container.Resources, path.Child("resources"))
	for i, variable := range container.Env {
		v.refuseFaults(path.Child("env").Index(i).Child("name"), validation.IsRelaxedEnvVarName(variable.Name))
		v.refuseIf(variable.Value != "" && variable.ValueFrom != nil, path.Child("env").Index(i), "must have value or valueFrom, not both")
	}
	for i, port := range container.Ports {
		v.refuseFaults(path.Child("ports").Index(i).Child("containerPort"), validation.IsValidPortNum(int(port.ContainerPort)))
		v.oneOf(path.Child("ports").Index(i).Child("protocol"), string(port.Protocol), "TCP", "UDP", "SCTP")
	}
	for i, mount := range container.VolumeMounts {
		v.refuseIf(runnerpod.FindVolume(built, mount.Name) == nil, path.Child("volumeMounts").Index(i).Child("name"), "the pod has no volume of that name")
	}
	if security := container.SecurityContext; security != nil && security.Privileged != nil && security.AllowPrivilegeEscalation != nil {
		v.refuseIf(*security.Privileged && !*security.AllowPrivilegeEscalation, path.Child("securityContext"),
			"a privileged container cannot have allowPrivilegeEscalation: false")
	}
}

func (v *validator) checkResources(resources corev1.ResourceRequirements, path *field.Path) {
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		request, at := resources.Requests[name], path.Child("requests").Key(string(name))
		limit, limited := resources.Limits[name]
		v.refuseIf(limited && request.Cmp(limit) > 0, at, fmt.Sprintf("the request, %s, is above the limit, %s", &request, &limit))
		v.refuseIf(isExtended(name) && (!limited || !request.Equal(limit)), at, "needs a limit of the same amount, since it cannot be overcommitted")
	}
	v.checkAmounts(resources.Requests, path.Child("requests"))
	v.checkAmounts(resources.Limits, path.Child("limits"))
}

func (v *validator) checkAmounts(amounts corev1.ResourceList, path *field.Path) {
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		amount, at := amounts[name], path.Key(string(name))
		inBytes := name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
		known := inBytes || name == corev1.ResourceCPU || isExtended(name) || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
		v.refuseIf(!known, at, "must be cpu, memory, ephemeral-storage, hugepages-SIZE, or a name with a domain, such as nvidia.com/gpu")
		v.refuseIf(amount.Sign() < 0, at, "must not be negative")
		v.refuseIf(isExtended(name) && amount.MilliValue()%1000 != 0, at, "must be a whole number")
		// The API server takes these, and the container is killed as it starts.
		v.refuseIf(inBytes && amount.Sign() > 0 && amount.Value() < 1e6, at, "is under a megabyte: a bare number is in bytes and m means thousandths, so write 512Mi or 2Gi")
	}
}

func isExtended(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") }

func (v *validator) checkVolume(volume corev1.Volume, path *field.Path) {
	v.refuseFaults(path.Child("name"), validation.IsDNS1123Label(volume.Name))
	sources := 0
	for _, source := range reflect.ValueOf(volume.VolumeSource).Fields() {
		if !source.IsZero() {
			sources++
		}
	}
	v.refuseIf(sources > 1, path, "must have one source only")
}

func (v *validator) checkPlacement(spec *corev1.PodSpec, path *field.Path) {
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		v.refuseFaults(path.Child("nodeSelector").Key(key), append(validation.IsQualifiedName(key), validation.IsValidLabelValue(spec.NodeSelector[key])...))
	}
	for i, toleration := range spec.Tolerations {
		at, exists := path.Child("tolerations").Index(i), toleration.Operator == corev1.TolerationOpExists
		v.oneOf(at.Child("operator"), string(toleration.Operator), "Equal", "Exists", "Lt", "Gt")
		v.oneOf(at.Child("effect"), string(toleration.Effect), "NoSchedule", "PreferNoSchedule", "NoExecute")
		v.refuseIf(exists && toleration.Value != "", at.Child("operator"), "Exists takes no value")
		v.refuseIf(!exists && toleration.Key == "", at.Child("operator"), "must be Exists when there is no key")
		v.refuseIf(toleration.TolerationSeconds != nil && toleration.Effect != corev1.TaintEffectNoExecute, at.Child("effect"), "must be NoExecute beside tolerationSeconds")
	}
	affinity := cmp.Or(cmp.Or(spec.Affinity, &corev1.Affinity{}).NodeAffinity, &corev1.NodeAffinity{})
	path = path.Child("affinity", "nodeAffinity")
	for i, term := range cmp.Or(affinity.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{}).NodeSelectorTerms {
		v.checkNodeTerm(term, path.Child("requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms").Index(i))
	}
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		at := path.Child("preferredDuringSchedulingIgnoredDuringExecution").Index(i)
		v.refuseFaults(at.Child("weight"), validation.IsInRange(int(term.Weight), 1, 100))
		v.checkNodeTerm(term.Preference, at.Child("preference"))
	}
}

func (v *validator) checkNodeTerm(term corev1.NodeSelectorTerm, path *field.Path) {
	for i, expression := range term.MatchExpressions {
		at, operator := path.Child("matchExpressions").Index(i), expression.Operator
		v.oneOf(at.Child("operator"), string(operator), "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
		needsValues := operator != corev1.NodeSelectorOpExists && operator != corev1.NodeSelectorOpDoesNotExist
		v.refuseIf(needsValues != (len(expression.Values) > 0), at.Child("values"), "must be empty for Exists and DoesNotExist, and set for any other operator")
	}
}

func (v *validator) refuseIf(wrong bool, path *field.Path, message string) {
	if wrong {
		v.report(path.String(), message)
	}
}

func (v *validator) refuseFaults(path *field.Path, faults []string) {
	if len(faults) > 0 {
		v.report(path.String(), faults[0])
	}
}

// oneOf accepts an empty value, which takes its default.
func (v *validator) oneOf(path *field.Path, value string, allowed ...string) {
	v.refuseIf(value != "" && !slices.Contains(allowed, value), path, "must be "+strings.Join(allowed, " or "))
}
