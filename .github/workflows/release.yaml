name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-go@v6
        with: {go-version: "1.26.x", check-latest: true}
      - run: .ci/run
      - uses: ko-build/setup-ko@v0.9
        with: {version: v0.18.1}

      # Everything is written outside the checkout, or Go would stamp the version as dirty.
      - name: Push the image, and write its manifests and its chart
        run: |
          mkdir "$RUNNER_TEMP/dist"
          image=$(hack/image.sh push "ghcr.io/${GITHUB_REPOSITORY,,}" "$GITHUB_REF_NAME")
          for variant in knative kafka standalone; do
            go run ./cmd/startline manifests --variant $variant --image "$image" >"$RUNNER_TEMP/dist/startline-$variant.yaml"
          done
          hack/chart.sh "$GITHUB_REF_NAME" "$image" "$RUNNER_TEMP/dist"

      - name: Push the chart
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          helm=$(hack/helm.sh)
          "$helm" registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          "$helm" push "$RUNNER_TEMP"/dist/startline-*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"

      - name: Build the command line
        run: |
          for os in linux darwin; do
            for arch in amd64 arm64; do
              CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags='-s -w' -o "$RUNNER_TEMP/dist/startline-$os-$arch" ./cmd/startline
            done
          done

      - name: Publish
        working-directory: ${{ runner.temp }}/dist
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum startline-* >checksums.txt
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
