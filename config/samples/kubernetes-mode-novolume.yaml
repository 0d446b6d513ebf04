# A job's containers run as a pod on any node. There is no shared volume: files are copied to it and back.
#
# A job in this mode can read every Secret in its namespace, other runners' configs included, and can
# create pods there. So the pool has a namespace of its own. First add it to the install, which lets it reach
# the API server. With Helm, put it in runnerNamespaces and hooksNamespaces. Without:
#   startline manifests -n startline-runners,startline-kubernetes-novolume --hooks-namespace startline-kubernetes-novolume ...
apiVersion: v1
kind: Namespace
metadata:
  name: startline-kubernetes-novolume
  labels:
    # Keeps a job from creating a privileged pod.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: startline-hooks
  namespace: startline-kubernetes-novolume
---
# The container hooks check for each of these verbs, and fail if one is missing.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: startline-hooks
  namespace: startline-kubernetes-novolume
rules:
  - {apiGroups: [''], resources: [pods, secrets], verbs: [get, list, create, delete]}
  - {apiGroups: [''], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [''], resources: [pods/log], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-hooks
  namespace: startline-kubernetes-novolume
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-hooks}
subjects:
  - {kind: ServiceAccount, name: startline-hooks, namespace: startline-kubernetes-novolume}
---
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: kubernetes-novolume
  namespace: startline-kubernetes-novolume
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
  labels: [self-hosted, linux, x64, kubernetes-novolume]
  containerMode: kubernetes
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
