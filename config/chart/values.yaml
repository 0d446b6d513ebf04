# The image of the services, built by hack/image.sh. A published chart names that of its release.
image: ""
# Secrets in the system namespace, as [{name: registry}].
imagePullSecrets: []

# standalone (one Deployment), knative, or kafka (Knative with a Kafka Broker).
variant: standalone

# Holds the services and the GitHub credentials. The default is the release's namespace, or startline if that is default.
systemNamespace: ""
# Where pools live. Each is for runners alone: a network policy covers all its pods.
runnerNamespaces: [startline-runners]
# Those of them whose pools use containerMode: kubernetes.
hooksNamespaces: []

# Variables for every service, as {LOG_LEVEL: debug}.
env: {}

# These apply to the services' pods, not to runners. Knative refuses the four that place a pod
# unless its feature flags kubernetes.podspec-* allow them.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
# Merged over the requests and limits of each service.
resources: {}

# A route from GitHub to the standalone variant. Knative gives its own address.
ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecretName: ""
  annotations: {}
httpRoute:
  enabled: false
  hostnames: []
  # The Gateways, as [{name: public, namespace: gateways}].
  parentRefs: []
  annotations: {}

networkPolicy:
  enabled: true
  # More egress rules for every runner, such as one for GitHub Enterprise Server or a registry mirror.
  extraEgress: []
  # Where the API server is. With none, a hooks namespace reaches the API server's ports at any address.
  apiServerCIDRs: []

# Prometheus metrics. The PodMonitor turns them on too.
metrics:
  enabled: false
# These two need the Prometheus Operator. Its selectors may want labels.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}
# A ConfigMap that Grafana's sidecar loads.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# A ClusterRole with which `startline status` and `why` work. It reads no Secret.
viewer:
  enabled: false
  # Who gets it in every namespace, as [{kind: Group, name: developers}].
  subjects: []

# RunnerPools by name. Each is a pool's spec, and may also have a namespace; the default is the first runner namespace.
pools: {}
# The base of every pool. Maps are merged, and so are the items of lists that have a name, such as containers.
# A pool's labels, by default its name, are added to these. Any other list of a pool replaces the base's.
poolDefaults:
  github:
    credentials: [github]
  labels: [self-hosted]

# The specs of RunnerQuotas, by name.
quotas: {}
