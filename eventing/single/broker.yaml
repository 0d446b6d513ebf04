# The Broker for `kn func deploy` at the repository's root, in place of broker.yaml and triggers.yaml.
# That function's Triggers inherit this delivery. It takes its own dead letters: there is no sweep
# Service, and a Broker whose dead-letter sink is missing never becomes ready.
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: startline
  namespace: startline
  annotations:
    # The cluster's default class may have another address than the one in K_SINK.
    eventing.knative.dev/broker.class: MTChannelBasedBroker
    # Otherwise a sender waits for every subscriber, and GitHub gives up after 10 s.
    messaging.knative.dev/async-handler: "true"
spec:
  # The cluster's default config may be that of another class.
  config: {apiVersion: v1, kind: ConfigMap, name: config-br-default-channel, namespace: knative-eventing}
  delivery:
    # Waits of 0.2, 0.4 ... 25.6 s, 51 s in all. After that, sweep finds what is left undone.
    retry: 8
    backoffPolicy: exponential
    backoffDelay: PT0.2S
    deadLetterSink:
      ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: startline}
