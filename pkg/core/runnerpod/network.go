package runnerpod

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// ProxyFromEnvironment gives a process's proxy settings, or nil. A URL with credentials is left out,
// since every job could read it.
func ProxyFromEnvironment(getenv func(string) string) *v1alpha1.Proxy {
	variable := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToLower(name))) }
	public := func(url string) string {
		if strings.Contains(url, "@") {
			return ""
		}
		return url
	}
	proxy := &v1alpha1.Proxy{
		HTTP:    public(variable("HTTP_PROXY")),
		HTTPS:   public(variable("HTTPS_PROXY")),
		NoProxy: strings.Fields(strings.ReplaceAll(variable("NO_PROXY"), ",", " ")),
	}
	if proxy.HTTP == "" && proxy.HTTPS == "" {
		return nil
	}
	return proxy
}

// dindOf finds the Docker daemon, whether the container mode or the template brought it.
func dindOf(pod *corev1.Pod) *corev1.Container {
	return cmp.Or(find(pod.Spec.InitContainers, DindContainer), find(pod.Spec.Containers, DindContainer))
}

func addProxy(pod *corev1.Pod, proxy v1alpha1.Proxy) {
	// The runner takes ".example.com" for a whole domain, but knows no wildcard.
	proxy.NoProxy = slices.Clone(proxy.NoProxy)
	for i, entry := range proxy.NoProxy {
		if strings.HasPrefix(entry, "*.") {
			proxy.NoProxy[i] = entry[1:]
		}
	}
	if UsesHooks(pod) {
		// The hooks call the API server by address; the kubelet fills this in.
		proxy.NoProxy = slices.Concat(proxy.NoProxy, []string{"$(KUBERNETES_SERVICE_HOST)"})
	}
	for _, container := range []*corev1.Container{runnerOf(pod), dindOf(pod)} {
		if container == nil {
			continue
		}
		// Programs disagree on the letter case, so set both, or neither if the template sets one.
		var missing []corev1.EnvVar
		for _, lower := range proxyVariables(proxy) {
			upper := *lower.DeepCopy()
			upper.Name = strings.ToUpper(lower.Name)
			if !hasEnv(container, lower.Name) && !hasEnv(container, upper.Name) {
				missing = append(missing, lower, upper)
			}
		}
		addEnv(container, missing...)
	}
}

func proxyVariables(proxy v1alpha1.Proxy) []corev1.EnvVar {
	var variables []corev1.EnvVar
	add := func(name, url string, optional bool) {
		switch {
		case url != "":
			variables = append(variables, corev1.EnvVar{Name: name, Value: url})
		case proxy.SecretName != "":
			source := fromSecret(proxy.SecretName, name)
			source.SecretKeyRef.Optional = &optional
			variables = append(variables, corev1.EnvVar{Name: name, ValueFrom: source})
		}
	}
	add("http_proxy", proxy.HTTP, true)
	add("https_proxy", proxy.HTTPS, false)
	if len(variables) > 0 && len(proxy.NoProxy) > 0 {
		variables = append(variables, corev1.EnvVar{Name: "no_proxy", Value: strings.Join(proxy.NoProxy, ",")})
	}
	return variables
}

func addCABundle(pod *corev1.Pod, bundle v1alpha1.ConfigMapKey) {
	const volume, file, envNodeCertificates = "startline-ca", "startline.crt", "NODE_EXTRA_CA_CERTS"
	addVolume(pod, volume, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
		LocalObjectReference: corev1.LocalObjectReference{Name: bundle.Name},
		Items:                []corev1.KeyToPath{{Key: bundle.Key, Path: file}},
	}})
	// run.sh adds this folder to the system's certificates; Node.js, which runs actions, has a list of its own.
	const runnerPath = "/usr/local/share/ca-certificates/" + file
	runner := runnerOf(pod)
	if isWindows(&pod.Spec) {
		const folder = `C:\startline-ca`
		addMounts(runner, corev1.VolumeMount{Name: volume, MountPath: folder, ReadOnly: true})
		addEnv(runner, corev1.EnvVar{Name: envNodeCertificates, Value: folder + `\` + file})
		return
	}
	addMounts(runner, corev1.VolumeMount{Name: volume, MountPath: runnerPath, SubPath: file, ReadOnly: true})
	addEnv(runner, corev1.EnvVar{Name: envNodeCertificates, Value: runnerPath})
	if canUpdateCertificates(&pod.Spec, runner) {
		addEnv(runner, corev1.EnvVar{Name: "RUNNER_UPDATE_CA_CERTS", Value: "1"})
	}
	if dind := dindOf(pod); dind != nil {
		// The daemon trusts every file in this folder.
		addMounts(dind, corev1.VolumeMount{Name: volume, MountPath: "/etc/ssl/certs/" + file, SubPath: file, ReadOnly: true})
	}
}
