#!/usr/bin/env bash
# Prints the path of Helm for the chart's tests, and installs it on first use. HELM names another one.
set -euo pipefail

version=4.2.0
prefix="${XDG_CACHE_HOME:-$HOME/.cache}/startline/helm-$version"

if [[ -n "${HELM:-}" ]]; then
  command -v "$HELM"
  exit
fi
if [[ ! -x "$prefix/bin/helm" ]]; then
  echo "Installing Helm in $prefix" >&2
  if ! { command -v micromamba >/dev/null &&
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "kubernetes-helm=$version"; }; then
    GOBIN=$prefix/bin go install "helm.sh/helm/v4/cmd/helm@v$version"
  fi >&2
fi
echo "$prefix/bin/helm"
