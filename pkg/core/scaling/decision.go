// Package scaling is the counting rule: from a pool, its jobs, its runners and the time, to the runners
// to create and to retire. It does no I/O, and never changes its input.
package scaling

import (
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/forecast"
	"startline.dev/startline/pkg/core/record"
)

// Input is one view of a pool. Its jobs and runners come in no order, and may lag behind each other.
type Input struct {
	Pool *v1alpha1.RunnerPool
	// Jobs are those that the pool counts as demand or that name one of its runners, in any phase.
	Jobs []*v1alpha1.WorkflowJob
	// Runners are all records with the pool's prefix, tombstones included.
	Runners []*record.Runner
	// Quota is nil if the pool is under none.
	Quota *Allowance
	// Busy counts further busy runners, for a caller that has no records of them.
	Busy int
	// History is what the pool's forecast has learned, or nil. Heard are the jobs of every pool, and those
	// that run elsewhere and lead to this one's. Only a pool with a forecast needs them.
	History *forecast.History
	Heard   []*forecast.Job
	Now     time.Time
}

// Decision is what a count found.
type Decision struct {
	// Create names the runners to create, lowest number first.
	Create []string
	// Retire lists the runners that are surplus, replaced or past a deadline.
	Retire []Retirement
	// Probe is the one Blocked runner that provision should try again, or nil.
	Probe *record.Runner
	// Overflow lists the queued jobs, oldest first, that the pool has no runner for and will not get one for.
	Overflow []*v1alpha1.WorkflowJob
	// Held lists the queued jobs that GitHub does not hand out. Together they count as one.
	Held []*v1alpha1.WorkflowJob
	// Untaken lists the queued jobs, oldest first, that this pool's idle runners have had time to take.
	Untaken []*v1alpha1.WorkflowJob
	// Gone lists the open records of a scale set's jobs that have ended with no entry to say so.
	Gone []*v1alpha1.WorkflowJob
	// Inspect is a runner whose trouble, if it has any, shows only in its pod's Events or its log, or nil.
	Inspect *record.Runner
	// BackingOff is true while the pool creates at most one runner at a time, because runners have failed to start.
	BackingOff bool
	// Room is how many more jobs the pool could take: none if it is full, failing, paused or deleted.
	Room int
	// Spare is how many more jobs the pool's runners could serve with none created. It is negative if the pool lacks runners.
	Spare int
	// Need is set only for a pool that is under a quota.
	Need Need
	// Expected is what the pool's forecast adds to queue depth.
	Expected forecast.Outlook
	// Status is the pool's whole status after this count.
	Status v1alpha1.RunnerPoolStatus
	// Binding is true if Status holds a change that scorers must agree on, such as a step, so that it
	// must be stored, conditionally, before anything else is done. Mere counts can be stored later.
	Binding bool
	// NextAt is when the decision may change with no further event, or zero if it will not.
	NextAt time.Time
}

// Retirement is one runner to hand to reap.
type Retirement struct {
	Runner  *record.Runner
	Reason  record.Reason
	Message string
}
