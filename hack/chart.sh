#!/usr/bin/env bash
# Packages the Helm chart with a release's image as its default.
#
#   hack/chart.sh VERSION IMAGE DIRECTORY
set -euo pipefail

if (($# != 3)); then
  echo "usage: hack/chart.sh VERSION IMAGE DIRECTORY" >&2
  exit 2
fi
root="$(dirname "${BASH_SOURCE[0]}")/.."
helm=$("$root/hack/helm.sh")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cp -R "$root/config/chart" "$work"
sed "s|^image: .*|image: \"$2\"|" "$root/config/chart/values.yaml" >"$work/chart/values.yaml"
"$helm" package "$work/chart" --version "${1#v}" --app-version "$1" --destination "$3"
