package arcimport

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// noteReferences lists what the pod needs beside it, since the pool is seldom in ARC's namespace.
func (c *conversion) noteReferences(spec *corev1.PodSpec) {
	needed := references{}
	needed.add("ServiceAccount", spec.ServiceAccountName)
	for _, secret := range spec.ImagePullSecrets {
		needed.add("Secret", secret.Name)
	}
	for _, container := range containersOf(spec) {
		needed.addContainer(container)
	}
	for _, volume := range spec.Volumes {
		needed.addVolume(volume)
	}
	if bundle := c.pool.Spec.CABundle; bundle != nil {
		needed.add("ConfigMap", bundle.Name)
	}
	if proxy := c.pool.Spec.Proxy; len(needed) > 0 || proxy != nil && proxy.SecretName != "" {
		c.usesNamespace = true
	}
	if len(needed) > 0 {
		c.notes.add(ToDo, "", "the pod needs these in the namespace %s, and they must outlive ARC: %s", c.pool.Namespace, strings.Join(sets.List(sets.Set[string](needed)), ", "))
	}
}

type references sets.Set[string]

func (r references) add(kind, name string) {
	if name != "" {
		r[kind+" "+name] = sets.Empty{}
	}
}

func (r references) addContainer(container *corev1.Container) {
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
		case from.SecretKeyRef != nil:
			r.add("Secret", from.SecretKeyRef.Name)
		case from.ConfigMapKeyRef != nil:
			r.add("ConfigMap", from.ConfigMapKeyRef.Name)
		}
	}
	for _, from := range container.EnvFrom {
		switch {
		case from.SecretRef != nil:
			r.add("Secret", from.SecretRef.Name)
		case from.ConfigMapRef != nil:
			r.add("ConfigMap", from.ConfigMapRef.Name)
		}
	}
}

func (r references) addVolume(volume corev1.Volume) {
	switch {
	case volume.Secret != nil:
		r.add("Secret", volume.Secret.SecretName)
	case volume.ConfigMap != nil:
		r.add("ConfigMap", volume.ConfigMap.Name)
	case volume.PersistentVolumeClaim != nil:
		r.add("PersistentVolumeClaim", volume.PersistentVolumeClaim.ClaimName)
	case volume.CSI != nil:
		r.add("SecretProviderClass", volume.CSI.VolumeAttributes["secretProviderClass"])
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			switch {
			case source.Secret != nil:
				r.add("Secret", source.Secret.Name)
			case source.ConfigMap != nil:
				r.add("ConfigMap", source.ConfigMap.Name)
			}
		}
	}
}
