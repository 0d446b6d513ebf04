// Package eventing embeds the manifests of this directory, for `startline manifests`.
package eventing

import "embed"

// Files holds the manifests, by their paths in this directory.
//
//go:embed *.yaml kafka/*.yaml
var Files embed.FS
