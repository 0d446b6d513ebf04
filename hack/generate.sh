#!/usr/bin/env bash
# Regenerates the deep copies, the CRDs, the chart's content, and the references of the pool, the commands and the variables.
set -euo pipefail
cd "$(dirname "$0")/.."

version=v0.21.0
generator=controller-gen
if [[ "$($generator --version 2>/dev/null)" != "Version: $version" ]]; then
  generator=$PWD/.cache/controller-gen-$version/controller-gen
  [[ -x $generator ]] || GOBIN=$(dirname "$generator") go install "sigs.k8s.io/controller-tools/cmd/controller-gen@$version"
fi

raw=$(mktemp -d)
trap 'rm -rf "$raw"' EXIT
"$generator" object crd:generateEmbeddedObjectMeta=true paths=./pkg/apis/... "output:crd:dir=$raw"
go run ./hack/crdgen -in "$raw" -out config/crd -reference docs/reference

go build -o "$raw/startline" ./cmd/startline
go run ./hack/refgen -program "$raw/startline" -out docs/reference
go run ./hack/chartgen -program "$raw/startline" -config config
