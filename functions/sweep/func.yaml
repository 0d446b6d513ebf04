specVersion: 0.36.0
name: sweep
runtime: go
created: 2026-01-01T00:00:00Z
invoke: http
run:
  envs:
    - {name: ROLE, value: sweep}
    - {name: K_SINK, value: "http://broker-ingress.knative-eventing.svc.cluster.local/startline/startline"}
    - {name: SYSTEM_NAMESPACE, value: startline}
    - {name: RUNNER_NAMESPACE, value: startline-runners}
deploy:
  serviceAccountName: startline-sweep
  labels:
    - {key: app.kubernetes.io/name, value: startline}
    - {key: app.kubernetes.io/component, value: sweep}
    - {key: networking.knative.dev/visibility, value: cluster-local}
  options:
    # A second replica would only repeat the search.
    scale: {min: 0, max: 1}
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 512Mi}
