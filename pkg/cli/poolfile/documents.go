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
	roots, err := Parse(name, data)
	if err != nil {
		return nil, err
	}
	var documents []Document
	for _, root := range roots {
		found, err := split(name, root)
		if err != nil {
			return nil, syntaxProblem(name, root.Line, err)
		}
		documents = append(documents, found...)
	}
	return documents, nil
}

// Parse gives the top node of each document in YAML or JSON, if the whole is within the limits and so
// safe to decode. A fault comes as Problems.
func Parse(name string, data []byte) ([]*yaml.Node, error) {
	err := checkText(data)
	if err != nil {
		return nil, Problems{{File: name, Message: err.Error()}}
	}
	roots, isJSON := jsonRoots(data)
	if !isJSON {
		if roots, err = yamlRoots(data); err != nil {
			return nil, syntaxProblem(name, 0, err)
		}
	}
	if len(roots) > maxDocuments {
		return nil, Problems{{File: name, Message: fmt.Sprintf("has more than %d documents; split it", maxDocuments)}}
	}
	var expanded expansion
	for _, root := range roots {
		if err := expanded.add(root, 0); err != nil {
			return nil, syntaxProblem(name, root.Line, err)
		}
	}
	return roots, nil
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

func split(name string, node *yaml.Node) ([]Document, error) {
	if err := readLikeKubectl(node); err != nil {
		return nil, err
	}
	var value any
	if err := node.Decode(&value); err != nil || value == nil {
		return nil, err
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
