apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: score
  namespace: startline
  labels:
    app.kubernetes.io/name: startline
    app.kubernetes.io/component: score
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/name: startline
        app.kubernetes.io/component: score
      annotations:
        # One count serves all the events that wait in a replica, so few replicas beat many.
        autoscaling.knative.dev/min-scale: "0"
        autoscaling.knative.dev/target: "500"
    spec:
      serviceAccountName: startline-score
      containers:
        - name: startline
          image: ko://startline.dev/startline/cmd/startline
          args: [serve, score]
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
