apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: source
  namespace: startline
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: startline
      app.kubernetes.io/component: source
