package main

import (
	"log"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type schema = apiextensionsv1.JSONSchemaProps

// quantityPattern is narrower than controller-gen's, which admits exponents that Go cannot decode, or only very slowly.
const quantityPattern = `^[+-]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$`

// finishPool makes the changes that markers cannot, because the types are Kubernetes' own.
func finishPool(root *schema) {
	// The name is also a label's value.
	edit(root, "metadata", func(s *schema) {
		s.Properties = map[string]schema{"name": {Type: "string", MaxLength: new(int64(63))}}
	})
	edit(root, "spec.workVolumeClaim", trimForeign)
	edit(root, "spec.template.spec", func(pod *schema) {
		trimForeign(pod)
		pod.Required = nil
		// The API server accepts a rule over a list only if the list is bounded.
		for _, containers := range []string{"containers", "initContainers"} {
			edit(pod, containers, func(s *schema) {
				s.MaxItems = new(int64(64))
				edit(s.Items.Schema, "env", func(env *schema) { env.MaxItems = new(int64(1000)) })
			})
		}
		// A rule refuses these, so their fields need no schema.
		edit(pod, "ephemeralContainers", func(s *schema) {
			*s = schema{Type: "array", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &schema{Type: "object", XPreserveUnknownFields: new(true)}}}
		})
	})
}

// finishQuota refuses negative amounts, and bounds the lists of resources so that rules may go through them.
func finishQuota(root *schema) {
	edit(root, "spec", func(spec *schema) {
		walk(spec, func(s *schema) {
			if s.AdditionalProperties != nil {
				s.MaxProperties = new(int64(16))
			}
		})
	})
	walk(root, func(s *schema) {
		if s.XIntOrString {
			s.Pattern, s.MaxLength, s.Minimum = strings.Replace(quantityPattern, "[+-]?", "", 1), new(int64(64)), new(0.0)
		}
	})
}

// trimForeign drops the descriptions below a Kubernetes type. With them, the CRD would not fit the
// annotation in which a client-side kubectl apply keeps it.
func trimForeign(top *schema) {
	description := top.Description
	walk(top, func(s *schema) {
		s.Description = ""
		if s.XIntOrString && strings.Contains(s.Pattern, "KMGTPE") {
			s.Pattern, s.MaxLength = quantityPattern, new(int64(64))
		}
	})
	top.Description = description
}

// useFieldNames starts each description with the field's name in YAML rather than in Go.
func useFieldNames(s *schema) {
	for name, property := range s.Properties {
		if first, rest, _ := strings.Cut(property.Description, " "); strings.EqualFold(first, name) {
			property.Description = name + " " + rest
			s.Properties[name] = property
		}
	}
}

func walk(s *schema, visit func(*schema)) {
	visit(s)
	for name, property := range s.Properties {
		walk(&property, visit)
		s.Properties[name] = property
	}
	if s.Items != nil {
		walk(s.Items.Schema, visit)
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		walk(s.AdditionalProperties.Schema, visit)
	}
}

// edit changes the property at a dotted path.
func edit(s *schema, path string, change func(*schema)) {
	name, rest, nested := strings.Cut(path, ".")
	property, ok := s.Properties[name]
	if !ok {
		log.Fatalf("the schema has no property %s", name)
	}
	if nested {
		edit(&property, rest, change)
	} else {
		change(&property)
	}
	s.Properties[name] = property
}
