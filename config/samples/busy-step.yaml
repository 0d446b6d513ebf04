# Keeps warm runners in proportion to the load: adds two at 75% busy, and removes one below 30%.
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: busy-step
  namespace: startline-runners
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
  labels: [self-hosted, linux, x64]
  minTotalRunners: 2
  maxRunners: 50
  metrics:
    - type: PercentageRunnersBusy
      scalingConfig:
        type: step
        scaleUpThreshold: '75%'
        scaleDownThreshold: '30%'
        scaleUpValue: 2
        scaleDownValue: 1
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
