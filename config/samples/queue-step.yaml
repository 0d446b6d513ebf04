# Follows the queue at a bounded pace: at most four more runners every 30 seconds.
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: queue-step
  namespace: startline-runners
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
  labels: [self-hosted, linux, x64]
  maxRunners: 50
  stepInterval: 30s
  metrics:
    - type: TotalNumberOfQueuedAndInProgressWorkflowRuns
      scalingConfig:
        type: step
        scaleUpValue: 4
        scaleDownValue: 1
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
