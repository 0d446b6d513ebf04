package arcimport

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
)

// helmRelease is the part of Flux's HelmRelease that decides what is installed.
type helmRelease struct {
	ReleaseName, TargetNamespace string
	Chart                        struct {
		Spec struct {
			Chart       string
			ValuesFiles []string
		}
	}
	ChartRef      struct{ Name string }
	Values        json.RawMessage
	ValuesFrom    []valuesReference
	PostRenderers []json.RawMessage
}

type valuesReference struct{ Kind, Name, ValuesKey, TargetPath string }

// fluxRelease merges the values in Flux's order: the chart's files, whole references, inline values, and then references to one path.
func fluxRelease(s *source, files *inputFiles) *release {
	r := &release{from: s, values: chartValues{}}
	spec := specOf[helmRelease](r)
	r.name, r.namespace = fluxReleaseName(s.name, spec), cmp.Or(spec.TargetNamespace, s.namespace)
	r.chart = cmp.Or(spec.Chart.Spec.Chart, spec.ChartRef.Name)
	for _, name := range spec.Chart.Spec.ValuesFiles {
		r.mergeFile("spec.chart.spec.valuesFiles", name, files)
	}
	for _, ref := range spec.ValuesFrom {
		if ref.TargetPath == "" {
			r.mergeReference(ref, files)
		}
	}
	r.mergeYAML("spec.values", spec.Values)
	for _, ref := range spec.ValuesFrom {
		if ref.TargetPath != "" {
			r.mergeReference(ref, files)
		}
	}
	if len(spec.PostRenderers) > 0 {
		r.unseen.add(ToDo, "spec.postRenderers", "their patches are not applied; make the same changes in the pool, or use --from-cluster")
	}
	return r
}

func specOf[T any](r *release) T {
	var object struct{ Spec T }
	if err := json.Unmarshal(r.from.data, &object); err != nil {
		r.unseen.add(Missing, "spec", "cannot be read: %v", err)
	}
	return object.Spec
}

// fluxReleaseName matters because a scale set is named after its release, and jobs name it in runs-on.
func fluxReleaseName(name string, spec helmRelease) string {
	name = cmp.Or(spec.ReleaseName, strings.TrimPrefix(spec.TargetNamespace+"-"+name, "-"))
	if len(name) > 53 {
		return fmt.Sprintf("%.40s-%.6x", name, sha256.Sum256([]byte(name)))
	}
	return name
}

func (r *release) mergeReference(ref valuesReference, files *inputFiles) {
	const where = "spec.valuesFrom"
	key := cmp.Or(ref.ValuesKey, "values.yaml")
	content, found := files.takeKey(ref.Kind, r.from.namespace, ref.Name, key)
	what := fmt.Sprintf("the key %s of the %s %s", key, ref.Kind, ref.Name)
	switch {
	case isCredential(ref.TargetPath):
		r.setValue(where, ref.TargetPath, "hidden")
	case !found && ref.TargetPath != "":
		r.cannotSee(where, what+", for "+ref.TargetPath+",")
	case !found:
		r.cannotSee(where, what)
	case ref.TargetPath == "":
		r.mergeYAML(where+": "+what, []byte(content))
	case ref.Kind == kindSecret:
		// The pool is printed, and must not repeat a Secret's value.
		r.unseen.add(ToDo, where, "%s is not copied to %s; set its counterpart in the pool, or refer to the Secret", what, ref.TargetPath)
	default:
		r.setValue(where, ref.TargetPath, typedValue(content))
	}
}

// takeKey reads one key of a ConfigMap or a Secret. An object with no namespace may be in any.
func (f *inputFiles) takeKey(kind, namespace, name, key string) (string, bool) {
	s := f.take(func(s *source) bool {
		return s.kind == kind && s.name == name && (s.namespace == namespace || s.namespace == "" || namespace == "")
	})
	var configMap struct{ Data map[string]string }
	var secret struct {
		Data       map[string][]byte
		StringData map[string]string
		// SOPS is set while the Secret's values are encrypted.
		SOPS json.RawMessage
	}
	switch {
	case s == nil:
	case kind == kindConfigMap && json.Unmarshal(s.data, &configMap) == nil:
		content, found := configMap.Data[key]
		return content, found
	case json.Unmarshal(s.data, &secret) == nil && secret.SOPS == nil:
		content := cmp.Or(secret.StringData[key], string(secret.Data[key]))
		return content, content != ""
	}
	return "", false
}
