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
    - {source: startline, filters: {type: com.github.workflow_job.queued}}
    - {source: startline, filters: {type: com.github.workflow_job.in_progress}}
    - {source: startline, filters: {type: com.github.workflow_job.completed}}
    - {source: startline, filters: {type: dev.knative.apiserver.resource.add}}
    - {source: startline, filters: {type: dev.knative.apiserver.resource.update}}
    - {source: startline, filters: {type: dev.knative.apiserver.resource.delete}}
    - {source: startline, filters: {type: dev.startline.pool.due}}
    - {source: startline, filters: {type: dev.startline.pool.timer}}
    - {source: startline, filters: {type: dev.startline.runner.requested}}
    - {source: startline, filters: {type: dev.startline.registration.due}}
    - {source: startline, filters: {type: dev.startline.runner.retired}}
    - {source: startline, filters: {type: dev.knative.sources.ping}}
