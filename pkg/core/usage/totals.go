// Package usage adds up what runners were used for, day by day, within a fixed size. It does no I/O.
package usage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"startline.dev/startline/pkg/events"
)

// Names that stand in for a repository, a workflow or a pool. No real repository or pool can have one.
const (
	// Idle holds the time in which runners had no job.
	Idle = "(idle)"
	// Other holds the smallest rows of a day that has too many.
	Other = "(other)"
	// Unknown holds the jobs that a runner is known to have run, but that have no record.
	Unknown = "(unknown)"
)

// Key says whose usage a row is. Day is a date in UTC, and Pool is NAMESPACE/NAME.
type Key struct {
	Day        string `json:"day,omitempty"`
	Pool       string `json:"pool,omitempty"`
	Repository string `json:"repository,omitempty"`
	Workflow   string `json:"workflow,omitempty"`
}

// DayOf gives the date by which usage is filed.
func DayOf(at time.Time) string { return at.UTC().Format(time.DateOnly) }

// Totals are sums, so that those of any rows can be added. Fields may be added, never renamed.
type Totals struct {
	Jobs int64 `json:"jobs,omitempty"`
	// Interrupted counts the jobs whose runner failed or was taken away under them.
	Interrupted int64 `json:"interrupted,omitempty"`
	// Waits counts the jobs whose wait is known, and WaitSeconds sums those.
	Waits          int64   `json:"waits,omitempty"`
	WaitSeconds    float64 `json:"waitSeconds,omitempty"`
	MaxWaitSeconds float64 `json:"maxWaitSeconds,omitempty"`

	Busy events.Usage `json:"busy,omitzero"`
	Idle events.Usage `json:"idle,omitzero"`
}

// Add adds other totals.
func (t *Totals) Add(other Totals) {
	t.Jobs, t.Interrupted, t.Waits = t.Jobs+other.Jobs, t.Interrupted+other.Interrupted, t.Waits+other.Waits
	t.WaitSeconds, t.MaxWaitSeconds = t.WaitSeconds+other.WaitSeconds, max(t.MaxWaitSeconds, other.MaxWaitSeconds)
	t.Busy, t.Idle = sum(t.Busy, other.Busy), sum(t.Idle, other.Idle)
}

func sum(a, b events.Usage) events.Usage {
	return events.Usage{
		RunnerSeconds: a.RunnerSeconds + b.RunnerSeconds, CPUSeconds: a.CPUSeconds + b.CPUSeconds,
		MemoryGiBSeconds: a.MemoryGiBSeconds + b.MemoryGiBSeconds, GPUSeconds: a.GPUSeconds + b.GPUSeconds,
	}
}

func (t Totals) seconds() float64 { return t.Busy.RunnerSeconds + t.Idle.RunnerSeconds }

// Row is one key's totals.
type Row struct {
	Key
	Totals
}

// Merge adds up the rows whose keys regroup makes equal, and gives the largest first.
func Merge(rows []Row, regroup func(Key) Key) []Row {
	byKey := make(map[Key]Row, len(rows))
	for _, row := range rows {
		key := regroup(row.Key)
		merged := Row{key, byKey[key].Totals}
		merged.Add(row.Totals)
		byKey[key] = merged
	}
	return slices.SortedFunc(maps.Values(byKey), func(a, b Row) int {
		return cmp.Or(cmp.Compare(b.seconds(), a.seconds()),
			cmp.Compare(a.Day, b.Day), cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Repository, b.Repository), cmp.Compare(a.Workflow, b.Workflow))
	})
}

func same(key Key) Key { return key }
