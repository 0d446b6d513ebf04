# One fresh runner for each job with `runs-on: linux`, up to 100 at a time.
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: linux
  namespace: startline-runners
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
