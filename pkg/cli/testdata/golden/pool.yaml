apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata: {name: linux, namespace: startline-runners}
spec:
  github: {url: "https://github.com/acme", credentials: [github]}
  labels: [self-hosted, linux]
  minRunners: 2
  maxRunners: 40
