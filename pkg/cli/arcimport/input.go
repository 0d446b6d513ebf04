package arcimport

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"startline.dev/startline/pkg/cli/poolfile"
	"startline.dev/startline/pkg/kube"
)

const (
	kindDeployment = "RunnerDeployment"
	kindSet        = "RunnerSet"
	kindAutoscaler = "HorizontalRunnerAutoscaler"
	kindScaleSet   = "AutoscalingRunnerSet"
	// kindValues stands for a document with no kind.
	kindValues = "chart values"
	// kindChart stands for a Chart.yaml.
	kindChart = "chart"

	kindHelmRelease = "HelmRelease"
	kindApplication = "Application"
	kindConfigMap   = "ConfigMap"
	kindSecret      = "Secret"

	legacyGroup   = "actions.summerwind.dev"
	scaleSetGroup = "actions.github.com"
)

var groups = map[string]string{kindDeployment: legacyGroup, kindSet: legacyGroup, kindAutoscaler: legacyGroup, kindScaleSet: scaleSetGroup}

// source is one object of the input.
type source struct {
	origin, kind, namespace, name string
	// target is set for an autoscaler.
	target struct{ Kind, Name string }
	data   []byte
	// heading and notes are set for values that were taken out of a release.
	heading string
	notes   notes
}

// file is the origin as a repository would write it.
func (s *source) file() string { return filepath.ToSlash(filepath.Clean(s.origin)) }

func (s *source) String() string {
	if s.heading != "" {
		return s.heading
	}
	name := strings.TrimPrefix(s.namespace+"/"+s.name, "/")
	return fmt.Sprintf("%s (%s)", strings.TrimSpace(s.kind+" "+name), s.origin)
}

// Input gathers ARC's objects from files and clusters.
type Input struct {
	sources []*source
	notes   notes
}

// Read adds the objects of a YAML or JSON file.
func (in *Input) Read(name string, r io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(r, poolfile.MaxSize+1))
	if err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	data, repeated := withoutRepeatedKeys(name, data)
	if repeated.blocked() {
		in.notes = append(in.notes, repeated.sorted()[0])
		return nil
	}
	in.notes = append(in.notes, repeated...)
	documents, err := poolfile.Documents(name, bytes.NewReader(data))
	if problems, ok := errors.AsType[poolfile.Problems](err); ok {
		in.notes.add(Missing, "", "%s", problems[0])
		return nil
	}
	for _, document := range documents {
		in.add(name, document.APIVersion, document.Kind, document.JSON)
	}
	return err
}

// ReadCluster adds ARC's objects in a namespace, or in all if it is empty. It reads no Secret.
func (in *Input) ReadCluster(ctx context.Context, client *kube.Client, namespace string) error {
	resources, err := dynamic.NewForConfigAndClient(client.Config, client.HTTP)
	if err != nil {
		return err
	}
	for _, kind := range []string{kindDeployment, kindSet, kindAutoscaler, kindScaleSet} {
		resource := schema.GroupVersionResource{Group: groups[kind], Version: "v1alpha1", Resource: strings.ToLower(kind) + "s"}
		list, err := resources.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue // Few clusters have both generations of ARC.
		} else if err != nil {
			return fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
		}
		for _, item := range list.Items {
			data, err := item.MarshalJSON()
			if err != nil {
				return err
			}
			in.add("cluster", item.GetAPIVersion(), kind, data)
		}
	}
	return nil
}

func (in *Input) add(origin, apiVersion, kind string, data []byte) {
	var head struct {
		Metadata struct{ Namespace, Name string }
		Spec     struct{ ScaleTargetRef struct{ Kind, Name string } }
	}
	_ = json.Unmarshal(data, &head) // The conversion reports a field of the wrong type.
	s := &source{origin: origin, kind: kind, namespace: head.Metadata.Namespace, name: head.Metadata.Name, target: head.Spec.ScaleTargetRef, data: data}
	group, _, _ := strings.Cut(apiVersion, "/")
	switch {
	case kind == "" && apiVersion == "":
		s.kind = kindValues
	case kind == "" && strings.EqualFold(filepath.Base(origin), "Chart.yaml"):
		s.kind = kindChart
	case kind == kindHelmRelease && group == "helm.toolkit.fluxcd.io", kind == kindApplication && group == "argoproj.io":
	case (kind == kindConfigMap || kind == kindSecret) && apiVersion == "v1":
	case groups[kind] == "":
		in.notes.add(Dropped, s.String(), "%s", whySkipped(group, kind))
		return
	case groups[kind] != group:
		in.notes.add(Missing, s.String(), "apiVersion must be %s/v1alpha1", groups[kind])
		return
	}
	same := func(other *source) bool {
		return s.name != "" && s.kind != kindValues && other.kind == s.kind && other.namespace == s.namespace && other.name == s.name
	}
	if i := slices.IndexFunc(in.sources, same); i >= 0 {
		in.notes.add(Dropped, in.sources[i].String(), "the input defines it again, and the last one counts; import them apart to get both")
		in.sources = slices.Delete(in.sources, i, i+1)
	}
	in.sources = append(in.sources, s)
}

func whySkipped(group, kind string) string {
	switch {
	case group == legacyGroup || group == scaleSetGroup:
		return "only RunnerDeployment, RunnerSet, HorizontalRunnerAutoscaler and AutoscalingRunnerSet describe a pool; import the one that owns it"
	case kind == "ApplicationSet":
		return "its generators are not run; import what `kubectl get applications -o yaml` prints, or use --from-cluster"
	case kind == "Kustomization":
		return "its patches, generators and charts are not applied; import what `kustomize build` prints, or use --from-cluster"
	case strings.HasSuffix(group, ".toolkit.fluxcd.io") || kind == kindHelmRelease:
		return "holds no settings that can be read; nothing to do, unless it installs runners: then use --from-cluster"
	default:
		return notARCs
	}
}

const notARCs = "not one of ARC's kinds; if runners need it, create it in the pool's namespace"

// withoutRepeatedKeys keeps the last of each repeated key, as kubectl and Helm did when they sent the file to ARC.
// Every other fault is left for the reader to report.
func withoutRepeatedKeys(name string, data []byte) ([]byte, notes) {
	documents, _ := poolfile.Parse(name, data)
	var found notes
	for _, document := range documents {
		keepLastKeys(document, name, &found)
	}
	if len(found) == 0 {
		return data, nil
	}
	var cleaned bytes.Buffer
	for _, document := range documents {
		content, err := yaml.Marshal(document)
		if err != nil {
			return data, nil
		}
		fmt.Fprintf(&cleaned, "---\n%s", content)
	}
	return cleaned.Bytes(), found
}

func keepLastKeys(node *yaml.Node, file string, found *notes) {
	for _, child := range node.Content {
		keepLastKeys(child, file, found)
	}
	if node.Kind != yaml.MappingNode {
		return
	}
	last := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		last[pair[0].Value] = pair[0]
	}
	var kept []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if last[key.Value] == key {
			kept = append(kept, pair...)
			continue
		}
		kind, advice := Dropped, "and ARC saw only that one; merge the two if both were meant"
		if key.Value == "kind" {
			kind, advice = Missing, "so a line --- is probably missing between two objects"
		}
		found.add(kind, fmt.Sprintf("%s:%d: %s", file, key.Line, key.Value), "comes again on line %d, %s", last[key.Value].Line, advice)
	}
	node.Content = kept
}
