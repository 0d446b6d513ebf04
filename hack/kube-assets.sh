#!/usr/bin/env bash
# Prints the directory that holds etcd and kube-apiserver, and installs them on first use.
set -euo pipefail

kubernetes_version=1.34.3
cache="${XDG_CACHE_HOME:-$HOME/.cache}/startline"

has_servers() { [[ -x "$1/etcd" && -x "$1/kube-apiserver" ]]; }

if [[ -n "${KUBEBUILDER_ASSETS:-}" ]]; then
  if ! has_servers "$KUBEBUILDER_ASSETS"; then
    echo "KUBEBUILDER_ASSETS=$KUBEBUILDER_ASSETS has no etcd and kube-apiserver: correct it or unset it" >&2
    exit 1
  fi
  echo "$KUBEBUILDER_ASSETS"
  exit
fi

# Each installs into the directory $1, and leaves the programs in $1/bin.
from_conda_forge() {
  command -v micromamba >/dev/null &&
    micromamba create --quiet --yes --prefix "$1/env" --channel conda-forge \
      "kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version" etcd &&
    ln -s env/bin "$1/bin"
}

from_setup_envtest() {
  local found
  found=$(go run sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.24.1 \
    use "${kubernetes_version%.*}.x" --bin-dir "$1/envtest" --print path) &&
    ln -s "$found" "$1/bin"
}

# Test packages start together, so each installs on its own and the first to finish is linked.
current="$cache/kubernetes-$kubernetes_version"
if ! has_servers "$current/bin"; then
  echo "Installing etcd and kube-apiserver in $cache" >&2
  mkdir -p "$cache"
  attempt=$(mktemp -d "$cache/install.XXXXXX")
  if ! { from_conda_forge "$attempt" || from_setup_envtest "$attempt"; } >&2; then
    rm -rf "$attempt"
    echo "Could not install them: set KUBEBUILDER_ASSETS to a directory that has both" >&2
    exit 1
  fi
  if has_servers "$current/bin"; then rm -rf "$attempt"; else ln -sfn "$attempt" "$current"; fi
fi
echo "$current/bin"
