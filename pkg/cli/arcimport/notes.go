package arcimport

import (
	"fmt"
	"slices"

	"startline.dev/startline/pkg/core/text"
)

// Kind says what a note means for the user.
type Kind string

// The kinds of note.
const (
	// Missing means that no working pool results.
	Missing Kind = "missing"
	// ToDo is a step to take before the pool can work.
	ToDo Kind = "to do"
	// Dropped is a setting that has no counterpart.
	Dropped Kind = "not converted"
	// Changed is a setting that was converted, and behaves differently.
	Changed Kind = "changed"
)

var kindsByWeight = []Kind{Missing, ToDo, Dropped, Changed}

// Note tells what became of a field. It repeats no value that may be a secret.
type Note struct {
	Kind Kind
	// Path is the field, after its object's kind if that is not the pool's main source. It may be empty.
	Path    string
	Message string
	// Command is a shell command that does what Message asks for, or is empty.
	Command string
}

func (n Note) String() string {
	if n.Path == "" {
		return text.Line(fmt.Sprintf("%s: %s", n.Kind, n.Message))
	}
	return text.Line(fmt.Sprintf("%s: %s: %s", n.Kind, text.Truncate(n.Path, 200), n.Message))
}

type notes []Note

func (n *notes) add(kind Kind, path, format string, args ...any) {
	*n = append(*n, Note{Kind: kind, Path: path, Message: fmt.Sprintf(format, args...)})
}

func (n notes) blocked() bool {
	return slices.ContainsFunc(n, func(note Note) bool { return note.Kind == Missing })
}

func (n notes) sorted() []Note {
	return slices.SortedStableFunc(slices.Values(n), func(a, b Note) int {
		return slices.Index(kindsByWeight, a.Kind) - slices.Index(kindsByWeight, b.Kind)
	})
}
