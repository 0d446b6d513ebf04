# The file's name makes `kubectl apply -f config/rbac` create the namespaces first.
apiVersion: v1
kind: Namespace
metadata:
  name: startline
  labels:
    # Not enforced: Knative adds containers of its own here, whose settings the cluster's owner chooses.
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: startline-runners
