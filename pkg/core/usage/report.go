package usage

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"startline.dev/startline/pkg/events"
)

// Groupings are what a report can be by.
var Groupings = map[string]func(Key) string{
	"repository": func(key Key) string { return key.Repository },
	"workflow": func(key Key) string {
		if strings.HasPrefix(key.Repository, "(") {
			return key.Repository
		}
		return key.Repository + " > " + key.Workflow
	},
	"pool":      func(key Key) string { return key.Pool },
	"namespace": Key.namespace,
	"day":       func(key Key) string { return key.Day },
}

func (k Key) namespace() string {
	namespace, _, _ := strings.Cut(k.Pool, "/")
	return namespace
}

// Prices are for an hour of a runner, a CPU, a GiB of memory and a GPU.
type Prices struct {
	Runner float64 `json:"runner"`
	CPU    float64 `json:"cpu"`
	Memory float64 `json:"memory"`
	GPU    float64 `json:"gpu"`
}

// Query selects and groups rows. Since and Until are dates, and both count. Namespace is empty for all.
type Query struct {
	Since     string  `json:"since"`
	Until     string  `json:"until"`
	By        string  `json:"by"`
	Namespace string  `json:"namespace,omitempty"`
	Prices    *Prices `json:"prices,omitempty"`
}

// Hours is usage in the units that people pay for. Cost is nil if there are no prices.
type Hours struct {
	Runner    float64  `json:"runnerHours"`
	CPU       float64  `json:"cpuHours"`
	MemoryGiB float64  `json:"memoryGiBHours"`
	GPU       float64  `json:"gpuHours"`
	Cost      *float64 `json:"cost,omitempty"`
}

// Line is one group's usage.
type Line struct {
	Name            string  `json:"name"`
	Jobs            int64   `json:"jobs"`
	Interrupted     int64   `json:"interrupted"`
	MeanWaitSeconds float64 `json:"meanWaitSeconds"`
	MaxWaitSeconds  float64 `json:"maxWaitSeconds"`
	Busy            Hours   `json:"busy"`
	Idle            Hours   `json:"idle"`
}

// Report answers a Query. Its lines are the largest first, or else by day.
type Report struct {
	Query
	Lines []Line `json:"rows"`
	Total Line   `json:"total"`
}

// Report adds up the rows that the query selects.
func (q Query) Report(rows []Row) Report {
	rows = slices.DeleteFunc(slices.Clone(rows), func(row Row) bool {
		return row.Day < q.Since || row.Day > q.Until || q.Namespace != "" && row.namespace() != q.Namespace
	})
	report := Report{Query: q, Lines: []Line{}}
	var total Totals
	for _, row := range Merge(rows, func(key Key) Key { return Key{Repository: Groupings[q.By](key)} }) {
		total.Add(row.Totals)
		report.Lines = append(report.Lines, q.line(row.Repository, row.Totals))
	}
	if q.By == "day" {
		slices.SortFunc(report.Lines, func(a, b Line) int { return cmp.Compare(a.Name, b.Name) })
	}
	report.Total = q.line("total", total)
	return report
}

func (q Query) line(name string, t Totals) Line {
	return Line{
		Name: name, Jobs: t.Jobs, Interrupted: t.Interrupted, MaxWaitSeconds: t.MaxWaitSeconds,
		MeanWaitSeconds: round(t.WaitSeconds / float64(max(t.Waits, 1))), Busy: q.hours(t.Busy), Idle: q.hours(t.Idle),
	}
}

func (q Query) hours(used events.Usage) Hours {
	// Millionths show a job of a second.
	perHour := func(seconds float64) float64 { return math.Round(seconds/3600*1e6) / 1e6 }
	h := Hours{Runner: perHour(used.RunnerSeconds), CPU: perHour(used.CPUSeconds), MemoryGiB: perHour(used.MemoryGiBSeconds), GPU: perHour(used.GPUSeconds)}
	if p := q.Prices; p != nil {
		h.Cost = new(perHour(used.RunnerSeconds*p.Runner + used.CPUSeconds*p.CPU + used.MemoryGiBSeconds*p.Memory + used.GPUSeconds*p.GPU))
	}
	return h
}
