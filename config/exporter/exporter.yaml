# A plain Deployment: Prometheus scrapes pods, which would not wake a Knative Service.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: startline-exporter
  namespace: startline
  labels:
    app.kubernetes.io/name: startline
    app.kubernetes.io/component: exporter
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: startline
      app.kubernetes.io/component: exporter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: startline
        app.kubernetes.io/component: exporter
    spec:
      serviceAccountName: startline-exporter
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: startline
          image: ko://startline.dev/startline/cmd/startline
          args: [serve, exporter]
          env:
            - {name: SYSTEM_NAMESPACE, value: startline}
            - {name: RUNNER_NAMESPACE, value: startline-runners}
          ports:
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /health/readiness, port: metrics}
          livenessProbe:
            httpGet: {path: /health/liveness, port: metrics}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: startline-exporter
  namespace: startline
  labels:
    app.kubernetes.io/name: startline
    app.kubernetes.io/component: exporter
spec:
  selector:
    app.kubernetes.io/name: startline
    app.kubernetes.io/component: exporter
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
