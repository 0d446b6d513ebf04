# A job's containers run as a pod on the runner's node, and share the runner's work volume.
#
# A job in this mode can read every Secret in its namespace, other runners' configs included, and can
# create pods there. So the pool has a namespace of its own. First add it to the install, which lets it reach
# the API server. With Helm, put it in runnerNamespaces and hooksNamespaces. Without:
#   startline manifests -n startline-runners,startline-kubernetes --hooks-namespace startline-kubernetes ...
apiVersion: v1
kind: Namespace
metadata:
  name: startline-kubernetes
  labels:
    # Keeps a job from creating a privileged pod.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: startline-hooks
  namespace: startline-kubernetes
---
# The container hooks check for each of these verbs, and fail if one is missing.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: startline-hooks
  namespace: startline-kubernetes
rules:
  - {apiGroups: [''], resources: [pods, secrets], verbs: [get, list, create, delete]}
  - {apiGroups: [''], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [''], resources: [pods/log], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-hooks
  namespace: startline-kubernetes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-hooks}
subjects:
  - {kind: ServiceAccount, name: startline-hooks, namespace: startline-kubernetes}
---
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: kubernetes
  namespace: startline-kubernetes
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
  labels: [self-hosted, linux, x64, kubernetes]
  containerMode: kubernetes
  workVolumeClaim:
    resources:
      requests: {storage: 10Gi}
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
