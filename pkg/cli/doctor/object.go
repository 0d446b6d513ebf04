package doctor

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"startline.dev/startline/pkg/cli/manifests"
)

// Object has the fields that doctor reads, of all the kinds in an install. Knative's own types would
// bring its whole dependency tree into the binary.
type Object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	// Roles and bindings.
	Rules    []rbacv1.PolicyRule `json:"rules"`
	RoleRef  rbacv1.RoleRef      `json:"roleRef"`
	Subjects []rbacv1.Subject    `json:"subjects"`

	Spec struct {
		// A CustomResourceDefinition.
		Versions []crdVersion `json:"versions"`
		// A Deployment or a Knative Service.
		Template corev1.PodTemplateSpec `json:"template"`
		// A Trigger.
		Broker string `json:"broker"`
		Filter struct {
			Attributes map[string]string `json:"attributes"`
		} `json:"filter"`
		Filters    []filter    `json:"filters"`
		Subscriber destination `json:"subscriber"`
		// A source.
		Sink              destination           `json:"sink"`
		Mode              string                `json:"mode"`
		NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
	} `json:"spec"`

	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
		URL        string             `json:"url"`
		Address    struct {
			URL string `json:"url"`
		} `json:"address"`
	} `json:"status"`
}

type destination struct {
	Ref struct {
		Name string `json:"name"`
	} `json:"ref"`
}

type filter struct {
	Exact map[string]string `json:"exact"`
	Any   []filter          `json:"any"`
}

// eventTypes lists the types that a Trigger names.
func (o *Object) eventTypes() (types []string) {
	if len(o.Spec.Filters) == 0 {
		return []string{o.Spec.Filter.Attributes["type"]}
	}
	for _, outer := range o.Spec.Filters {
		for _, f := range append([]filter{outer}, outer.Any...) {
			if name := f.Exact["type"]; name != "" {
				types = append(types, name)
			}
		}
	}
	return types
}

// passes tells whether a Trigger lets an event type through. One with no filter passes all.
func (o *Object) passes(eventType string) bool {
	return len(o.Spec.Filters)+len(o.Spec.Filter.Attributes) == 0 || slices.Contains(o.eventTypes(), eventType)
}

type crdVersion struct {
	Name   string `json:"name"`
	Served bool   `json:"served"`
	Schema struct {
		Root schema `json:"openAPIV3Schema"`
	} `json:"schema"`
}

type schema struct {
	Properties map[string]schema `json:"properties"`
	Items      *schema           `json:"items"`
}

// unmet says why a condition is not true, or is empty.
func (o *Object) unmet(kind string) string {
	switch c := meta.FindStatusCondition(o.Status.Conditions, kind); {
	case c == nil:
		return "its controller has not reported on it"
	case c.Status != metav1.ConditionTrue:
		return cmp.Or(c.Message, c.Reason, "no reason is given")
	}
	return ""
}

// env is a variable's literal value in a workload, or empty.
func (o *Object) env(name string) string {
	for _, container := range o.Spec.Template.Spec.Containers {
		for _, variable := range container.Env {
			if variable.Name == name {
				return variable.Value
			}
		}
	}
	return ""
}

// Listing is the objects of one kind, or why they could not be read.
type Listing struct {
	Items []*Object `json:"items"`
	Err   error     `json:"-"`
}

func (l Listing) named(name string) *Object {
	if i := slices.IndexFunc(l.Items, func(o *Object) bool { return o.Name == name }); i >= 0 {
		return l.Items[i]
	}
	return nil
}

// shipped gives what this build's manifests would install.
func shipped(systemNamespace string, runnerNamespaces []string) ([]*Object, error) {
	// The manifests refuse to put runners beside the credentials, so they cannot say what that needs.
	runnerNamespaces = slices.DeleteFunc(slices.Clone(runnerNamespaces), func(namespace string) bool { return namespace == systemNamespace })
	if len(runnerNamespaces) == 0 {
		runnerNamespaces = []string{manifests.DefaultRunnerNamespace}
	}
	rendered, err := manifests.Render(manifests.Options{
		Variant: manifests.Knative, Image: manifests.DefaultImage, SystemNamespace: systemNamespace, RunnerNamespaces: runnerNamespaces,
	})
	if err != nil {
		return nil, err
	}
	var objects []*Object
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(rendered)); ; {
		object := &Object{}
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
}

// expected picks the shipped objects of a kind.
func (f *Facts) expected(kind string) []*Object {
	return slices.DeleteFunc(slices.Clone(f.Shipped), func(o *Object) bool {
		return o.Kind != kind || kind == "Service" && !strings.HasPrefix(o.APIVersion, "serving.knative.dev/")
	})
}
