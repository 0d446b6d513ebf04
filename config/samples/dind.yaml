# Each runner has a Docker daemon of its own. The daemon is privileged, so a job can reach its node.
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: docker
  namespace: startline-runners
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
  labels: [self-hosted, linux, x64, docker]
  containerMode: dind
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
      containers:
        - name: runner
          resources:
            requests: {cpu: 500m, memory: 1Gi}
        # Optional. What is not set here stays as it is, and flags are added to the daemon's own.
        - name: dind
          args: [--mtu=1400, --default-network-opt=bridge=com.docker.network.driver.mtu=1400]
          resources:
            requests: {cpu: '1', memory: 2Gi}
