specVersion: 0.36.0
name: source
runtime: go
created: 2026-01-01T00:00:00Z
invoke: http
run:
  envs:
    - {name: ROLE, value: source}
    - {name: K_SINK, value: "http://broker-ingress.knative-eventing.svc.cluster.local/startline/startline"}
    - {name: GITHUB_WEBHOOK_OPTIONAL, value: "true"}
    - {name: GITHUB_WEBHOOK_SECRET, value: "{{ secret:startline-webhook:secret }}"}
deploy:
  serviceAccountName: startline-source
  labels:
    - {key: app.kubernetes.io/name, value: startline}
    - {key: app.kubernetes.io/component, value: source}
  options:
    # GitHub waits 10 s and never retries, so the receiver is never cold and never alone.
    scale: {min: 2}
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 512Mi}
