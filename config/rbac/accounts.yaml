# source faces the internet, so it has no rights and no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: startline-source
  namespace: startline
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: startline-listen
  namespace: startline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: startline-score
  namespace: startline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: startline-provision
  namespace: startline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: startline-reap
  namespace: startline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: startline-sweep
  namespace: startline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: startline-exporter
  namespace: startline
---
# The four functions as one service.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: startline-all
  namespace: startline
---
# Everything in one process, without Knative.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: startline-standalone
  namespace: startline
---
# The ApiServerSource's account.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: startline-watcher
  namespace: startline
