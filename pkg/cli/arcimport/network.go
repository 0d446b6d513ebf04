package arcimport

import (
	"strings"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

func (c *conversion) readProxy(f *fields) {
	proxy := &v1alpha1.Proxy{NoProxy: take[[]string](f, "noProxy")}
	address := func(scheme string) string {
		server := f.object(scheme)
		url, credentials := take[string](server, "url"), take[string](server, "credentialSecretRef")
		if credentials == "" && !strings.Contains(url, "@") {
			return url
		}
		proxy.SecretName = c.pool.Name + "-proxy"
		c.notes.add(ToDo, server.self(), "has a password, which a pool does not hold; create the Secret %s/%s with the keys http_proxy and https_proxy, "+
			"each a whole URL with its user and password", c.pool.Namespace, proxy.SecretName)
		return ""
	}
	proxy.HTTP, proxy.HTTPS = address("http"), address("https")
	if proxy.HTTP == "" && proxy.HTTPS == "" && proxy.SecretName == "" {
		if len(proxy.NoProxy) > 0 {
			f.note(Dropped, "noProxy", "no proxy is set, so it had no effect; nothing to do")
		}
		return
	}
	c.pool.Spec.Proxy = proxy
	c.notes.add(ToDo, f.self(), "reaches only the runners: set HTTPS_PROXY and NO_PROXY on startline's services too, and allow the proxy in the runners' network policy")
}

// readServerTLS gives the runners the CA only where the chart did. In a live object, the template has it already.
func (c *conversion) readServerTLS(f *fields) {
	from := f.object("certificateFrom").object("configMapKeyRef")
	from.drop("the ConfigMap must exist; nothing to do", "optional")
	bundle := v1alpha1.ConfigMapKey{Name: take[string](from, "name"), Key: take[string](from, "key")}
	if bundle.Name == "" {
		f.drop("no certificate is named, so it had no effect; nothing to do", "runnerMountPath")
		return
	}
	f.note(ToDo, "certificateFrom", "add %s of the ConfigMap %s to the credential's Secret, as the key ca.crt", bundle.Key, bundle.Name)
	if take[string](f, "runnerMountPath") != "" {
		c.pool.Spec.CABundle = &bundle
		f.note(Changed, "runnerMountPath", "caBundle mounts the certificate where the runner trusts it; use $NODE_EXTRA_CA_CERTS where a workflow has the old path")
	}
}
