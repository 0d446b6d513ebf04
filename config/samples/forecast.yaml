# Queue depth, plus the runners that past jobs say will be wanted within one start-up.
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: forecast
  namespace: startline-runners
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
  labels: [self-hosted, linux, x64]
  maxRunners: 200
  metrics:
    - type: Forecast
      # The idle runner-seconds that are worth paying to save one second of waiting.
      scalingConfig: {type: forecast, price: 25}
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
