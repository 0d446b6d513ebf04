package arcimport

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	strictjson "sigs.k8s.io/json"
)

// fields is what is still unread of one JSON object. Reading a field removes it, and whatever is left in
// the end is reported, so a setting cannot be lost by an oversight.
type fields struct {
	// prefix is the object's path, ready to have a key appended.
	prefix string
	unread map[string]json.RawMessage
	inner  []*fields
	notes  *notes
}

func newFields(prefix string, data []byte, notes *notes) *fields {
	f := &fields{prefix: prefix, notes: notes}
	if data != nil && json.Unmarshal(data, &f.unread) != nil {
		notes.add(Missing, f.self(), "must be an object")
	}
	maps.DeleteFunc(f.unread, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	return f
}

func (f *fields) self() string { return strings.TrimSuffix(f.prefix, ".") }

func (f *fields) path(key string) string { return f.prefix + key }

func (f *fields) keys() []string { return slices.Sorted(maps.Keys(f.unread)) }

// has tells whether a field is unread and says anything: charts are full of empty values.
func (f *fields) has(key string) bool {
	return !slices.Contains([]string{"", `""`, "[]", "{}"}, string(f.unread[key]))
}

func (f *fields) note(kind Kind, key, format string, args ...any) {
	f.notes.add(kind, f.path(key), format, args...)
}

// raw takes a field as it is, or gives nil.
func (f *fields) raw(key string) json.RawMessage {
	value := f.unread[key]
	delete(f.unread, key)
	return value
}

// ignore takes fields that are not settings.
func (f *fields) ignore(keys ...string) {
	for _, key := range keys {
		delete(f.unread, key)
	}
}

// drop reports fields that have no counterpart.
func (f *fields) drop(reason string, keys ...string) {
	for _, key := range keys {
		if f.has(key) {
			f.note(Dropped, key, "%s", reason)
		}
	}
	f.ignore(keys...)
}

// object takes a field that holds an object. If there is none, the result is empty.
func (f *fields) object(key string) *fields {
	return f.adopt(f.path(key), f.raw(key))
}

func (f *fields) objects(key string) []*fields {
	var items []*fields
	for i, item := range take[[]json.RawMessage](f, key) {
		items = append(items, f.adopt(fmt.Sprintf("%s[%d]", f.path(key), i), item))
	}
	return items
}

func (f *fields) adopt(path string, data []byte) *fields {
	inner := newFields(path+".", data, f.notes)
	f.inner = append(f.inner, inner)
	return inner
}

// take reads a field, and gives the zero value if there is none.
func take[T any](f *fields, key string) (value T) {
	if data := f.raw(key); data != nil {
		f.decode(f.path(key), data, &value)
	}
	return value
}

// takeInto reads the named fields into those of a struct that have the same names.
func (f *fields) takeInto(target any, keys ...string) {
	for _, key := range keys {
		if data := f.raw(key); data != nil {
			f.decode(f.self(), fmt.Appendf(nil, "{%q:%s}", key, data), target)
		}
	}
}

func (f *fields) decode(path string, data []byte, target any) {
	unknown, err := strictjson.UnmarshalStrict(data, target, strictjson.DisallowUnknownFields)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		f.notes.add(Missing, join(path, wrong.Field), "must be %s", describe(wrong.Type))
	} else if err != nil {
		f.notes.add(Missing, path, "cannot be read: %v", err)
	}
	for _, err := range unknown {
		if field, ok := errors.AsType[strictjson.FieldError](err); ok {
			f.notes.add(Dropped, join(path, field.FieldPath()), unknownField)
		}
	}
}

func join(path, rest string) string {
	if rest == "" || strings.HasPrefix(rest, "[") {
		return path + rest
	}
	return path + "." + rest
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string; put it in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "an object"
	default:
		return "a whole number within its range"
	}
}

const unknownField = "unknown field; check its spelling and indentation, or set its counterpart in the pool yourself"

func (f *fields) reportUnread() {
	if f == nil {
		return
	}
	for _, key := range f.keys() {
		f.note(Dropped, key, unknownField)
	}
	for _, inner := range f.inner {
		inner.reportUnread()
	}
}
