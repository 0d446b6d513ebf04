# GitHub has no image for Windows. Yours needs the runner unpacked in C:\actions-runner, or in the container's workingDir.
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: windows
  namespace: startline-runners
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
  labels: [self-hosted, windows, x64]
  # Windows images are slow to pull.
  startupTimeout: 20m
  template:
    spec:
      os: {name: windows}
      containers:
        - name: runner
          image: registry.example.com/ci/windows-runner:ltsc2022
