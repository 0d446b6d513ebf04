# CA certificates, time zones and user 65532; no shell and no C library.
defaultBaseImage: gcr.io/distroless/static:nonroot
defaultPlatforms: [linux/amd64, linux/arm64]
builds:
  - id: startline
    main: ./cmd/startline
    env: [CGO_ENABLED=0]
    ldflags: [-s, -w]
