specVersion: 0.36.0
name: listen
runtime: go
created: 2026-01-01T00:00:00Z
invoke: http
run:
  envs:
    - {name: ROLE, value: listen}
    - {name: K_SINK, value: "http://broker-ingress.knative-eventing.svc.cluster.local/startline/startline"}
    - {name: SYSTEM_NAMESPACE, value: startline}
    - {name: RUNNER_NAMESPACE, value: startline-runners}
deploy:
  serviceAccountName: startline-listen
  labels:
    - {key: app.kubernetes.io/name, value: startline}
    - {key: app.kubernetes.io/component, value: listen}
    - {key: networking.knative.dev/visibility, value: cluster-local}
  options:
    # Nothing wakes a listener, so one always runs. A second would only stand by.
    scale: {min: 1, max: 1}
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 512Mi}
