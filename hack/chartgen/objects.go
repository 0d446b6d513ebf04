package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"
)

// The chart's templates replace these names. There are two runner namespaces, so that a list of all of
// them looks different from the namespace that an object is in.
const (
	image           = "x-image"
	systemNamespace = "x-system-namespace"
	runnerNamespace = "x-runner-namespace"
	otherNamespace  = "x-other-namespace"
	bothNamespaces  = runnerNamespace + "," + otherNamespace
)

// entry is one object, and the settings with which the install has it.
type entry struct {
	Variants []string `json:"variants"`
	Metrics  []bool   `json:"metrics"`
	// Hooks tells whether the object's runner namespace, or else any, is a hooks namespace.
	Hooks  []bool          `json:"hooks"`
	Object json.RawMessage `json:"object"`

	installs int
}

// collect prints the install with every combination of settings, and gives each distinct object once.
func collect(program string) ([]*entry, error) {
	var entries []*entry
	for _, variant := range []string{"standalone", "knative", "kafka"} {
		for _, metrics := range []bool{false, true} {
			for _, hooks := range []bool{false, true} {
				objects, err := render(program, variant, metrics, hooks)
				if err != nil {
					return nil, err
				}
				for _, object := range objects {
					i := slices.IndexFunc(entries, func(e *entry) bool { return bytes.Equal(e.Object, object) })
					if i < 0 {
						i, entries = len(entries), append(entries, &entry{Object: object})
					}
					e := entries[i]
					e.Variants, e.Metrics, e.Hooks = include(e.Variants, variant), include(e.Metrics, metrics), include(e.Hooks, hooks)
					e.installs++
				}
			}
		}
	}
	for _, e := range entries {
		if e.installs != len(e.Variants)*len(e.Metrics)*len(e.Hooks) {
			return nil, fmt.Errorf("the chart tests each setting alone, but this object depends on a combination: %s", e.Object)
		}
	}
	return entries, nil
}

func include[T comparable](set []T, member T) []T {
	if slices.Contains(set, member) {
		return set
	}
	return append(set, member)
}

// render leaves out the CRDs, which Helm keeps apart, and the copies for the second runner namespace.
func render(program, variant string, metrics, hooks bool) ([]json.RawMessage, error) {
	command := exec.Command(program, "manifests", "--variant", variant, "--image", image,
		"--system-namespace", systemNamespace, "--namespace", bothNamespaces, fmt.Sprint("--exporter=", metrics))
	if hooks {
		command.Args = append(command.Args, "--hooks-namespace", bothNamespaces)
	}
	command.Stderr = os.Stderr
	install, err := command.Output()
	if err != nil {
		return nil, err
	}
	var objects []json.RawMessage
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(install)); ; {
		var object json.RawMessage
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		text := string(object)
		isCopy := strings.Contains(text, otherNamespace) && !strings.Contains(text, runnerNamespace)
		if !isCopy && !strings.Contains(text, `"kind":"CustomResourceDefinition"`) {
			objects = append(objects, object)
		}
	}
}
