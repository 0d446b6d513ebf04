apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: source
  namespace: startline
  labels:
    app.kubernetes.io/name: startline
    app.kubernetes.io/component: source
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/name: startline
        app.kubernetes.io/component: source
      annotations:
        # GitHub waits 10 s and never retries, so the receiver is never cold and never alone.
        autoscaling.knative.dev/min-scale: "2"
    spec:
      serviceAccountName: startline-source
      containers:
        - name: startline
          image: ko://startline.dev/startline/cmd/startline
          args: [serve, source]
          env:
            - {name: K_SINK, value: "http://broker-ingress.knative-eventing.svc.cluster.local/startline/startline"}
            # An install with only scale sets needs no secret. source then refuses every webhook.
            - {name: GITHUB_WEBHOOK_OPTIONAL, value: "true"}
            - name: GITHUB_WEBHOOK_SECRET
              valueFrom:
                secretKeyRef: {name: startline-webhook, key: secret, optional: true}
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
