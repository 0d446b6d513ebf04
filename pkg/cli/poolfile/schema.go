package poolfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/config/crd"
)

// schema is the part of OpenAPI that the CRD uses. Kubernetes' own validators would cost every service
// megabytes of memory, for a command that no service runs.
type schema struct {
	Type                 string             `json:"type"`
	Format               string             `json:"format"`
	Description          string             `json:"description"`
	Default              any                `json:"default"`
	Enum                 []string           `json:"enum"`
	Pattern              *regexp.Regexp     `json:"pattern"`
	Minimum              *int64             `json:"minimum"`
	Maximum              *int64             `json:"maximum"`
	MinLength            int                `json:"minLength"`
	MaxLength            int                `json:"maxLength"`
	Items                *schema            `json:"items"`
	MinItems             int                `json:"minItems"`
	MaxItems             int                `json:"maxItems"`
	Properties           map[string]*schema `json:"properties"`
	AdditionalProperties *schema            `json:"additionalProperties"`
	MaxProperties        int                `json:"maxProperties"`
	Required             []string           `json:"required"`
	Rules                []*rule            `json:"x-kubernetes-validations"`
	ListType             string             `json:"x-kubernetes-list-type"`
	ListKeys             []string           `json:"x-kubernetes-list-map-keys"`
	MapType              string             `json:"x-kubernetes-map-type"`
	Open                 bool               `json:"x-kubernetes-preserve-unknown-fields"`
	IntOrString          bool               `json:"x-kubernetes-int-or-string"`
	// AnyOf only repeats IntOrString.
	AnyOf json.RawMessage `json:"anyOf"`
}

// rule is one of the CRD's CEL rules.
type rule struct {
	Rule      string `json:"rule"`
	Message   string `json:"message"`
	FieldPath string `json:"fieldPath"`
	Reason    string `json:"reason"`

	program cel.Program
}

// The schemas are set up on first use, and only read from then on.
var (
	poolSchema  = sync.OnceValues(func() (*schema, error) { return loadSchema(crd.RunnerPools) })
	quotaSchema = sync.OnceValues(func() (*schema, error) { return loadSchema(crd.RunnerQuotas) })
)

func loadSchema(manifest string) (*schema, error) {
	var definition struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema json.RawMessage }
			}
		}
	}
	if err := yaml.Unmarshal([]byte(manifest), &definition); err != nil {
		return nil, err
	}
	// A keyword that is not implemented here must fail the tests, not go unchecked.
	root := &schema{}
	decoder := json.NewDecoder(strings.NewReader(string(definition.Spec.Versions[0].Schema.OpenAPIV3Schema)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(root); err != nil {
		return nil, err
	}
	root.Properties["metadata"] = metadataSchema(root.Properties["metadata"])
	root.Required = append(root.Required, "metadata")
	env, err := cel.NewEnv(ext.Strings())
	if err != nil {
		return nil, err
	}
	return root, root.compile(env)
}

// metadataSchema adds the fields that the API server knows without being told.
func metadataSchema(own *schema) *schema {
	s := &schema{Type: "object", Properties: map[string]*schema{}}
	for field := range reflect.TypeFor[metav1.ObjectMeta]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch field.Type.Kind() {
		case reflect.String:
			s.Properties[name] = &schema{Type: "string"}
		case reflect.Map:
			s.Properties[name] = &schema{Type: "object", AdditionalProperties: &schema{Type: "string"}}
		default:
			s.Properties[name] = &schema{Open: true}
		}
	}
	maps.Copy(s.Properties, own.Properties)
	return s
}

func (s *schema) compile(env *cel.Env) error {
	if s == nil {
		return nil
	}
	for _, r := range s.Rules {
		// A rule about a change has nothing to compare a file with.
		if strings.Contains(r.Rule, "oldSelf") {
			continue
		}
		parsed, issues := env.Parse(r.Rule)
		err := issues.Err()
		if err == nil {
			r.program, err = env.Program(parsed)
		}
		if err != nil {
			return fmt.Errorf("rule %q: %w", r.Rule, err)
		}
	}
	children := []*schema{s.Items, s.AdditionalProperties}
	for _, property := range s.Properties {
		children = append(children, property)
	}
	for _, child := range children {
		if err := child.compile(env); err != nil {
			return err
		}
	}
	return nil
}
