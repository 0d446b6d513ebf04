apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerDeployment
metadata: {name: build, namespace: arc}
spec:
  template:
    spec:
      organization: acme
      labels: [build]
      dockerEnabled: false
---
apiVersion: actions.summerwind.dev/v1alpha1
kind: HorizontalRunnerAutoscaler
metadata: {name: build, namespace: arc}
spec:
  scaleTargetRef: {name: build}
  minReplicas: 1
  maxReplicas: 10
  scaleUpTriggers:
    - {githubEvent: {workflowJob: {}}, duration: 30m}
