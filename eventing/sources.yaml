apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: runners
  namespace: startline
spec:
  serviceAccountName: startline-watcher
  mode: Resource
  namespaceSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: In, values: [startline-runners]}
  resources:
    - apiVersion: v1
      kind: Pod
      selector:
        matchExpressions:
          - {key: startline.dev/pool, operator: Exists}
    - apiVersion: startline.dev/v1alpha1
      kind: RunnerPool
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: startline}
---
# A source watches the same kinds in all its namespaces, so the system namespace has its own.
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: quotas
  namespace: startline
spec:
  serviceAccountName: startline-watcher
  mode: Resource
  resources:
    - apiVersion: startline.dev/v1alpha1
      kind: RunnerQuota
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: startline}
---
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  name: sweep
  namespace: startline
spec:
  schedule: "* * * * *"
  contentType: application/json
  data: "{}"
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: startline}
