# Jobs run on spot nodes. One whose pod has had no node for 90 s moves to the on-demand pool, as
# do new jobs while that lasts. The node label is Karpenter's; other autoscalers have their own.
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: spot
  namespace: startline-runners
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
  labels: [self-hosted, linux, x64]
  priority: 1
  # A pod is also unschedulable while its node starts, so allow for that.
  schedulingTimeout: 90s
  template:
    spec:
      nodeSelector: {karpenter.sh/capacity-type: spot, kubernetes.io/arch: amd64}
---
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: on-demand
  namespace: startline-runners
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
  labels: [self-hosted, linux, x64]
  template:
    spec:
      nodeSelector: {karpenter.sh/capacity-type: on-demand, kubernetes.io/arch: amd64}
