package simnodes

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// configure builds every container's environment. It returns the runner's, or the first container
// that cannot be created.
func (w *worker) configure() (runnerEnv map[string]string, blocked *corev1.Container, err error) {
	pod := w.pod()
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		env, err := w.environment(&container)
		if err != nil {
			return nil, &container, err
		}
		if container.Name == runnerName {
			if err := checkNonRoot(pod, &container); err != nil {
				return nil, &container, err
			}
			runnerEnv = env
		}
	}
	return runnerEnv, nil, nil
}

func (w *worker) environment(container *corev1.Container) (map[string]string, error) {
	env := map[string]string{}
	for _, source := range container.EnvFrom {
		var data map[string]string
		var err error
		if ref := source.SecretRef; ref != nil {
			data, err = w.secret(ref.Name, ref.Optional)
		} else if ref := source.ConfigMapRef; ref != nil {
			data, err = w.configMap(ref.Name, ref.Optional)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			env[source.Prefix+key] = value
		}
	}
	for _, variable := range container.Env {
		value, err := w.value(variable)
		if err != nil {
			return nil, err
		}
		env[variable.Name] = value
	}
	return env, nil
}

func (w *worker) value(variable corev1.EnvVar) (string, error) {
	pod := w.pod()
	pick := func(read func(string, *bool) (map[string]string, error), kind, name, key string, optional *bool) (string, error) {
		data, err := read(name, optional)
		value, found := data[key]
		if err == nil && !found && !ptr.Deref(optional, false) {
			err = fmt.Errorf("couldn't find key %s in %s %s/%s", key, kind, pod.Namespace, name)
		}
		return value, err
	}
	switch from := variable.ValueFrom; {
	case from == nil:
		return variable.Value, nil
	case from.SecretKeyRef != nil:
		return pick(w.secret, "Secret", from.SecretKeyRef.Name, from.SecretKeyRef.Key, from.SecretKeyRef.Optional)
	case from.ConfigMapKeyRef != nil:
		return pick(w.configMap, "ConfigMap", from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key, from.ConfigMapKeyRef.Optional)
	case from.FieldRef != nil:
		fields := map[string]string{"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "spec.nodeName": pod.Spec.NodeName}
		return fields[from.FieldRef.FieldPath], nil
	default:
		return "", nil
	}
}

// secret reads from a watch of its own, so a change to the pod can overtake a new Secret.
func (w *worker) secret(name string, optional *bool) (map[string]string, error) {
	namespace := w.pod().Namespace
	object, found, err := w.nodes.secrets[namespace].GetByKey(namespace + "/" + name)
	if err != nil || !found {
		return nil, missing("secret", name, optional)
	}
	data := map[string]string{}
	for key, value := range object.(*corev1.Secret).Data {
		data[key] = string(value)
	}
	return data, nil
}

func (w *worker) configMap(name string, optional *bool) (map[string]string, error) {
	configMap, err := w.nodes.config.Client.CoreV1().ConfigMaps(w.pod().Namespace).Get(w.exists, name, metav1.GetOptions{})
	if err != nil {
		return nil, missing("configmap", name, optional)
	}
	return configMap.Data, nil
}

func missing(kind, name string, optional *bool) error {
	if ptr.Deref(optional, false) {
		return nil
	}
	return fmt.Errorf("%s %q not found", kind, name)
}

// volumesExist skips projected ConfigMaps, because no controller publishes the cluster's root CA here.
func (w *worker) volumesExist() bool {
	exists := func(_ map[string]string, err error) bool { return err == nil }
	for _, volume := range w.pod().Spec.Volumes {
		switch {
		case volume.Secret != nil && !exists(w.secret(volume.Secret.SecretName, volume.Secret.Optional)):
			return false
		case volume.ConfigMap != nil && !exists(w.configMap(volume.ConfigMap.Name, volume.ConfigMap.Optional)):
			return false
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.Secret != nil && !exists(w.secret(source.Secret.Name, source.Secret.Optional)) {
					return false
				}
			}
		}
	}
	return true
}
