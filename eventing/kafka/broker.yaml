# A Broker that keeps events across restarts, in place of broker.yaml. Knative lets neither a Broker's
# class nor a Trigger's Broker change, so this one has its own name, and an install can move between the two.
# `startline manifests --variant kafka` fits the Triggers, the sources and every K_SINK to it.
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: startline-kafka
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
