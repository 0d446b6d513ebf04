package simulate

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxTitleLines is how many lines may stand above a header.
const maxTitleLines = 20

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	// A row may start with # too, as in "#N/A,90", and must not vanish.
	comment = regexp.MustCompile(`^#+([ \t].*|[^,;\t|]*)$`)
)

// ReadTrace reads a CSV file as people save it. With no header, its columns are arrival and duration.
func ReadTrace(name string, r io.Reader) (Trace, error) {
	trace, err := readTrace(r)
	if err != nil {
		return Trace{}, fmt.Errorf("%s: %w", name, err)
	}
	return trace, nil
}

func readTrace(r io.Reader) (Trace, error) {
	var file strings.Builder
	if _, err := io.Copy(&file, io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxTraceBytes+1)); err != nil {
		return Trace{}, err
	}
	if file.Len() > maxTraceBytes {
		return Trace{}, fmt.Errorf("a trace has at most %d MiB", maxTraceBytes>>20)
	}
	if strings.ContainsRune(file.String(), 0) {
		return Trace{}, errors.New("not text; save it as CSV in UTF-8")
	}
	t, body, skipped, err := findTable(withoutComments(lineEnds.Replace(file.String())))
	if err != nil {
		return Trace{}, err
	}
	rows := newRows(body, t.separator)
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return t.trace()
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return Trace{}, fmt.Errorf("line %d: %w", skipped+bad.StartLine, bad.Err)
		}
		if err := t.add(trimmed(row)); err != nil {
			line, _ := rows.FieldPos(0)
			return Trace{}, fmt.Errorf("line %d: %w", skipped+line, err)
		}
	}
}

// withoutComments leaves a comment's line empty, so that lines keep their numbers.
func withoutComments(file string) string {
	var kept strings.Builder
	kept.Grow(len(file))
	for line := range strings.Lines(file) {
		if line[0] == '#' && comment.MatchString(strings.TrimSuffix(line, "\n")) {
			line = "\n"
		}
		kept.WriteString(line)
	}
	return kept.String()
}

func newRows(lines string, separator rune) *csv.Reader {
	rows := csv.NewReader(strings.NewReader(lines))
	rows.Comma, rows.FieldsPerRecord, rows.ReuseRecord, rows.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return rows
}

func trimmed(row []string) []string {
	for i := range row {
		row[i] = strings.TrimSpace(row[i])
	}
	for len(row) > 0 && row[len(row)-1] == "" {
		row = row[:len(row)-1]
	}
	return row
}

// findTable looks for the header or the first row, which also tells the separator. body is what follows
// the skipped lines.
func findTable(file string) (t *table, body string, skipped int, err error) {
	var first string
	firstLine, titles := 0, 0
	body = file
	for line := range strings.Lines(file) {
		for _, separator := range "\t;,|" {
			// A line that this separator cannot split is not the one.
			row, _ := newRows(line, separator).Read()
			row = trimmed(row)
			if t := tableWithHeader(row, separator); t != nil {
				return t, body[len(line):], skipped + 1, nil
			}
			if first == "" && len(row) == 2 && strings.ContainsAny(row[0][:min(len(row[0]), 2)], "0123456789") {
				return tableWithHeader([]string{"arrival", "duration"}, separator), body, skipped, nil
			}
		}
		body, skipped = body[len(line):], skipped+1
		if strings.Trim(line, " \t\n,;|") == "" || strings.HasPrefix(line, "sep=") {
			continue
		}
		if first == "" {
			first, firstLine = strings.TrimSpace(line), skipped
		}
		if titles++; titles > maxTitleLines {
			break
		}
	}
	if first == "" {
		return nil, "", 0, errNoJobs
	}
	return nil, "", 0, fmt.Errorf("line %d: expected two values, or a header with arrival and duration or with created_at, started_at and completed_at, but found %s", firstLine, quote(first))
}
