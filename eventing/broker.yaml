apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: startline
  namespace: startline
  annotations:
    # Otherwise a sender waits for every subscriber, and GitHub gives up after 10 s.
    messaging.knative.dev/async-handler: "true"
spec:
  delivery:
    # Waits of 0.2, 0.4 ... 25.6 s, 51 s in all. After that, sweep finds what is left undone.
    retry: 8
    backoffPolicy: exponential
    backoffDelay: PT0.2S
    deadLetterSink:
      ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: sweep}
