package simulate

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

var errNoJobs = errors.New("no jobs; each line needs an arrival and a duration, such as 0,90")

// column is a position in a row, or -1.
type column int

func (c column) of(row []string) string {
	if c < 0 || int(c) >= len(row) {
		return ""
	}
	return row[c]
}

// table gathers a trace's rows.
type table struct {
	cells
	header                                      []string
	arrival, duration, wait, started, completed column
	run, attempt, repository, workflow, job     column
	label                                       column

	// origin is the first row's timestamp, in a trace that has timestamps.
	origin     time.Time
	jobs       []Job
	unfinished int
	runs       map[string]int64
	names      map[string]string
}

// tableWithHeader gives nil if the row is no header. It knows GitHub's names for the columns too.
func tableWithHeader(row []string, separator rune) *table {
	plain := make([]string, len(row))
	for i, name := range row {
		name = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(name), "(s)"), "(seconds)")
		plain[i] = strings.Join(strings.FieldsFunc(name, func(r rune) bool { return unicode.IsSpace(r) || r == '_' || r == '-' }), "")
	}
	find := func(names ...string) column {
		for _, name := range names {
			if i := slices.Index(plain, name); i >= 0 {
				return column(i)
			}
		}
		return -1
	}
	t := &table{
		cells: cells{separator}, header: slices.Clone(row), runs: map[string]int64{}, names: map[string]string{},
		arrival: find("arrival", "queuedat", "createdat", "startedat"), duration: find("duration", "durationseconds"), wait: find("wait"),
		started: find("startedat"), completed: find("completedat"),
		run: find("run", "runid"), attempt: find("runattempt"), repository: find("repository"), workflow: find("workflow", "workflowname"),
		job: find("job", "jobname", "name"), label: find("label", "labels", "runson"),
	}
	if t.arrival < 0 || t.duration < 0 && (t.started < 0 || t.completed < 0) {
		return nil
	}
	return t
}

func (t *table) add(row []string) error {
	switch {
	case len(row) == 0 || slices.Equal(row, t.header):
		return nil
	case len(row) > len(t.header):
		return fmt.Errorf("%d values for %d columns; write numbers with a decimal point and no separators", len(row), len(t.header))
	case t.duration < 0 && t.arrival.of(row) != "" && (absent(t.started.of(row)) || absent(t.completed.of(row))):
		t.unfinished++
		return nil
	case t.arrival.of(row) == "" || t.duration >= 0 && t.duration.of(row) == "":
		return errors.New("a job needs an arrival and a duration")
	case len(t.jobs) == maxJobs:
		return fmt.Errorf("a trace has at most %d jobs", maxJobs)
	}
	job, err := t.readTimes(row)
	if err != nil {
		return err
	}
	if run := t.run.of(row); run != "" {
		if run += "/" + t.attempt.of(row); t.runs[run] == 0 {
			t.runs[run] = int64(len(t.runs) + 1)
		}
		job.Run = t.runs[run]
	}
	if name := t.job.of(row); name != "" {
		job.Name = t.shared(strings.TrimLeft(t.repository.of(row)+"/"+t.workflow.of(row)+"/", "/") + name)
	}
	job.Label = t.shared(t.label.of(row))
	t.jobs = append(t.jobs, job)
	return nil
}

func absent(cell string) bool { return cell == "" || cell == "null" }

// shared keeps one copy of each name.
func (t *table) shared(name string) string {
	if _, known := t.names[name]; !known {
		t.names[name] = strings.Clone(name)
	}
	return t.names[name]
}

func (t *table) readTimes(row []string) (job Job, err error) {
	if job.Arrival, err = t.readMoment(t.arrival, row); err != nil {
		return job, err
	}
	if t.duration >= 0 {
		if job.Duration, err = t.readLengthIn(t.duration, row); err == nil && t.wait.of(row) != "" {
			job.Wait, err = t.readLengthIn(t.wait, row)
		}
		return job, err
	}
	started, err := t.readMoment(t.started, row)
	if err != nil {
		return job, err
	}
	completed, err := t.readMoment(t.completed, row)
	// GitHub ends a skipped job before it starts.
	job.Wait, job.Duration = max(started-job.Arrival, 0), max(completed-started, 0)
	return job, err
}

func (t *table) readLengthIn(c column, row []string) (time.Duration, error) {
	length, err := t.length(c.of(row))
	if err != nil {
		return 0, fmt.Errorf("%s %s %w", t.header[c], quote(c.of(row)), err)
	}
	return length, nil
}

// readMoment gives the time since the start, or since the first row's timestamp.
func (t *table) readMoment(c column, row []string) (time.Duration, error) {
	cell := c.of(row)
	at, isTimestamp := t.timestamp(cell)
	if isTimestamp && len(t.jobs) == 0 && c == t.arrival {
		t.origin = at
	}
	var offset time.Duration
	var err error
	if !isTimestamp {
		offset, err = t.length(cell)
	}
	switch {
	case errors.Is(err, errNoLength):
		err = errors.New("is neither a time since the start, up to a year (90, 1m30s, 0:01:30), nor a timestamp (2026-03-30T09:00:00Z, 1774861200)")
	case err != nil:
	case isTimestamp == t.origin.IsZero():
		err = errors.New("mixes timestamps with times since the start")
	case !isTimestamp:
		return offset, nil
	case at.Sub(t.origin).Abs() > maxSpan:
		err = errors.New("is over a year from the first row's")
	default:
		return at.Sub(t.origin), nil
	}
	return 0, fmt.Errorf("%s %s %w", t.header[c], quote(cell), err)
}

func (t *table) trace() (Trace, error) {
	if len(t.jobs) == 0 && t.unfinished > 0 {
		return Trace{}, errors.New("no job has both started_at and completed_at")
	}
	if len(t.jobs) == 0 {
		return Trace{}, errNoJobs
	}
	sortByArrival(t.jobs)
	trace := Trace{Jobs: t.jobs, Unfinished: t.unfinished}
	if !t.origin.IsZero() {
		first := t.jobs[0].Arrival
		for i := range t.jobs {
			t.jobs[i].Arrival -= first
		}
		trace.Start = t.origin.Add(first)
	}
	return trace, nil
}
