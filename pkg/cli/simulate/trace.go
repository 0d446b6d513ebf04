// Package simulate replays a trace of jobs through the real counting rule, on a virtual clock.
package simulate

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"startline.dev/startline/pkg/core/text"
)

// Limits of a trace.
const (
	maxTraceBytes = 32 << 20
	maxJobs       = 100_000
	maxSpan       = 366 * 24 * time.Hour
)

// Job is one row of a trace.
type Job struct {
	// Arrival counts from the trace's start.
	Arrival, Duration time.Duration
}

// Trace is a list of jobs, in order of arrival.
type Trace struct {
	// Start is the time of arrival 0, which matters to schedules. It is zero if the trace does not say.
	Start time.Time
	Jobs  []Job
}

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	// A row may start with # too, as in "#N/A,90", and must not vanish.
	comment = regexp.MustCompile(`(?m)^#+([ \t].*|[^,\n]*)$`)
)

// ReadTrace reads a CSV file with the columns arrival and duration. With no header they are the only two.
func ReadTrace(name string, r io.Reader) (Trace, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxTraceBytes+1))
	if err != nil {
		return Trace{}, fmt.Errorf("%s: %w", name, err)
	}
	if len(data) > maxTraceBytes {
		return Trace{}, fmt.Errorf("%s: a trace has at most %d MiB", name, maxTraceBytes>>20)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return Trace{}, fmt.Errorf("%s: not UTF-8 text; save it as CSV in UTF-8", name)
	}
	lines := lineEnds.Replace(strings.TrimPrefix(string(data), "\ufeff"))
	rows := csv.NewReader(strings.NewReader(comment.ReplaceAllString(lines, "")))
	rows.FieldsPerRecord, rows.TrimLeadingSpace = -1, true
	var t table
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return t.trace(name)
		}
		if err != nil {
			return Trace{}, fmt.Errorf("%s: %w", name, err)
		}
		if err := t.add(row); err != nil {
			line, _ := rows.FieldPos(0)
			return Trace{}, fmt.Errorf("%s: line %d: %w", name, line, err)
		}
	}
}

// table gathers a trace's rows.
type table struct {
	// width is 0 until the first row has told which columns are which.
	width, arrival, duration int
	// origin is the first row's timestamp, in a trace that has timestamps.
	origin time.Time
	jobs   []Job
}

func (t *table) add(row []string) error {
	for i := range row {
		row[i] = strings.TrimSpace(row[i])
	}
	for len(row) > 0 && row[len(row)-1] == "" {
		row = row[:len(row)-1]
	}
	if len(row) == 0 {
		return nil
	}
	if t.width == 0 {
		if isHeader, err := t.findColumns(row); isHeader || err != nil {
			return err
		}
	}
	switch {
	case len(row) > t.width:
		return fmt.Errorf("%d values for %d columns; write numbers with a decimal point and no separators", len(row), t.width)
	case len(row) <= max(t.arrival, t.duration):
		return errors.New("a job needs an arrival and a duration")
	case len(t.jobs) == maxJobs:
		return fmt.Errorf("a trace has at most %d jobs", maxJobs)
	}
	arrival, err := t.readArrival(row[t.arrival])
	if err != nil {
		return err
	}
	duration, ok := readLength(row[t.duration])
	if !ok {
		return fmt.Errorf("duration %s is not a length from 0 to a year, such as 90, 1m30s or 0:01:30", quote(row[t.duration]))
	}
	t.jobs = append(t.jobs, Job{arrival, duration})
	return nil
}

func (t *table) findColumns(row []string) (isHeader bool, err error) {
	column := func(name string) int {
		return slices.IndexFunc(row, func(cell string) bool { return strings.EqualFold(cell, name) })
	}
	t.width, t.arrival, t.duration = len(row), column("arrival"), column("duration")
	switch {
	case t.arrival >= 0 && t.duration >= 0:
		return true, nil
	case len(row) == 2 && strings.ContainsAny(row[0], "0123456789"):
		t.arrival, t.duration = 0, 1
		return false, nil
	}
	return false, fmt.Errorf("expected the header arrival,duration or two values, with a comma between them, but found %s", quote(strings.Join(row, ",")))
}

func (t *table) readArrival(cell string) (time.Duration, error) {
	offset, isOffset := readLength(cell)
	at, isTimestamp := readTimestamp(cell)
	if isTimestamp && len(t.jobs) == 0 {
		t.origin = at
	}
	switch {
	case !isOffset && !isTimestamp:
		return 0, fmt.Errorf("arrival %s is neither a time since the start, up to a year (90, 1m30s, 0:01:30), nor a timestamp (2026-03-30T09:00:00Z)", quote(cell))
	case isTimestamp == t.origin.IsZero():
		return 0, fmt.Errorf("arrival %s mixes timestamps with times since the start", quote(cell))
	case isOffset:
		return offset, nil
	case at.Sub(t.origin).Abs() > maxSpan:
		return 0, fmt.Errorf("arrival %s is over a year from the first row's", quote(cell))
	}
	return at.Sub(t.origin), nil
}

func (t *table) trace(name string) (Trace, error) {
	if len(t.jobs) == 0 {
		return Trace{}, fmt.Errorf("%s: no jobs; each line needs an arrival and a duration, such as 0,90", name)
	}
	sortByArrival(t.jobs)
	if t.origin.IsZero() {
		return Trace{Jobs: t.jobs}, nil
	}
	first := t.jobs[0].Arrival
	for i := range t.jobs {
		t.jobs[i].Arrival -= first
	}
	return Trace{Start: t.origin.Add(first), Jobs: t.jobs}, nil
}

func sortByArrival(jobs []Job) {
	slices.SortStableFunc(jobs, func(a, b Job) int { return cmp.Compare(a.Arrival, b.Arrival) })
}

var clockReading = regexp.MustCompile(`^([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)$`)

func readLength(cell string) (time.Duration, bool) {
	if seconds, err := strconv.ParseFloat(cell, 64); err == nil {
		cell = fmt.Sprintf("%.6fs", seconds)
	}
	cell = strings.ReplaceAll(strings.ToLower(cell), " ", "")
	d, err := time.ParseDuration(clockReading.ReplaceAllString(cell, "${1}h${2}m${3}s"))
	return d, err == nil && d >= 0 && d <= maxSpan
}

// readTimestamp takes a time with no zone as UTC.
func readTimestamp(cell string) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if at, err := time.Parse(layout, strings.Replace(cell, " ", "T", 1)); err == nil {
			return at, !at.IsZero()
		}
	}
	return time.Time{}, false
}

func quote(cell string) string { return fmt.Sprintf("%q", text.Truncate(cell, 60)) }
