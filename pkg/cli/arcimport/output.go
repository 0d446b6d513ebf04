package arcimport

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/poolfile"
	"startline.dev/startline/pkg/core/text"
)

// validated gives the pool as it will be read back, and its YAML, or nothing if it would be refused.
func (c *conversion) validated() (*v1alpha1.RunnerPool, []byte) {
	content, err := marshal(c.pool)
	if err == nil {
		var pools []*v1alpha1.RunnerPool
		if pools, err = poolfile.Read("", bytes.NewReader(content)); err == nil {
			return pools[0], content
		}
	}
	problems, ok := errors.AsType[poolfile.Problems](err)
	if !ok {
		problems = poolfile.Problems{{Message: err.Error()}}
	}
	for _, problem := range problems {
		c.notes.add(Missing, "RunnerPool "+problem.Field, "%s; correct the input", problem.Message)
	}
	return nil, nil
}

func marshal(pool *v1alpha1.RunnerPool) ([]byte, error) {
	content, err := json.Marshal(pool)
	if err != nil {
		return nil, err
	}
	// Go writes this into every container. Inside a JSON string the quotes would be escaped.
	return yaml.JSONToYAML(bytes.ReplaceAll(content, []byte(`,"resources":{}`), nil))
}

const comment = "# "

// Manifests gives the pools as a YAML stream, with the notes as comments.
func (r Result) Manifests() string {
	var out strings.Builder
	for _, pool := range r.Pools {
		if pool.Pool != nil {
			out.WriteString("---\n")
		}
		writeNotes(&out, comment, pool.heading(), pool.Notes)
		out.Write(pool.YAML)
	}
	r.writeGeneralNotes(&out, comment)
	return out.String()
}

// Report gives the notes, for a terminal.
func (r Result) Report() string {
	var out strings.Builder
	for _, pool := range r.Pools {
		writeNotes(&out, "", pool.heading(), pool.Notes)
	}
	r.writeGeneralNotes(&out, "")
	return out.String()
}

func (r Result) writeGeneralNotes(out *strings.Builder, prefix string) {
	if len(r.Notes) > 0 {
		writeNotes(out, prefix, "The input as a whole", r.Notes)
	}
}

func (p Pool) heading() string {
	if p.Pool == nil {
		return "No pool from " + p.Source
	}
	return fmt.Sprintf("Pool %s from %s", p.Pool.Name, p.Source)
}

// writeNotes starts every line with the prefix, so that no text of the input can leave its comment.
// A command stays on one line, so that it can be copied.
func writeNotes(out *strings.Builder, prefix, heading string, notes []Note) {
	const hanging = "    "
	write := func(indent, words string) {
		for _, line := range text.Wrap(words, text.Columns-len(comment+hanging)) {
			fmt.Fprintf(out, "%s%s%s\n", prefix, indent, line)
			indent = hanging
		}
	}
	write("", heading)
	for _, note := range notes {
		write("  ", note.String())
		if note.Command != "" {
			fmt.Fprintf(out, "%s      %s\n", prefix, text.Line(note.Command))
		}
	}
}
