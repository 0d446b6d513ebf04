# A service has one Trigger, because the Broker posts every event once for each Trigger, matching or not.
# No Trigger has a delivery of its own: it would replace the Broker's, dead-letter sink included.
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: score
  namespace: startline
spec:
  broker: startline
  filters:
    - any:
        - exact: {type: com.github.workflow_job.queued}
        - exact: {type: com.github.workflow_job.in_progress}
        - exact: {type: com.github.workflow_job.completed}
        - exact: {type: dev.knative.apiserver.resource.add}
        - exact: {type: dev.knative.apiserver.resource.update}
        - exact: {type: dev.knative.apiserver.resource.delete}
        - exact: {type: dev.startline.job.updated}
        - exact: {type: dev.startline.pool.due}
        - exact: {type: dev.startline.pool.timer}
        - exact: {type: dev.startline.scaleset.message}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: score}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: provision
  namespace: startline
spec:
  broker: startline
  filters:
    - any:
        - exact: {type: dev.startline.runner.requested}
        - exact: {type: dev.startline.registration.due}
        - exact: {type: dev.startline.access.due}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: provision}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: reap
  namespace: startline
spec:
  broker: startline
  filters:
    - any:
        - exact: {type: dev.startline.runner.retired}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: reap}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: sweep
  namespace: startline
spec:
  broker: startline
  filters:
    - any:
        - exact: {type: dev.knative.sources.ping}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: sweep}
