package arcimport

import (
	"cmp"
	"encoding/json"
	"path"
	"strings"
)

// application is the part of Argo CD's Application that decides what is installed.
type application struct {
	Destination struct{ Namespace string }
	Source      applicationSource
	Sources     []applicationSource
}

type applicationSource struct {
	RepoURL, Chart, Path, Ref string
	Helm                      struct {
		ReleaseName, Namespace, Values string
		ValuesObject                   json.RawMessage
		ValueFiles                     []string
		Parameters                     []struct {
			Name, Value string
			ForceString bool
		}
		FileParameters []struct{ Name, Path string }
	}
}

// argoReleases gives a release for each of an Application's sources.
func argoReleases(s *source, files *inputFiles) (releases []*release) {
	whole := &release{from: s}
	spec := specOf[application](whole)
	if len(spec.Sources) == 0 {
		spec.Sources = []applicationSource{spec.Source}
	}
	for _, from := range spec.Sources {
		if from.Ref != "" && from.Chart == "" && from.Path == "" {
			continue // It only lends its files to the other sources.
		}
		r := &release{
			from: s, values: chartValues{}, unseen: whole.unseen.sorted(),
			name: cmp.Or(from.Helm.ReleaseName, s.name), namespace: cmp.Or(from.Helm.Namespace, spec.Destination.Namespace),
			// An OCI source names its chart in the URL, and has the path ".".
			chart: cmp.Or(from.Chart, strings.TrimPrefix(path.Clean(from.Path), "."), from.RepoURL),
		}
		r.mergeArgoValues(from, files)
		releases = append(releases, r)
	}
	return releases
}

// mergeArgoValues follows Argo CD's order: the chart's own file, valueFiles, valuesObject or else values, and parameters.
func (r *release) mergeArgoValues(from applicationSource, files *inputFiles) {
	helm := from.Helm
	if isOwnChart := path.Clean(from.Path) == r.chart && path.Base(r.chart) != runnerChart; isOwnChart {
		r.mergeFile("path", path.Join(from.Path, "values.yaml"), files)
	}
	for _, name := range helm.ValueFiles {
		if strings.HasPrefix(name, "$") {
			_, name, _ = strings.Cut(name, "/")
		} else if !path.IsAbs(name) {
			name = path.Join(from.Path, name)
		}
		r.mergeFile("helm.valueFiles", name, files)
	}
	if helm.ValuesObject != nil {
		r.mergeYAML("helm.valuesObject", helm.ValuesObject)
	} else {
		r.mergeYAML("helm.values", []byte(helm.Values))
	}
	for _, parameter := range helm.Parameters {
		var value any = parameter.Value
		if !parameter.ForceString {
			value = typedValue(parameter.Value)
		}
		r.setValue("helm.parameters", parameter.Name, value)
	}
	for _, parameter := range helm.FileParameters {
		if isCredential(parameter.Name) {
			r.setValue("helm.fileParameters", parameter.Name, "hidden")
		} else {
			r.cannotSee("helm.fileParameters", "the file "+parameter.Path+", for "+parameter.Name+",")
		}
	}
}
