# One runner for each queued or running job, and two more kept ready. This suits most pools.
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: queue-depth
  namespace: startline-runners
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
  labels: [self-hosted, linux, x64]
  minRunners: 2
  maxRunners: 50
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
