# score, provision, reap and sweep as one service. Its Broker is eventing/single/broker.yaml.
specVersion: 0.36.0
name: startline
runtime: go
namespace: startline
created: 2026-01-01T00:00:00Z
invoke: http
run:
  envs:
    - {name: ROLE, value: all}
    - {name: K_SINK, value: "http://broker-ingress.knative-eventing.svc.cluster.local/startline/startline"}
    - {name: SYSTEM_NAMESPACE, value: startline}
    - {name: RUNNER_NAMESPACE, value: startline-runners}
deploy:
  serviceAccountName: startline-all
  labels:
    - {key: app.kubernetes.io/name, value: startline}
    - {key: app.kubernetes.io/component, value: all}
    - {key: networking.knative.dev/visibility, value: cluster-local}
  options:
    # One replica paces GitHub's write budget best. More are correct too.
    scale: {min: 0, max: 1}
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 512Mi}
  subscriptions:
    # `func subscribe` overwrites the first entry, so this one is a spare. Nothing sends its type.
    - {source: startline, filters: {type: dev.startline.unused}}
    # With no filter, one Trigger brings every event.
    - {source: startline}
