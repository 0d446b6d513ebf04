apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata: {name: linux}
spec:
  github: {url: "https://github.com/acme", credentials: [github]}
  maxRunner: 3
  containerMode: docker
