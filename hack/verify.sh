#!/usr/bin/env bash
# Checks that generated files are current and code is formatted, and that it vets and builds for 32 bits.
set -euo pipefail
cd "$(dirname "$0")/.."

source_files() { find . -type f -not -path './.git/*' -not -path './bin/*' -not -path './.cache/*' "$@"; }
checksums() { source_files -exec cksum {} + | sort -k 3; }

before=$(checksums)
hack/generate.sh
if ! diff <(echo "$before") <(checksums); then
  echo "These generated files were out of date. They have been regenerated: commit them." >&2
  exit 1
fi

unformatted=$(source_files -name '*.go' -exec gofmt -l {} +)
if [[ -n "$unformatted" ]]; then
  printf 'Run gofmt -w on:\n%s\n' "$unformatted" >&2
  exit 1
fi

go vet ./...

# kn func always builds the root package for arm/v7 too.
CGO_ENABLED=0 GOOS=linux GOARCH=arm GOARM=7 go build .
