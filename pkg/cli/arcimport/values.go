package arcimport

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	kubejson "k8s.io/apimachinery/pkg/util/json"

	"startline.dev/startline/pkg/cli/poolfile"
)

// chartValues are a Helm release's values while they are merged. They have no fixed shape until then.
type chartValues map[string]any

func parseValues(content []byte) (chartValues, error) {
	documents, err := poolfile.Documents("", strings.NewReader(string(content)))
	if problems, ok := errors.AsType[poolfile.Problems](err); ok {
		return nil, errors.New("line " + strconv.Itoa(problems[0].Line) + ": " + problems[0].Message)
	}
	values := chartValues{}
	for _, document := range documents {
		var more map[string]any
		err = errors.Join(err, kubejson.Unmarshal(document.JSON, &more))
		values.merge(more)
	}
	return values, err
}

// merge follows Helm: objects are merged, and anything else replaces what was there.
func (v chartValues) merge(over map[string]any) {
	for key, value := range over {
		below, belowIsObject := v[key].(map[string]any)
		if object, isObject := value.(map[string]any); isObject && belowIsObject {
			chartValues(below).merge(object)
		} else {
			v[key] = value
		}
	}
}

// pathStep is a key, in which a backslash protects a dot, or a list's index.
var pathStep = regexp.MustCompile(`^(?:\.?((?:\\.|[^.\[\\])+)|\[([0-9]{1,3})\])`)

// set does what helm's --set does with one path, such as template.spec.containers[0].image.
func (v chartValues) set(path string, value any) error {
	if path == "" || path[0] == '[' || len(path) > 1000 {
		return errBadPath
	}
	_, err := withValueAt(map[string]any(v), path, value)
	return err
}

var errBadPath = errors.New("is not a path such as template.spec.containers[0].image")

func withValueAt(node any, path string, value any) (any, error) {
	if path == "" {
		return value, nil
	}
	step := pathStep.FindStringSubmatch(path)
	if step == nil {
		return nil, errBadPath
	}
	var err error
	if index, notIndex := strconv.Atoi(step[2]); notIndex == nil {
		list, _ := node.([]any)
		list = append(list, make([]any, max(0, index+1-len(list)))...)
		list[index], err = withValueAt(list[index], path[len(step[0]):], value)
		return list, err
	}
	object, isObject := node.(map[string]any)
	if !isObject {
		object = map[string]any{}
	}
	key := strings.ReplaceAll(step[1], `\`, "")
	object[key], err = withValueAt(object[key], path[len(step[0]):], value)
	return object, err
}

// typedValue reads a text as helm's --set does.
func typedValue(text string) any {
	if number, err := strconv.ParseInt(text, 10, 64); err == nil && (text == "0" || text[0] != '0') {
		return number
	}
	switch lower := strings.ToLower(text); {
	case lower == "true" || lower == "false":
		return lower == "true"
	case lower == "null":
		return nil
	case strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}"):
		var list []any
		for item := range strings.SplitSeq(text[1:len(text)-1], ",") {
			list = append(list, typedValue(item))
		}
		return list
	}
	return strings.ReplaceAll(text, `\,`, ",")
}
