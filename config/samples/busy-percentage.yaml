# Keeps warm runners in proportion to the load: grows by half at 75% busy, and shrinks by 30% below 30%.
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: busy-percentage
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
        type: percentage
        scaleUpThreshold: '0.75'
        scaleDownThreshold: '0.3'
        scaleUpValue: '1.5'
        scaleDownValue: '0.7'
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
