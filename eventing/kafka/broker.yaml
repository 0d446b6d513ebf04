# A Broker that keeps events across restarts, in place of broker.yaml. Its address is on
# kafka-broker-ingress, so every K_SINK changes with it; `startline manifests --variant kafka` does both.
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: startline
  namespace: startline
  annotations:
    eventing.knative.dev/broker.class: Kafka
spec:
  config: {apiVersion: v1, kind: ConfigMap, name: kafka-broker-config, namespace: knative-eventing}
  delivery:
    # Waits of 0.2, 0.4 ... 25.6 s, 51 s in all. After that, sweep finds what is left undone.
    retry: 8
    backoffPolicy: exponential
    backoffDelay: PT0.2S
    deadLetterSink:
      ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: sweep}
