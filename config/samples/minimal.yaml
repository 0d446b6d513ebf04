# One fresh runner for each job whose `runs-on` has only these labels, up to 100 at a time.
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: linux
  namespace: startline-runners
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
  labels: [self-hosted, linux, x64]
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
