package poolfile

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// A parsed value takes a hundred times the memory of its text, so a file's size alone bounds nothing.
const (
	// MaxSize is the most bytes that a file may have, before and after its aliases are expanded.
	MaxSize = 8 << 20
	// maxMarks bounds the punctuation in a file. Each mark can start two values.
	maxMarks = 200_000
	// maxValues bounds a file once its aliases are expanded.
	maxValues    = 2 * maxMarks
	maxDocuments = 10_000
	maxDepth     = 200
	// maxKeys bounds one mapping, since the decoder's search for repeated keys is quadratic.
	maxKeys = 2000
)

// checkText refuses a file that would take too much memory to parse.
func checkText(data []byte) error {
	if len(data) > MaxSize {
		return fmt.Errorf("is larger than %d MiB; split it", MaxSize>>20)
	}
	marks := 0
	for i, c := range data {
		switch c {
		case ',', ':', '[', '{', '?':
			marks++
		case '-':
			// Within a word it starts nothing. Some line breaks are outside ASCII.
			if i+1 == len(data) || data[i+1] <= ' ' || data[i+1] >= 0x80 {
				marks++
			}
		case '#':
			if i == 0 || data[i-1] != '#' {
				marks++
			}
		}
	}
	if marks > maxMarks {
		return fmt.Errorf("has more than %d fields, list items and comments; split it", maxMarks)
	}
	return nil
}

// expansion adds up a file as it would be with its aliases expanded, without expanding them.
type expansion struct{ values, bytes int }

// add stops at the first limit, which also bounds its own time and ends a cycle of aliases.
func (e *expansion) add(node *yaml.Node, depth int) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	e.values, e.bytes = e.values+1, e.bytes+len(node.Value)
	for _, c := range node.Value {
		// JSON writes these with six bytes.
		if c == '<' || c == '>' || c == '&' || c < ' ' && c != '\n' {
			e.bytes += 5
		}
	}
	switch {
	case e.bytes > MaxSize:
		return fmt.Errorf("its aliases expand to more than %d MiB", MaxSize>>20)
	case e.values > maxValues:
		return fmt.Errorf("excessive aliasing: it expands to more than %d values", maxValues)
	case depth > maxDepth:
		return fmt.Errorf("line %d: it is nested more than %d deep, or an anchor contains itself", node.Line, maxDepth)
	}
	for _, child := range node.Content {
		if err := e.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}
