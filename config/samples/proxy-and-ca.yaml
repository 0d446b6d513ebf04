# Runners that reach GitHub Enterprise Server through a proxy, and trust a private CA. First:
#   kubectl -n startline-runners create configmap company-ca --from-file=ca.crt
# If the proxy has a private address, allow it with a NetworkPolicy: see docs/security.md.
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: internal
  namespace: startline-runners
spec:
  github:
    url: https://github.example.com/acme
    credentials: [github-enterprise]
  labels: [self-hosted, linux, x64, internal]
  containerMode: dind
  proxy:
    # For a proxy with a password, give secretName instead of these two.
    http: http://proxy.example.com:3128
    https: http://proxy.example.com:3128
    noProxy: [localhost, 127.0.0.1, .svc, .cluster.local]
  caBundle:
    name: company-ca
    key: ca.crt
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
