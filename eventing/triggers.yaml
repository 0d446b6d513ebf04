# No Trigger has a delivery of its own: it would replace the Broker's, dead-letter sink included.
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: job-queued
  namespace: startline
spec:
  broker: startline
  filter:
    attributes: {type: com.github.workflow_job.queued}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: score}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: job-in-progress
  namespace: startline
spec:
  broker: startline
  filter:
    attributes: {type: com.github.workflow_job.in_progress}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: score}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: job-completed
  namespace: startline
spec:
  broker: startline
  filter:
    attributes: {type: com.github.workflow_job.completed}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: score}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: resource-add
  namespace: startline
spec:
  broker: startline
  filter:
    attributes: {type: dev.knative.apiserver.resource.add}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: score}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: resource-update
  namespace: startline
spec:
  broker: startline
  filter:
    attributes: {type: dev.knative.apiserver.resource.update}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: score}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: resource-delete
  namespace: startline
spec:
  broker: startline
  filter:
    attributes: {type: dev.knative.apiserver.resource.delete}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: score}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: pool-due
  namespace: startline
spec:
  broker: startline
  filter:
    attributes: {type: dev.startline.pool.due}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: score}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: pool-timer
  namespace: startline
spec:
  broker: startline
  filter:
    attributes: {type: dev.startline.pool.timer}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: score}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: runner-requested
  namespace: startline
spec:
  broker: startline
  filter:
    attributes: {type: dev.startline.runner.requested}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: provision}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: registration-due
  namespace: startline
spec:
  broker: startline
  filter:
    attributes: {type: dev.startline.registration.due}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: provision}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: runner-retired
  namespace: startline
spec:
  broker: startline
  filter:
    attributes: {type: dev.startline.runner.retired}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: reap}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: ping
  namespace: startline
spec:
  broker: startline
  filter:
    attributes: {type: dev.knative.sources.ping}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: sweep}
