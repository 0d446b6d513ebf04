specVersion: 0.36.0
name: score
runtime: go
created: 2026-01-01T00:00:00Z
invoke: http
run:
  envs:
    - {name: ROLE, value: score}
    - {name: K_SINK, value: "http://broker-ingress.knative-eventing.svc.cluster.local/startline/startline"}
    - {name: SYSTEM_NAMESPACE, value: startline}
    - {name: RUNNER_NAMESPACE, value: startline-runners}
deploy:
  serviceAccountName: startline-score
  labels:
    - {key: app.kubernetes.io/name, value: startline}
    - {key: app.kubernetes.io/component, value: score}
    - {key: networking.knative.dev/visibility, value: cluster-local}
  options:
    # One count serves all the events that wait in a replica, so few replicas beat many.
    scale: {min: 0, target: 500}
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 512Mi}
