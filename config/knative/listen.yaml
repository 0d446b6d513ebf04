apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: listen
  namespace: startline
  labels:
    app.kubernetes.io/name: startline
    app.kubernetes.io/component: listen
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/name: startline
        app.kubernetes.io/component: listen
      annotations:
        # Nothing wakes a listener, so one always runs. A second would only stand by.
        autoscaling.knative.dev/min-scale: "1"
        autoscaling.knative.dev/max-scale: "1"
    spec:
      serviceAccountName: startline-listen
      containers:
        - name: startline
          image: ko://startline.dev/startline/cmd/startline
          args: [serve, listen]
          env:
            - {name: K_SINK, value: "http://broker-ingress.knative-eventing.svc.cluster.local/startline/startline"}
            - {name: SYSTEM_NAMESPACE, value: startline}
            - {name: RUNNER_NAMESPACE, value: startline-runners}
          ports:
            - {containerPort: 8080}
          readinessProbe:
            httpGet: {path: /health/readiness, port: 8080}
          livenessProbe:
            httpGet: {path: /health/liveness, port: 8080}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
