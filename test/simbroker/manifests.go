package simbroker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/test/controlplane"
)

const (
	asyncAnnotation = "messaging.knative.dev/async-handler"
	classAnnotation = "eventing.knative.dev/broker.class"
)

// The types below hold just the fields that are simulated. Any other field is refused.

type manifest[Spec any] struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            Spec              `json:"spec"`
}

type brokerSpec struct {
	Config   *reference    `json:"config"`
	Delivery *deliverySpec `json:"delivery"`
}

type triggerSpec struct {
	Broker string `json:"broker"`
	Filter struct {
		Attributes map[string]string `json:"attributes"`
	} `json:"filter"`
	Filters    []filter      `json:"filters"`
	Subscriber destination   `json:"subscriber"`
	Delivery   *deliverySpec `json:"delivery"`
}

type filter struct {
	Exact map[string]string `json:"exact"`
	Any   []filter          `json:"any"`
}

func (f filter) matches(e *event.Event) bool {
	for name, want := range f.Exact {
		if attribute(e, name) != want {
			return false
		}
	}
	return len(f.Any) == 0 || slices.ContainsFunc(f.Any, func(f filter) bool { return f.matches(e) })
}

type deliverySpec struct {
	Retry          int          `json:"retry"`
	BackoffPolicy  string       `json:"backoffPolicy"`
	BackoffDelay   isoDuration  `json:"backoffDelay"`
	Timeout        isoDuration  `json:"timeout"`
	DeadLetterSink *destination `json:"deadLetterSink"`
}

type destination struct {
	Ref reference `json:"ref"`
}

type reference struct {
	metav1.TypeMeta `json:",inline"`
	Name            string `json:"name"`
	Namespace       string `json:"namespace"`
}

type pingSpec struct {
	Schedule    string      `json:"schedule"`
	ContentType string      `json:"contentType"`
	Data        string      `json:"data"`
	Sink        destination `json:"sink"`
}

type apiServerSpec struct {
	Mode               string                `json:"mode"`
	ServiceAccountName string                `json:"serviceAccountName"`
	Resources          []watchedResource     `json:"resources"`
	NamespaceSelector  *metav1.LabelSelector `json:"namespaceSelector"`
	Sink               destination           `json:"sink"`
}

type watchedResource struct {
	metav1.TypeMeta `json:",inline"`
	Selector        *metav1.LabelSelector `json:"selector"`
}

// isoDuration is an ISO 8601 duration of less than a day, such as PT0.5S.
type isoDuration time.Duration

func (d *isoDuration) UnmarshalText(text []byte) error {
	rest, hasPrefix := strings.CutPrefix(string(text), "PT")
	parsed, err := time.ParseDuration(strings.ToLower(rest))
	if !hasPrefix || err != nil {
		return fmt.Errorf("%q is not an ISO 8601 duration", text)
	}
	*d = isoDuration(parsed.Truncate(100 * time.Millisecond))
	return nil
}

var defaultDelivery = deliverySpec{Retry: 10, BackoffPolicy: "exponential", BackoffDelay: isoDuration(200 * time.Millisecond)}

// backoff returns the wait before retry n, counted from 0.
func (d *deliverySpec) backoff(n int) time.Duration {
	switch d.BackoffPolicy {
	case "exponential":
		return time.Duration(d.BackoffDelay) << n
	case "linear":
		return time.Duration(d.BackoffDelay) * time.Duration(n)
	default:
		return 0
	}
}

// matches lets filters override filter, as Knative does.
func (t *triggerSpec) matches(e *event.Event) bool {
	if len(t.Filters) > 0 {
		return !slices.ContainsFunc(t.Filters, func(f filter) bool { return !f.matches(e) })
	}
	for name, want := range t.Filter.Attributes {
		if got := attribute(e, name); got == "" || (want != "" && got != want) {
			return false
		}
	}
	return true
}

func attribute(e *event.Event, name string) string {
	switch name {
	case "type":
		return e.Type()
	case "source":
		return e.Source()
	case "subject":
		return e.Subject()
	case "id":
		return e.ID()
	}
	text, _ := types.Format(e.Extensions()[name]) // A missing extension reads as empty.
	return text
}

// topology is what the manifests declare.
type topology struct {
	brokers          []manifest[brokerSpec]
	triggers         []manifest[triggerSpec]
	pingSources      []manifest[pingSpec]
	apiServerSources []manifest[apiServerSpec]
}

// ReadManifests returns the objects of the YAML files in dir, but not of its subdirectories.
func ReadManifests(dir string) ([]*unstructured.Unstructured, error) {
	files, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
	if err != nil {
		return nil, err
	}
	var all []*unstructured.Unstructured
	for _, file := range files {
		if filepath.Base(file) == "kustomization.yaml" {
			continue
		}
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		objects, err := controlplane.Decode(content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		all = append(all, objects...)
	}
	return all, nil
}

func parseTopology(objects []*unstructured.Unstructured) (*topology, error) {
	t := &topology{}
	for _, object := range objects {
		var err error
		switch object.GetAPIVersion() + " " + object.GetKind() {
		case "eventing.knative.dev/v1 Broker":
			err = appendStrict(&t.brokers, object)
		case "eventing.knative.dev/v1 Trigger":
			err = appendStrict(&t.triggers, object)
		case "sources.knative.dev/v1 PingSource":
			err = appendStrict(&t.pingSources, object)
		case "sources.knative.dev/v1 ApiServerSource":
			err = appendStrict(&t.apiServerSources, object)
		default:
			err = errors.New("this kind is not simulated")
		}
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return t, t.checkReferences()
}

func appendStrict[Spec any](list *[]manifest[Spec], object *unstructured.Unstructured) error {
	content, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	var decoded manifest[Spec]
	if err := yaml.UnmarshalStrict(content, &decoded); err != nil {
		return err
	}
	*list = append(*list, decoded)
	return nil
}

func (t *topology) checkReferences() error {
	if len(t.brokers) != 1 {
		return fmt.Errorf("found %d Brokers, want one", len(t.brokers))
	}
	broker := t.brokers[0].Metadata
	var errs []error
	if broker.Annotations[classAnnotation] != "MTChannelBasedBroker" || t.brokers[0].Spec.Config == nil {
		errs = append(errs, errors.New("the Broker must name the class MTChannelBasedBroker and a config, or it gets the cluster's defaults"))
	}
	requireBroker := func(from metav1.ObjectMeta, namespace, name string) {
		if namespace == "" {
			namespace = from.Namespace
		}
		if name != broker.Name || namespace != broker.Namespace {
			errs = append(errs, fmt.Errorf("%s names the unknown Broker %s/%s", from.Name, namespace, name))
		}
	}
	for _, trigger := range t.triggers {
		requireBroker(trigger.Metadata, "", trigger.Spec.Broker)
	}
	for _, source := range t.pingSources {
		requireBroker(source.Metadata, source.Spec.Sink.Ref.Namespace, source.Spec.Sink.Ref.Name)
	}
	for _, source := range t.apiServerSources {
		requireBroker(source.Metadata, source.Spec.Sink.Ref.Namespace, source.Spec.Sink.Ref.Name)
		if source.Spec.Mode != "Resource" {
			errs = append(errs, fmt.Errorf("%s: only mode Resource is simulated", source.Metadata.Name))
		}
	}
	return errors.Join(errs...)
}
