# The account of pools with containerMode: kubernetes. A job with it can create any pod, and read
# every Secret, in its namespace: give such pools a namespace of their own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: startline-hooks
  namespace: startline-runners
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: startline-hooks
  namespace: startline-runners
rules:
  - {apiGroups: [""], resources: [pods, secrets], verbs: [get, list, create, delete]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: startline-hooks
  namespace: startline-runners
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-hooks}
subjects:
  # With no namespace, a subject is in the binding's own.
  - {kind: ServiceAccount, name: startline-hooks}
