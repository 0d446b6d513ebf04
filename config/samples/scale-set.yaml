# A pool that needs no webhook. Jobs reach it with runs-on: linux, or runs-on: [self-hosted, x64].
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: scale-set
  namespace: startline-runners
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
    scaleSet: {name: linux}
  labels: [self-hosted, x64]
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
