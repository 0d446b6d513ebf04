# Rights in a runner namespace. Each such namespace needs its own copy.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: startline-score
  namespace: startline-runners
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, create, update, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-score
  namespace: startline-runners
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-score}
subjects:
  - {kind: ServiceAccount, name: startline-score, namespace: startline}
  - {kind: ServiceAccount, name: startline-all, namespace: startline}
  - {kind: ServiceAccount, name: startline-standalone, namespace: startline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: startline-provision
  namespace: startline-runners
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, create, patch]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-provision
  namespace: startline-runners
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-provision}
subjects:
  - {kind: ServiceAccount, name: startline-provision, namespace: startline}
  - {kind: ServiceAccount, name: startline-all, namespace: startline}
  - {kind: ServiceAccount, name: startline-standalone, namespace: startline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: startline-reap
  namespace: startline-runners
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, delete, deletecollection]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, delete, deletecollection]}
  - {apiGroups: [batch], resources: [jobs], verbs: [deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-reap
  namespace: startline-runners
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-reap}
subjects:
  - {kind: ServiceAccount, name: startline-reap, namespace: startline}
  - {kind: ServiceAccount, name: startline-all, namespace: startline}
  - {kind: ServiceAccount, name: startline-standalone, namespace: startline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: startline-sweep
  namespace: startline-runners
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [secrets], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-sweep
  namespace: startline-runners
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-sweep}
subjects:
  - {kind: ServiceAccount, name: startline-sweep, namespace: startline}
  - {kind: ServiceAccount, name: startline-all, namespace: startline}
  - {kind: ServiceAccount, name: startline-standalone, namespace: startline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: startline-watcher
  namespace: startline-runners
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [startline.dev], resources: [runnerpools], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-watcher
  namespace: startline-runners
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-watcher}
subjects:
  - {kind: ServiceAccount, name: startline-watcher, namespace: startline}
  - {kind: ServiceAccount, name: startline-standalone, namespace: startline}
