#!/usr/bin/env bash
# Builds the static, non-root image for amd64 and arm64 with ko.
#
#   hack/image.sh push REPOSITORY [TAG]   pushes it, and prints its reference with the digest
#   hack/image.sh [local [DIRECTORY]]     writes an OCI layout, by default to bin/image, with no network
#
# The local image stands on an empty base, so it has no CA certificates: inspect it, do not deploy it.
# PLATFORMS=linux/amd64 builds one platform.
set -euo pipefail

root="$(dirname "${BASH_SOURCE[0]}")/.."

usage() {
  echo "usage: hack/image.sh push REPOSITORY [TAG] | local [DIRECTORY]" >&2
  exit 2
}

build() {
  cd "$root"
  ko build ./cmd/startline --bare --image-user 65532:65532 ${PLATFORMS:+--platform "$PLATFORMS"} "$@"
}

# Stores the text $3 in the layout $1, and prints the members of its descriptor, of media type $2.
add_blob() {
  local digest
  digest=$(printf %s "$3" | { sha256sum 2>/dev/null || shasum -a 256; } | cut -d' ' -f1)
  printf %s "$3" >"$1/blobs/sha256/$digest"
  printf '"mediaType":"%s","digest":"sha256:%s","size":%d' "$2" "$digest" "${#3}"
}

# Writes an OCI layout with one image of no layers to $1, and prints its digest.
empty_base() {
  local type=application/vnd.oci.image architecture platform config manifest manifests="" index
  mkdir -p "$1/blobs/sha256"
  for architecture in amd64 arm64; do
    platform="\"architecture\":\"$architecture\",\"os\":\"linux\""
    config=$(add_blob "$1" $type.config.v1+json "{$platform,\"config\":{},\"rootfs\":{\"type\":\"layers\",\"diff_ids\":[]}}")
    manifest=$(add_blob "$1" $type.manifest.v1+json "{\"schemaVersion\":2,\"mediaType\":\"$type.manifest.v1+json\",\"config\":{$config},\"layers\":[]}")
    manifests+="${manifests:+,}{$manifest,\"platform\":{$platform}}"
  done
  index=$(add_blob "$1" $type.index.v1+json "{\"schemaVersion\":2,\"mediaType\":\"$type.index.v1+json\",\"manifests\":[$manifests]}")
  echo "{\"schemaVersion\":2,\"manifests\":[{$index},$manifests]}" >"$1/index.json"
  echo '{"imageLayoutVersion":"1.0.0"}' >"$1/oci-layout"
  grep -o 'sha256:[0-9a-f]*' <<<"$index"
}

if ! command -v ko >/dev/null; then
  echo "ko is not installed: see https://ko.build/install" >&2
  exit 1
fi

case "${1:-local}" in
push)
  [[ -n "${2:-}" ]] || usage
  KO_DOCKER_REPO=$2 build --tags "${3:-latest}"
  ;;
local)
  layout=${2:-$root/bin/image}
  mkdir -p "$layout"
  layout=$(cd "$layout" && pwd)
  cache=$(mktemp -d)
  trap 'rm -rf "$cache"' EXIT
  # ko looks for a base that is named by digest in $KOCACHE/img before it asks a registry.
  base=$(empty_base "$cache/img")
  KOCACHE=$cache KO_DEFAULTBASEIMAGE="empty.invalid/base@$base" KO_DOCKER_REPO=startline.invalid/startline \
    build --push=false --sbom=none --oci-layout-path "$layout"
  ;;
*)
  usage
  ;;
esac
