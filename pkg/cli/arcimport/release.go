package arcimport

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

const runnerChart = "gha-runner-scale-set"

// release is one installation of a Helm chart, as Flux, Argo CD or a file of values describes it.
type release struct {
	from *source
	// name and namespace are Helm's, and chart is a name or a path. Each may be unknown.
	name, namespace, chart string
	values                 chartValues
	// unseen names the values that the input lacks, and other notes that hold for each of the release's pools.
	unseen notes
}

// expandReleases replaces whatever holds Helm values by the values of each of ARC's charts in it.
func expandReleases(sources []*source, general *notes) []*source {
	files := &inputFiles{sources: sources, used: map[*source]bool{}}
	releases := map[*source][]*release{}
	for _, s := range sources {
		switch s.kind {
		case kindHelmRelease:
			releases[s] = []*release{fluxRelease(s, files)}
		case kindApplication:
			releases[s] = argoReleases(s, files)
		}
	}
	var expanded []*source
	for _, s := range sources {
		switch {
		case files.used[s] || s.kind == kindChart:
		case s.kind == kindHelmRelease || s.kind == kindApplication:
			for _, r := range releases[s] {
				expanded = append(expanded, r.split(files, general)...)
			}
		case s.kind == kindValues:
			r := &release{from: s, values: chartValues{}}
			r.mergeYAML("", s.data)
			expanded = append(expanded, r.split(files, general)...)
		case s.kind == kindConfigMap || s.kind == kindSecret:
			general.add(Dropped, s.String(), "%s", notARCs)
		default:
			expanded = append(expanded, s)
		}
	}
	return expanded
}

// inputFiles finds the parts of the input that a release refers to, and remembers them, since they are no pools of their own.
type inputFiles struct {
	sources []*source
	used    map[*source]bool
}

func (f *inputFiles) take(matches func(*source) bool) *source {
	i := slices.IndexFunc(f.sources, matches)
	if i < 0 {
		return nil
	}
	f.used[f.sources[i]] = true
	return f.sources[i]
}

// takeValuesFile finds a file by the end of its path, since the input's paths need not start at the repository's root.
func (f *inputFiles) takeValuesFile(name string) *source {
	return f.take(func(s *source) bool { return s.kind == kindValues && strings.HasSuffix("/"+s.file(), "/"+name) })
}

// dependencies gives the keys of ARC's charts in a wrapper chart's values, if the input has its Chart.yaml.
func (f *inputFiles) dependencies(r *release) (keys []string) {
	for _, s := range f.sources {
		if s.kind != kindChart {
			continue
		}
		folder := path.Dir(s.file())
		isOwn := r.from.kind == kindValues && folder == path.Dir(r.from.file()) || r.chart != "" && strings.HasSuffix("/"+folder, "/"+path.Clean(r.chart))
		var chart struct {
			Dependencies []struct{ Name, Alias string }
		}
		if !isOwn || json.Unmarshal(s.data, &chart) != nil {
			continue
		}
		for _, dependency := range chart.Dependencies {
			if dependency.Name == runnerChart {
				keys = append(keys, cmp.Or(dependency.Alias, dependency.Name))
			}
		}
	}
	return keys
}

func (r *release) mergeYAML(where string, content []byte) {
	more, err := parseValues(content)
	if err != nil {
		r.unseen.add(Missing, where, "%v", err)
	}
	r.values.merge(more)
}

func (r *release) setValue(where, path string, value any) {
	if err := r.values.set(path, value); err != nil {
		r.unseen.add(Missing, where, "%v", err)
	}
}

// cannotSee names values that the release has and the input lacks.
func (r *release) cannotSee(where, what string) {
	r.unseen.add(ToDo, where, "%s is not in the input, so the pool lacks whatever it sets; add it to the input, or import what `helm get values` prints", what)
}

// isCredential tells whether a path of the values leads into GitHub's credential, whose content no pool needs.
func isCredential(path string) bool { return strings.Contains(path, secretKey+".") }

// areRunnerValues tells the values of ARC's runner chart from those of another chart.
func areRunnerValues(values chartValues) bool {
	return values["githubConfigUrl"] != nil || values[secretKey] != nil || values["runnerScaleSetName"] != nil
}

// split gives a source for each of ARC's runner charts in the release: the release's own chart, or those that it wraps.
func (r *release) split(files *inputFiles, general *notes) []*source {
	wrapped := files.dependencies(r)
	if wrapped == nil && !areRunnerValues(r.values) {
		wrapped = slices.DeleteFunc(slices.Sorted(maps.Keys(r.values)), func(key string) bool {
			inner, _ := r.values[key].(map[string]any)
			return key != runnerChart && (key == "global" || !areRunnerValues(inner))
		})
	}
	chart := path.Base(r.chart)
	switch {
	case len(wrapped) > 0:
		return r.unwrap(wrapped, general)
	case r.from.kind == kindValues || chart == runnerChart || areRunnerValues(r.values):
		return []*source{r.source("", r.values)}
	case chart == runnerChart+"-controller" || chart == "actions-runner-controller":
		general.add(Dropped, r.from.String(), "installs ARC's controller, which startline's own install replaces")
	default:
		general.add(Dropped, r.from.String(), "the input shows no values of the %s chart in it; if it installs runners, import what `helm template` prints", runnerChart)
		for _, note := range r.unseen {
			general.add(Dropped, r.from.String()+" "+note.Path, "%s", note.Message)
		}
	}
	return nil
}

func (r *release) unwrap(keys []string, general *notes) (sources []*source) {
	for _, key := range keys {
		inner, _ := r.values[key].(map[string]any)
		delete(r.values, key)
		if inner["enabled"] == false {
			general.add(Dropped, r.from.String()+" "+key, "has enabled: false")
			continue
		}
		delete(inner, "enabled")
		sources = append(sources, r.source(key, inner))
	}
	if len(r.values) > 0 {
		general.add(Dropped, r.from.String(), "%s: these are the wrapper chart's other values; for what its own templates make of them, import what `helm template` prints",
			strings.Join(slices.Sorted(maps.Keys(r.values)), ", "))
	}
	return sources
}

// placeholder matches Flux's variables, Helm's and Argo CD's templates, and what SOPS has encrypted. $(NAME) and ${{ }} are Kubernetes' and GitHub's.
var placeholder = regexp.MustCompile(`\$\{[A-Za-z_][A-Za-z0-9_]*|\$ARGOCD_[A-Z_]+|[^$]\{\{|ENC\[AES`)

func (r *release) source(key string, values map[string]any) *source {
	s := *r.from
	s.kind, s.heading, s.notes = kindValues, strings.TrimSpace(r.from.String()+" "+key), slices.Clone(r.unseen)
	s.name, s.namespace = r.name, r.namespace
	s.data, _ = json.Marshal(values) // They were decoded from JSON.
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if content, _ := json.Marshal(values[name]); name != secretKey && r.from.kind != kindValues && placeholder.Match(content) {
			s.notes.add(ToDo, name, "seems to have a variable, a template or an encrypted value, which is copied as it is; fill it in")
		}
	}
	return &s
}

// mergeFile adds the values of a file of the release's repository.
func (r *release) mergeFile(where, name string, files *inputFiles) {
	if file := files.takeValuesFile(strings.TrimPrefix(path.Clean(name), "/")); file != nil {
		r.mergeYAML(where, file.data)
	} else {
		r.cannotSee(where, "the file "+name)
	}
}
