apiVersion: apps/v1
kind: Deployment
metadata:
  name: startline
  namespace: startline
  labels:
    app.kubernetes.io/name: startline
    app.kubernetes.io/component: standalone
spec:
  # Replicas need no leader. GitHub never retries a webhook, so one is always up.
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: startline
      app.kubernetes.io/component: standalone
  template:
    metadata:
      labels:
        app.kubernetes.io/name: startline
        app.kubernetes.io/component: standalone
    spec:
      serviceAccountName: startline-standalone
      nodeSelector: {kubernetes.io/os: linux}
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: startline
              app.kubernetes.io/component: standalone
      containers:
        - name: startline
          image: ko://startline.dev/startline/cmd/startline
          args: [serve, standalone]
          env:
            - {name: SYSTEM_NAMESPACE, value: startline}
            - {name: RUNNER_NAMESPACE, value: startline-runners}
            # Each replica paces itself, so this is GitHub's 180 divided by the replicas.
            - {name: GITHUB_WRITES_PER_MINUTE, value: "90"}
            - name: GITHUB_WEBHOOK_SECRET
              valueFrom:
                secretKeyRef: {name: startline-webhook, key: secret, optional: true}
          ports:
            - {name: webhook, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /health/readiness, port: webhook}
          livenessProbe:
            httpGet: {path: /health/liveness, port: webhook}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          lifecycle:
            # Keeps answering GitHub until the pod has left the Service's endpoints.
            preStop:
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: startline
  namespace: startline
  labels:
    app.kubernetes.io/name: startline
    app.kubernetes.io/component: standalone
spec:
  selector:
    app.kubernetes.io/name: startline
    app.kubernetes.io/component: standalone
  ports:
    - {name: webhook, port: 80, targetPort: webhook}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: startline
  namespace: startline
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: startline
      app.kubernetes.io/component: standalone
