#!/usr/bin/env bash
# Builds one image and deploys the six functions with `kn func`, into the current kubectl context.
# Run it again to upgrade: it touches no runner, so running jobs go on.
#
#   REGISTRY=registry.example.com/ci hack/deploy.sh
#   hack/deploy.sh check    only checks the programs and the cluster
#
# ARGS holds flags of `startline manifests`. Without it, those of the last deploy apply again.
set -euo pipefail

namespace=startline
# listen and source come last, so that whatever they emit meets functions of their own version.
roles=(reap provision score sweep listen source)
# What Knative refuses to change in a Broker.
broker_settings='{.metadata.annotations.eventing\.knative\.dev/broker\.class} {.spec.config.namespace}/{.spec.config.name}'

cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
  echo "error: $1" >&2
  exit 1
}

# Fails if the version $2 of $1 is below 1.$3. A build from source has no version to go by.
require_version() {
  if [[ ! "$2" =~ ^v?([1-9][0-9]*)\.([0-9]+) ]]; then
    echo "warning: cannot tell the version of $1, which must be 1.$3 or later" >&2
  elif ((BASH_REMATCH[1] == 1 && BASH_REMATCH[2] < $3)); then
    fail "$1 is at $2, and must be 1.$3 or later"
  fi
}

check_prerequisites() {
  local program crd version
  for program in go kubectl kn; do
    command -v $program >/dev/null || fail "$program is not installed"
  done
  version=$(kn func version) || fail "kn has no func plugin: see https://knative.dev/docs/functions/install-func/"
  # func prints its own number: v0.50 is the release 1.23.
  if [[ "$version" =~ ^v?0\.([1-9][0-9]*) ]]; then
    version=1.$((BASH_REMATCH[1] > 27 ? BASH_REMATCH[1] - 27 : 0))
  fi
  # An older one copies ignored files into the image, or cannot build this module.
  require_version func "$version" 23
  kubectl version >/dev/null || fail "kubectl cannot reach a cluster"
  for crd in services.serving.knative.dev brokers.eventing.knative.dev; do
    kubectl get crd $crd >/dev/null ||
      fail "the cluster lacks $crd: install Knative Serving and Eventing, or use \`startline manifests --variant standalone\`"
  done
  # An older one ignores the Broker's async-handler annotation, and makes GitHub wait for every subscriber.
  version=$(kubectl get crd brokers.eventing.knative.dev --output 'jsonpath={.metadata.labels.app\.kubernetes\.io/version}')
  require_version "Knative Eventing" "$version" 17
}

check_request() {
  [[ -n "${REGISTRY:-}" ]] || fail "REGISTRY is not set: name a registry that you can push to and the cluster can pull from"
  [[ ! "${ARGS:-}" =~ (^|[[:space:]])--(image|system-namespace) ]] || fail "ARGS cannot choose the image or the system namespace"
  if [[ -n "$(kubectl get services.serving.knative.dev startline --namespace $namespace --ignore-not-found --output name)" ]]; then
    fail "the single function is deployed here: remove it first, with \`kn func delete startline --namespace $namespace\`"
  fi
}

# An upgrade that forgot the flags would stop serving namespaces, and remove their Pod Security level.
recall_flags() {
  [[ -z "${ARGS+given}" ]] || return 0
  ARGS=$(kubectl get configmap startline-deploy --namespace $namespace --ignore-not-found --output 'jsonpath={.data.args}')
  [[ -z "$ARGS" ]] || echo "Using the last deploy's ARGS, from the ConfigMap startline-deploy."
}

remember_flags() {
  kubectl create configmap startline-deploy --namespace $namespace --from-literal=args="$ARGS" --dry-run=client --output yaml |
    kubectl apply -f -
}

# Fits a copy of each func.yaml to the flags, and writes the rest of the install.
render() {
  local role flags=(--image "$image" --system-namespace "$namespace")
  for role in "${roles[@]}"; do
    mkdir "$work/$role"
    cp "functions/$role/func.yaml" "$work/$role"
    flags+=(--func-file "$work/$role/func.yaml")
  done
  # ARGS is split at white space, and a * in it is no pattern.
  (set -f && go run ./cmd/startline manifests "${flags[@]}" $ARGS) >"$work/install.yaml"
}

# kn func rewrites func.yaml and copies the tree into the image, so it gets a copy of just the source.
build_image() {
  mkdir "$work/build"
  cp -R go.mod go.sum func.yaml .funcignore ./*.go config eventing functions pkg "$work/build"
  (cd "$work/build" && GOFLAGS=-mod=mod kn func build --builder host --image "$image" --push)
}

ensure_webhook_secret() {
  local found
  found=$(kubectl get secret startline-webhook --namespace $namespace --ignore-not-found --output name)
  [[ -z "$found" ]] || return 0
  od -An -N32 -tx1 /dev/urandom | tr -d ' \n' |
    kubectl create secret generic startline-webhook --namespace $namespace --from-file=secret=/dev/stdin
}

# Prints the JSONPath template $2 for each object of the kind $1 in the install.
wanted() {
  kubectl create --dry-run=client -f "$work/install.yaml" --validate=false --output "jsonpath={.kind} $2{\"\\n\"}" | sed -n "s/^$1 //p"
}

# Prints the name, the Broker and the subscriber of each Trigger in the cluster.
live_triggers() {
  kubectl get triggers.eventing.knative.dev --namespace $namespace \
    --output 'jsonpath={range .items[*]}{.metadata.name} {.spec.broker} {.spec.subscriber.ref.name}{"\n"}{end}'
}

# Deletes the functions' Triggers on the Broker $1, but for those named in $2. It waits for each one's
# Subscription, because Knative can leave subscribers in the channel when several go at once.
delete_triggers() {
  local live name on subscriber
  live=$(live_triggers)
  while read -r name on subscriber; do
    [[ "$on" == "$1" && " ${roles[*]} " == *" $subscriber "* && " $2 " != *" $name "* ]] || continue
    kubectl delete triggers.eventing.knative.dev "$name" --namespace $namespace
    kubectl delete subscriptions.messaging.knative.dev --namespace $namespace --selector "eventing.knative.dev/trigger=$name" >/dev/null || true
  done <<<"$live"
}

# Prints what Knative cannot change in the Broker $1, or nothing if there is none.
live_broker() {
  kubectl get brokers.eventing.knative.dev "$1" --namespace $namespace --ignore-not-found --output "jsonpath=$broker_settings"
}

# A Broker of an earlier release may have the cluster's default class or config. sweep makes up for the events lost meanwhile.
delete_broker_that_cannot_change() {
  local live
  live=$(live_broker "$broker")
  [[ -n "$live" && "$live" != "$(wanted Broker "$broker_settings")" ]] || return 0
  delete_triggers "$broker" ""
  kubectl delete brokers.eventing.knative.dev "$broker" --namespace $namespace
}

# Removes the Triggers of an earlier release, and the Broker of the other variant unless someone else uses it.
delete_unused_routes() {
  local name
  for name in startline startline-kafka; do
    delete_triggers $name "$triggers"
    if [[ $name != "$broker" && "$(live_triggers)" != *" $name "* ]]; then
      kubectl delete brokers.eventing.knative.dev $name --namespace $namespace --ignore-not-found
    fi
  done
}

check_prerequisites
[[ "${1:-}" != check ]] || exit 0
check_request
image="${REGISTRY%/}/startline:${TAG:-$(date -u +%Y%m%d-%H%M%S)}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

recall_flags
render
build_image
# The ApiServerSource needs its kinds to exist when it starts.
kubectl apply -f config/crd
kubectl wait --for=condition=Established -f config/crd
broker=$(wanted Broker '{.metadata.name}')
triggers=$(wanted Trigger '{.metadata.name}' | xargs)
delete_broker_that_cannot_change
kubectl apply -f "$work/install.yaml"
remember_flags
ensure_webhook_secret
for role in "${roles[@]}"; do
  kn func deploy --path "$work/$role" --namespace $namespace --image "$image" --build=false --push=false
done
routes=$(kubectl get -f "$work/install.yaml" --output name | grep '\.knative\.dev/')
xargs kubectl wait --for=condition=Ready --timeout=5m --namespace $namespace <<<"$routes"
delete_unused_routes

url=$(kubectl get services.serving.knative.dev source --namespace $namespace --output 'jsonpath={.status.url}')
if [[ "$url" == *.cluster.local* ]]; then
  echo "warning: GitHub cannot reach that URL: give Knative a domain in config-domain. Until then jobs wait for a sweep." >&2
fi
cat <<END

Deployed $image. For GitHub's webhook:
  Secret  kubectl get secret startline-webhook --namespace $namespace --output 'jsonpath={.data.secret}' | base64 -d
  URL     $url
END
