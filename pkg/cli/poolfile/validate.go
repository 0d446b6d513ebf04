package poolfile

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxProblems is the most that one object reports.
const maxProblems = 50

// validator does to one object what the API server does: it drops nulls, applies defaults and checks the rest.
type validator struct {
	document Document
	problems Problems
}

// report keeps the first problem of each field. It never repeats a value, which may be a secret.
func (v *validator) report(path, message string) {
	if len(v.problems) < maxProblems && !slices.ContainsFunc(v.problems, func(p Problem) bool { return p.Field == path }) {
		v.problems = append(v.problems, Problem{File: v.document.File, Line: v.document.LineOf(path), Field: path, Message: message})
	}
}

// check tells whether the value has a shape that the rules around it can be asked about.
func (v *validator) check(s *schema, value any, path *field.Path) (sound bool) {
	if s.Open && s.Type == "" || len(v.problems) == maxProblems {
		return true
	}
	if fault := s.shapeFault(value); fault != "" {
		v.report(path.String(), fault)
		return false
	}
	before := len(v.problems)
	sound = true
	switch value := value.(type) {
	case map[string]any:
		sound = v.checkObject(s, value, path)
	case []any:
		sound = v.checkList(s, value, path)
	}
	if sound {
		v.checkRules(s, value, path, len(v.problems) > before)
	}
	if text, ok := value.(string); ok && s.Pattern != nil && !s.Pattern.MatchString(text) {
		v.report(path.String(), patternFault(s.Pattern, text))
	}
	return sound
}

func (v *validator) checkObject(s *schema, object map[string]any, path *field.Path) (sound bool) {
	for name, property := range s.Properties {
		if object[name] == nil && property.Default != nil {
			object[name] = property.Default
			if number, ok := property.Default.(float64); ok {
				object[name] = int64(number)
			}
		}
	}
	sound = true
	for _, name := range slices.Sorted(maps.Keys(object)) {
		property, at := s.Properties[name], path.Child(name)
		if s.AdditionalProperties != nil {
			property, at = s.AdditionalProperties, path.Key(name)
		}
		switch {
		case property == nil && s.Open:
		case property == nil:
			v.report(at.String(), "unknown field"+suggestion(name, slices.Sorted(maps.Keys(s.Properties))))
		case object[name] == nil:
			delete(object, name)
		default:
			sound = v.check(property, object[name], at) && sound
		}
	}
	for _, name := range s.Required {
		if object[name] == nil {
			v.report(path.Child(name).String(), "is required")
			sound = false
		}
	}
	return sound
}

func (v *validator) checkList(s *schema, list []any, path *field.Path) (sound bool) {
	sound = true
	seen := map[string]bool{}
	for i, item := range list {
		if !v.check(s.Items, item, path.Index(i)) {
			sound = false
			continue
		}
		if s.ListType != "set" && s.ListType != "map" {
			continue
		}
		identity, message := fmt.Sprint(item), "is in the list twice"
		if object, ok := item.(map[string]any); ok && s.ListType == "map" {
			identity, message = "", "has the same "+strings.Join(s.ListKeys, " and ")+" as an earlier item"
			for _, key := range s.ListKeys {
				identity += fmt.Sprintf("%#v,", object[key])
			}
		}
		if seen[identity] {
			v.report(path.Index(i).String(), message)
		}
		seen[identity] = true
	}
	return sound
}

// checkRules counts a rule that cannot be evaluated as broken, unless a problem further in explains that.
func (v *validator) checkRules(s *schema, value any, path *field.Path, explained bool) {
	for _, r := range s.Rules {
		if r.program == nil {
			continue
		}
		if result, _, err := r.program.Eval(map[string]any{"self": value}); result != types.True && (err == nil || !explained) {
			v.report(path.String()+r.FieldPath, r.Message)
		}
	}
}

// shapeFault checks a value's type and bounds.
func (s *schema) shapeFault(value any) string {
	if fault := s.typeFault(value); fault != "" {
		return fault
	}
	switch value := value.(type) {
	case string:
		if s.Enum != nil && !slices.Contains(s.Enum, value) {
			return "must be " + strings.Join(s.Enum, " or ")
		}
		return sizeFault(utf8.RuneCountInString(value), s.MinLength, s.MaxLength, "characters")
	case []any:
		return sizeFault(len(value), s.MinItems, s.MaxItems, "items")
	case map[string]any:
		return sizeFault(len(value), 0, s.MaxProperties, "entries")
	case int64:
		switch {
		case s.Minimum != nil && value < *s.Minimum:
			return fmt.Sprintf("must be at least %d", *s.Minimum)
		case s.Maximum != nil && value > *s.Maximum:
			return fmt.Sprintf("must be at most %d", *s.Maximum)
		case s.Format == "int32" && (value > math.MaxInt32 || value < math.MinInt32):
			return "must fit 32 bits"
		}
	}
	return ""
}

func sizeFault(size, least, most int, unit string) string {
	switch {
	case size == 0 && least > 0:
		return "must not be empty"
	case size < least:
		return fmt.Sprintf("must have at least %d %s", least, unit)
	case most > 0 && size > most:
		return fmt.Sprintf("must have at most %d %s, not %d", most, unit, size)
	}
	return ""
}

const (
	aString, anInteger, aNumber, aBoolean = "a string", "an integer", "a decimal number", "true or false"
	aList, anObject                       = "a list", "an object"
)

var typeNames = map[string]string{"string": aString, "integer": anInteger, "boolean": aBoolean, "array": aList, "object": anObject}

func (s *schema) typeFault(value any) string {
	wanted := []string{typeNames[s.Type]}
	if s.IntOrString {
		wanted = []string{anInteger, aString}
	}
	found := describe(value)
	if slices.Contains(wanted, found) {
		return ""
	}
	fault := "must be " + strings.Join(wanted, " or ") + ", not " + found
	switch {
	case !slices.Contains(wanted, aString) || found != anInteger && found != aNumber && found != aBoolean:
		return fault
	case !s.IntOrString && len(s.Rules) > 0:
		// Quotes would not make 60 a duration.
		return s.Rules[0].Message
	}
	return fault + "; put it in quotes"
}

func describe(value any) string {
	switch value.(type) {
	case nil:
		return "empty"
	case string:
		return aString
	case bool:
		return aBoolean
	case float64:
		return aNumber
	case []any:
		return aList
	case map[string]any:
		return anObject
	}
	return anInteger
}
