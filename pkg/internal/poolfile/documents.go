package poolfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxSize is the most bytes that a file may have.
	MaxSize = 8 << 20
	// maxKeys bounds one mapping, since the decoder's search for repeated keys is quadratic.
	maxKeys = 2000
)

// Document is one object of a file.
type Document struct {
	File string
	Line int
	// APIVersion and Kind are empty if the object has none, as a Helm chart's values do not.
	APIVersion, Kind string
	// JSON is the object as kubectl would send it.
	JSON []byte

	node *yaml.Node
}

// Documents splits YAML or JSON into its objects. It skips empty documents, and gives a List's items in
// place of the List. A fault in the content comes as Problems.
func Documents(name string, r io.Reader) ([]Document, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	if len(data) > MaxSize {
		return nil, Problems{{File: name, Message: fmt.Sprintf("is larger than %d MiB; split it", MaxSize>>20)}}
	}
	roots, isJSON := jsonRoots(data)
	if !isJSON {
		if roots, err = yamlRoots(data); err != nil {
			return nil, syntaxProblem(name, 0, err)
		}
	}
	var documents []Document
	room := int64(MaxSize)
	for _, root := range roots {
		found, err := split(name, root, &room)
		if err != nil {
			return nil, syntaxProblem(name, root.Line, err)
		}
		documents = append(documents, found...)
	}
	return documents, nil
}

func yamlRoots(data []byte) (roots []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content[0])
	}
}

// split takes the weight of what it decodes from room, since aliases can make a small file huge.
func split(name string, node *yaml.Node, room *int64) ([]Document, error) {
	if err := readLikeKubectl(node); err != nil {
		return nil, err
	}
	// A List is decoded as a whole, so that the decoder's limit on aliases holds for all its items together.
	var value any
	if err := node.Decode(&value); err != nil || value == nil {
		return nil, err
	}
	if *room -= weight(value); *room < 0 {
		return nil, fmt.Errorf("its aliases expand to more than %d MiB", MaxSize>>20)
	}
	object, _ := value.(map[string]any)
	kind, _ := object["kind"].(string)
	items, hasItems := object["items"].([]any)
	if !hasItems || !strings.HasSuffix(kind, "List") {
		document, err := newDocument(name, node, value)
		return []Document{document}, err
	}
	documents := make([]Document, len(items))
	for i, item := range items {
		itemNode, _ := locate(node, "items["+strconv.Itoa(i)+"]")
		var err error
		if documents[i], err = newDocument(name, itemNode, item); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

func newDocument(name string, node *yaml.Node, value any) (Document, error) {
	object, ok := value.(map[string]any)
	if !ok {
		return Document{}, fmt.Errorf("line %d: expected an object with apiVersion and kind, found %s", node.Line, describe(value))
	}
	document := Document{File: name, Line: node.Line, node: node}
	document.APIVersion, _ = object["apiVersion"].(string)
	document.Kind, _ = object["kind"].(string)
	var err error
	document.JSON, err = json.Marshal(object)
	return document, err
}

// weight is about the bytes that it takes to write a value out.
func weight(value any) (total int64) {
	switch value := value.(type) {
	case string:
		return int64(len(value))
	case []any:
		for _, item := range value {
			total += 1 + weight(item)
		}
	case map[string]any:
		for key, item := range value {
			total += int64(len(key)) + weight(item)
		}
	}
	return total
}

var (
	oldTrue  = regexp.MustCompile(`^(y|Y|yes|Yes|YES|on|On|ON)$`)
	oldFalse = regexp.MustCompile(`^(n|N|no|No|NO|off|Off|OFF)$`)
)

// readLikeKubectl retags what kubectl reads otherwise: to it, yes and no are booleans, and times and keys are strings.
func readLikeKubectl(node *yaml.Node) error {
	plain := node.Kind == yaml.ScalarNode && node.Style == 0
	switch {
	case node.Kind == yaml.MappingNode && len(node.Content) > 2*maxKeys:
		return fmt.Errorf("line %d: an object may have at most %d fields", node.Line, maxKeys)
	case plain && node.Tag == "!!timestamp":
		node.Tag = "!!str"
	case plain && oldTrue.MatchString(node.Value):
		node.Tag, node.Value = "!!bool", "true"
	case plain && oldFalse.MatchString(node.Value):
		node.Tag, node.Value = "!!bool", "false"
	}
	for i, child := range node.Content {
		switch isKey := node.Kind == yaml.MappingNode && i%2 == 0; {
		case isKey && child.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: a field's name must be text; is this a template that was not filled in?", child.Line)
		case isKey && child.Tag != "!!merge":
			child.Tag = "!!str"
		default:
			if err := readLikeKubectl(child); err != nil {
				return err
			}
		}
	}
	return nil
}

var linePrefix = regexp.MustCompile(`^line ([0-9]+): `)

func syntaxProblem(name string, line int, err error) Problems {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if several, ok := errors.AsType[*yaml.TypeError](err); ok {
		message = several.Errors[0]
	}
	if match := linePrefix.FindStringSubmatch(message); match != nil {
		line, _ = strconv.Atoi(match[1])
		message = message[len(match[0]):]
	}
	if strings.Contains(message, "cannot start any token") {
		message += " (indent with spaces, not tabs; quote a value that starts with %, @ or `)"
	}
	return Problems{{File: name, Line: line, Message: "cannot be read as YAML or JSON: " + message}}
}

// LineOf gives the line of a field such as spec.metrics[0].type, or else of the nearest field around it.
func (d Document) LineOf(field string) int {
	_, line := locate(d.node, field)
	return line
}

// locate follows a path as far as it exists.
func locate(node *yaml.Node, path string) (*yaml.Node, int) {
	line := node.Line
	for path != "" {
		label, child, rest := step(node, strings.TrimPrefix(path, "."))
		if child == nil {
			break
		}
		node, line, path = child, label.Line, rest
	}
	return node, line
}

// step takes the first part of a path. The label is the key in a mapping, and the item in a list.
func step(node *yaml.Node, path string) (label, child *yaml.Node, rest string) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	end := strings.IndexAny(path+".", ".[")
	name, rest := path[:end], path[end:]
	if bracketed, ok := strings.CutPrefix(path, "["); ok {
		name, rest, _ = strings.Cut(bracketed, "]")
	}
	if i, err := strconv.Atoi(name); err == nil && node.Kind == yaml.SequenceNode && i >= 0 && i < len(node.Content) {
		return node.Content[i], node.Content[i], rest
	}
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == name {
			return node.Content[i], node.Content[i+1], rest
		}
	}
	return nil, nil, ""
}
