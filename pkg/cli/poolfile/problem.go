package poolfile

import (
	"strconv"
	"strings"

	"startline.dev/startline/pkg/core/text"
)

// Problem is one fault in a file. Line is 0 and Field is empty where they do not apply.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// String gives FILE:LINE: FIELD: MESSAGE, safe for a terminal.
func (p Problem) String() string {
	where := p.File
	if p.Line > 0 {
		where += ":" + strconv.Itoa(p.Line)
	}
	if p.Field != "" {
		where += ": " + text.Truncate(p.Field, 200)
	}
	return text.Line(where + ": " + text.Truncate(p.Message, 500))
}

// Problems is the error for a file that could be read, but whose content is wrong.
type Problems []Problem

func (problems Problems) Error() string {
	lines := make([]string, len(problems))
	for i, problem := range problems {
		lines[i] = problem.String()
	}
	return strings.Join(lines, "\n")
}
