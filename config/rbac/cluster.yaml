# Rights on startline's own resources are cluster-wide. Deleting a runner namespace removes its
# RoleBindings first, and score must still be able to release a pool's finalizer.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: startline-score
rules:
  - {apiGroups: [startline.dev], resources: [runnerpools], verbs: [get, list, watch, patch]}
  - {apiGroups: [startline.dev], resources: [runnerpools/status], verbs: [update]}
  - {apiGroups: [startline.dev], resources: [ephemeralrunners], verbs: [get, list, watch, create, update]}
  # To tell a pod that went with its node from one that a person deleted.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: startline-score
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: startline-score}
subjects:
  - {kind: ServiceAccount, name: startline-score, namespace: startline}
  - {kind: ServiceAccount, name: startline-all, namespace: startline}
  - {kind: ServiceAccount, name: startline-standalone, namespace: startline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: startline-provision
rules:
  - {apiGroups: [startline.dev], resources: [runnerpools], verbs: [get, list, watch]}
  - {apiGroups: [startline.dev], resources: [runnerpools/status], verbs: [update]}
  - {apiGroups: [startline.dev], resources: [ephemeralrunners], verbs: [get, list, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: startline-provision
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: startline-provision}
subjects:
  - {kind: ServiceAccount, name: startline-provision, namespace: startline}
  - {kind: ServiceAccount, name: startline-all, namespace: startline}
  - {kind: ServiceAccount, name: startline-standalone, namespace: startline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: startline-reap
rules:
  - {apiGroups: [startline.dev], resources: [runnerpools], verbs: [get, list]}
  - {apiGroups: [startline.dev], resources: [ephemeralrunners], verbs: [get, list, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: startline-reap
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: startline-reap}
subjects:
  - {kind: ServiceAccount, name: startline-reap, namespace: startline}
  - {kind: ServiceAccount, name: startline-all, namespace: startline}
  - {kind: ServiceAccount, name: startline-standalone, namespace: startline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: startline-sweep
rules:
  - {apiGroups: [startline.dev], resources: [runnerpools], verbs: [get, list]}
  - {apiGroups: [startline.dev], resources: [runnerpools/status], verbs: [update]}
  - {apiGroups: [startline.dev], resources: [ephemeralrunners], verbs: [get, list, update, delete]}
  # To see which nodes are being drained.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: startline-sweep
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: startline-sweep}
subjects:
  - {kind: ServiceAccount, name: startline-sweep, namespace: startline}
  - {kind: ServiceAccount, name: startline-all, namespace: startline}
  - {kind: ServiceAccount, name: startline-standalone, namespace: startline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: startline-exporter
rules:
  - {apiGroups: [startline.dev], resources: [runnerpools], verbs: [list, watch]}
  - {apiGroups: [startline.dev], resources: [ephemeralrunners], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: startline-exporter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: startline-exporter}
subjects:
  - {kind: ServiceAccount, name: startline-exporter, namespace: startline}
  - {kind: ServiceAccount, name: startline-standalone, namespace: startline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: startline-listen
rules:
  - {apiGroups: [startline.dev], resources: [runnerpools], verbs: [get, list, watch]}
  - {apiGroups: [startline.dev], resources: [runnerpools/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: startline-listen
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: startline-listen}
subjects:
  - {kind: ServiceAccount, name: startline-listen, namespace: startline}
  - {kind: ServiceAccount, name: startline-standalone, namespace: startline}
