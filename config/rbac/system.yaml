# Rights in the system namespace, which holds the GitHub credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: startline-score
  namespace: startline
rules:
  - {apiGroups: [startline.dev], resources: [workflowjobs], verbs: [get, list, watch, create, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  - {apiGroups: [startline.dev], resources: [runnerquotas], verbs: [get, list, watch]}
  - {apiGroups: [startline.dev], resources: [runnerquotas/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-score
  namespace: startline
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
  namespace: startline
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-provision
  namespace: startline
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
  namespace: startline
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update]}
  - {apiGroups: [startline.dev], resources: [workflowjobs], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-reap
  namespace: startline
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
  namespace: startline
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update]}
  - {apiGroups: [startline.dev], resources: [workflowjobs], verbs: [list, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, update, delete]}
  - {apiGroups: [startline.dev], resources: [runnerquotas], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-sweep
  namespace: startline
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-sweep}
subjects:
  - {kind: ServiceAccount, name: startline-sweep, namespace: startline}
  - {kind: ServiceAccount, name: startline-all, namespace: startline}
  - {kind: ServiceAccount, name: startline-standalone, namespace: startline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: startline-exporter
  namespace: startline
rules:
  - {apiGroups: [startline.dev], resources: [workflowjobs, runnerquotas], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-exporter
  namespace: startline
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-exporter}
subjects:
  - {kind: ServiceAccount, name: startline-exporter, namespace: startline}
  - {kind: ServiceAccount, name: startline-standalone, namespace: startline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: startline-listen
  namespace: startline
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-listen
  namespace: startline
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-listen}
subjects:
  - {kind: ServiceAccount, name: startline-listen, namespace: startline}
  - {kind: ServiceAccount, name: startline-standalone, namespace: startline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: startline-watcher
  namespace: startline
rules:
  - {apiGroups: [startline.dev], resources: [runnerquotas], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-watcher
  namespace: startline
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-watcher}
subjects:
  - {kind: ServiceAccount, name: startline-watcher, namespace: startline}
