# Three teams share 60 runners. Add their namespaces to the install:
#   startline manifests -n team-web,team-data,team-platform ...
apiVersion: v1
kind: Namespace
metadata: {name: team-web}
---
apiVersion: v1
kind: Namespace
metadata: {name: team-data}
---
apiVersion: v1
kind: Namespace
metadata: {name: team-platform}
---
apiVersion: startline.dev/v1alpha1
kind: RunnerQuota
metadata:
  name: fleet
  namespace: startline
spec:
  limits: {runners: 60, cpu: '200'}
  shares:
    - {name: deploy, pools: [team-platform/deploy], priority: 100, reserved: {runners: 2, cpu: 1}}
    - {name: web, pools: ['team-web/*'], weight: 2}
    - {name: rest, pools: ['*/*']}
---
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata: {name: deploy, namespace: team-platform}
spec:
  github: {url: 'https://github.com/acme', credentials: [github]}
  labels: [self-hosted, linux, x64, deploy]
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
---
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata: {name: web, namespace: team-web}
spec:
  github: {url: 'https://github.com/acme', credentials: [github]}
  labels: [self-hosted, linux, x64, web]
  minRunners: 4
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
      containers:
        - {name: runner, resources: {requests: {cpu: '2', memory: 4Gi}}}
---
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata: {name: data, namespace: team-data}
spec:
  github: {url: 'https://github.com/acme', credentials: [github]}
  labels: [self-hosted, linux, x64, data]
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
      containers:
        - {name: runner, resources: {requests: {cpu: '8', memory: 32Gi}}}
