package usage

import (
	"hash/fnv"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/core/record"
)

const (
	// maxBatch and maxCounted keep a Journal within one ConfigMap. Runners beyond them wait for a later batch.
	maxBatch   = 1000
	maxCounted = 40_000
)

// Journal makes each runner count exactly once. One conditional write notes a batch of runners as counted,
// and stores their rows. Those are then added to their Days, each of which takes a batch only once, so that
// anyone can finish what a crash interrupted. Fields may be added, never renamed.
type Journal struct {
	// Counted identifies, in order, the counted runners whose records still exist.
	Counted []uint64 `json:"counted,omitempty"`
	// Announced does the same for the jobs that were cancelled in a queue, and have had their event.
	Announced []uint64 `json:"announced,omitempty"`
	// Batch numbers the latest batch, and Pending holds its rows until every Day has them.
	Batch   int64 `json:"batch,omitempty"`
	Pending []Row `json:"pending,omitempty"`
	// PrunedOn is the last day on which old Days were deleted.
	PrunedOn string `json:"prunedOn,omitempty"`
}

func idOf(object metav1.Object) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(object.GetUID())) // A hash takes any write.
	return hash.Sum64()
}

func holds(ids []uint64, object metav1.Object) bool {
	_, found := slices.BinarySearch(ids, idOf(object))
	return found
}

// Has tells whether a runner has been counted.
func (j *Journal) Has(runner *record.Runner) bool { return holds(j.Counted, runner) }

// Due gives the runners for the next batch, oldest first.
func (j *Journal) Due(runners []Runner, now time.Time) (due []Runner) {
	room := maxCounted
	for _, r := range runners {
		if j.Has(r.Runner) {
			room--
		} else if r.Settled(now) {
			due = append(due, r)
		}
	}
	slices.SortFunc(due, func(a, b Runner) int { return a.FinishedAt.Compare(b.FinishedAt) })
	return due[:min(len(due), maxBatch, max(room, 0))]
}

// Count starts a batch, once the last is no longer pending. existing must have been listed after the journal
// was read: a runner that is not among them is then gone for good, and is forgotten.
func (j *Journal) Count(batch []Runner, existing []*record.Runner, now time.Time) {
	var counted []uint64
	for _, runner := range existing {
		if j.Has(runner) {
			counted = append(counted, idOf(runner))
		}
	}
	var rows []Row
	for _, r := range batch {
		counted, rows = append(counted, idOf(r.Runner)), append(rows, r.Rows(now)...)
	}
	slices.Sort(counted)
	// Going by the clock keeps the numbers rising even if the journal is deleted.
	j.Counted, j.Pending, j.Batch = counted, Merge(rows, same), max(j.Batch+1, now.UnixMilli())
}

// PendingDays lists the days that the pending rows belong to.
func (j *Journal) PendingDays() (days []string) {
	for _, row := range j.Pending {
		days = append(days, row.Day)
	}
	slices.Sort(days)
	return slices.Compact(days)
}
