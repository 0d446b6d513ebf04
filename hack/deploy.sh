#!/usr/bin/env bash
# Builds one image and deploys the five functions with `kn func`, into the current kubectl context.
# Run it again to upgrade: it deletes nothing, so running jobs go on.
#
#   REGISTRY=registry.example.com/ci hack/deploy.sh
#
# ARGS holds flags of `startline manifests`. Without it, those of the last deploy apply again.
set -euo pipefail

namespace=startline
# source comes last, so that whatever it emits meets functions of its own version.
roles=(reap provision score sweep source)

cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
  echo "error: $1" >&2
  exit 1
}

check_prerequisites() {
  local program crd
  [[ -n "${REGISTRY:-}" ]] || fail "REGISTRY is not set: name a registry that you can push to and the cluster can pull from"
  [[ ! "${ARGS:-}" =~ (^|[[:space:]])--(image|system-namespace) ]] || fail "ARGS cannot choose the image or the system namespace"
  for program in go kubectl kn; do
    command -v $program >/dev/null || fail "$program is not installed"
  done
  kn func version >/dev/null || fail "kn has no func plugin: see https://knative.dev/docs/functions/install-func/"
  kubectl version >/dev/null || fail "kubectl cannot reach a cluster"
  for crd in services.serving.knative.dev brokers.eventing.knative.dev; do
    kubectl get crd $crd >/dev/null ||
      fail "the cluster lacks $crd: install Knative Serving and Eventing, or use \`startline manifests --variant standalone\`"
  done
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

check_prerequisites
image="${REGISTRY%/}/startline:${TAG:-$(date -u +%Y%m%d-%H%M%S)}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

recall_flags
render
build_image
# The ApiServerSource needs its kinds to exist when it starts.
kubectl apply -f config/crd
kubectl wait --for=condition=Established -f config/crd
kubectl apply -f - <"$work/install.yaml"
remember_flags
ensure_webhook_secret
for role in "${roles[@]}"; do
  kn func deploy --path "$work/$role" --namespace $namespace --image "$image" --build=false --push=false
done
kubectl wait --for=condition=Ready --timeout=5m -f eventing

url=$(kubectl get services.serving.knative.dev source --namespace $namespace --output 'jsonpath={.status.url}')
cat <<END

Deployed $image. For GitHub's webhook:
  URL     $url
  Secret  kubectl get secret startline-webhook --namespace $namespace --output 'jsonpath={.data.secret}' | base64 -d
END
if [[ "$url" == *.cluster.local* ]]; then
  echo "warning: GitHub cannot reach that URL: give Knative a domain in config-domain. Until then jobs wait for a sweep." >&2
fi
