// Package config embeds the manifests of this directory, for `startline manifests`.
package config

import "embed"

// Files holds the manifests, by their paths in this directory.
//
//go:embed */*.yaml
var Files embed.FS
