// Package manifests assembles an install from the files under config/ and eventing/.
package manifests

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"startline.dev/startline/config"
	"startline.dev/startline/eventing"
)

// Variant is a way to run the services.
type Variant string

// The variants.
const (
	Knative    Variant = "knative"
	Kafka      Variant = "kafka"
	Standalone Variant = "standalone"
)

// What the files say, and Options replace.
const (
	DefaultImage           = "ko://startline.dev/startline/cmd/startline"
	DefaultSystemNamespace = "startline"
	DefaultRunnerNamespace = "startline-runners"
)

// The names of the two variants' Brokers.
const (
	Broker      = "startline"
	KafkaBroker = Broker + kafkaSuffix
	kafkaSuffix = "-kafka"
)

// Options describe an install.
type Options struct {
	Variant          Variant
	Image            string
	SystemNamespace  string
	RunnerNamespaces []string
	// HooksNamespaces are the runner namespaces that get the account for containerMode: kubernetes.
	HooksNamespaces []string
	// Exporter adds Prometheus metrics: a Deployment of their own, or a port of the standalone one.
	Exporter bool
	// Env has NAME=VALUE for every service, in place of what the files say.
	Env []string
	// KnFunc leaves the Knative Services to `kn func`, which also built Image.
	KnFunc bool
}

// Render gives the install as one YAML stream, in an order that `kubectl apply` accepts.
func Render(options Options) ([]byte, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	for _, set := range options.files() {
		documents, err := set.documents()
		if err != nil {
			return nil, err
		}
		namespaces := options.RunnerNamespaces
		if set.pattern == hooksFiles {
			namespaces = options.HooksNamespaces
		}
		for _, document := range documents {
			for _, adapted := range options.adapt(document, namespaces) {
				if err := encoder.Encode(adapted); err != nil {
					return nil, err
				}
			}
		}
	}
	if err := encoder.Close(); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

func (o Options) check() error {
	switch {
	case !slices.Contains([]Variant{Knative, Kafka, Standalone}, o.Variant):
		return fmt.Errorf("the variant %q is not knative, kafka or standalone", o.Variant)
	case o.Image == "" || strings.ContainsFunc(o.Image, unicode.IsSpace):
		return fmt.Errorf("%q is not an image reference", o.Image)
	case o.KnFunc && o.Variant == Standalone:
		return errors.New("kn func cannot deploy the variant standalone")
	case len(o.RunnerNamespaces) == 0:
		return errors.New("no runner namespace is named")
	case slices.Contains(o.RunnerNamespaces, o.SystemNamespace):
		return fmt.Errorf("%q cannot be both the system namespace and a runner namespace: jobs would run beside the GitHub credentials", o.SystemNamespace)
	}
	for _, namespace := range o.HooksNamespaces {
		if !slices.Contains(o.RunnerNamespaces, namespace) {
			return fmt.Errorf("the hooks namespace %q is not among the runner namespaces", namespace)
		}
	}
	for i, namespace := range o.RunnerNamespaces {
		if slices.Contains(o.RunnerNamespaces[:i], namespace) {
			return fmt.Errorf("the runner namespace %q is named twice", namespace)
		}
	}
	for _, namespace := range append([]string{o.SystemNamespace}, o.RunnerNamespaces...) {
		if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
			return fmt.Errorf("%q is not a namespace's name: %s", namespace, problems[0])
		}
	}
	return o.checkEnv()
}

const hooksFiles = "hooks/*.yaml"

type fileSet struct {
	root    fs.FS
	pattern string
}

func (o Options) files() []fileSet {
	sets := []fileSet{{config.Files, "crd/*.yaml"}, {config.Files, "rbac/*.yaml"}, {config.Files, "network/*.yaml"}}
	sets = append(sets, fileSet{config.Files, hooksFiles})
	if o.Variant == Standalone {
		return append(sets, fileSet{config.Files, "standalone/*.yaml"})
	}
	services := fileSet{config.Files, "knative/*.yaml"}
	if o.KnFunc {
		services.pattern = "knative/budget.yaml"
	}
	sets = append(sets, services)
	if o.Exporter {
		sets = append(sets, fileSet{config.Files, "exporter/*.yaml"})
	}
	broker := fileSet{eventing.Files, "broker.yaml"}
	if o.Variant == Kafka {
		broker.pattern = "kafka/broker.yaml"
	}
	return append(sets, broker, fileSet{eventing.Files, "triggers.yaml"}, fileSet{eventing.Files, "sources.yaml"})
}

// documents gives the top node of every document in the set's files.
func (s fileSet) documents() ([]*yaml.Node, error) {
	names, err := fs.Glob(s.root, s.pattern)
	if err != nil || len(names) == 0 {
		return nil, fmt.Errorf("this build has no manifests %s", s.pattern)
	}
	var documents []*yaml.Node
	for _, name := range names {
		content, err := fs.ReadFile(s.root, name)
		if err != nil {
			return nil, err
		}
		for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
			var document yaml.Node
			if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			if top := document.Content[0]; top.Kind == yaml.MappingNode {
				documents = append(documents, top)
			}
		}
	}
	return documents, nil
}
