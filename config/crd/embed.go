// Package crd holds the CustomResourceDefinitions, which hack/generate.sh writes.
package crd

import _ "embed"

// RunnerPools is the RunnerPool's definition, as YAML.
//
//go:embed runnerpools.yaml
var RunnerPools string

// RunnerQuotas is the RunnerQuota's definition, as YAML.
//
//go:embed runnerquotas.yaml
var RunnerQuotas string
