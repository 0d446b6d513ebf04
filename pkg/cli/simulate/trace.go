// Package simulate replays a trace of jobs through the real counting rule, on a virtual clock.
package simulate

import (
	"cmp"
	"slices"
	"time"
)

// Limits of a trace.
const (
	maxTraceBytes = 256 << 20
	maxJobs       = 1_000_000
	maxSpan       = 366 * 24 * time.Hour
)

// followSeconds is how soon after a job's recorded end another of its run must arrive to be its follower.
const followSeconds = 3

// Job is one row of a trace.
type Job struct {
	// Arrival counts from the trace's start. Wait is how long the job waited when it was recorded.
	Arrival, Duration, Wait time.Duration
	// Run numbers the job's workflow run, from 1. It is 0 if the trace does not say.
	Run int64
	// Name is the same in every run. Label holds the job's labels, with commas between them.
	Name, Label string
}

// Trace is a list of jobs, in order of arrival.
type Trace struct {
	// Start is the time of arrival 0, which matters to schedules. It is zero if the trace does not say.
	Start time.Time
	Jobs  []Job
	// Unfinished counts the rows that were left out because their job had not started or ended.
	Unfinished int
}

func sortByArrival(jobs []Job) {
	slices.SortStableFunc(jobs, func(a, b Job) int { return cmp.Compare(a.Arrival, b.Arrival) })
}

// needs says which jobs arrive when another ends, as with needs: in a workflow. Jobs are indexes.
type needs struct {
	// roots arrive at their recorded time, and are in that order.
	roots     []int
	followers map[int][]int
}

func (t Trace) needs() needs {
	type end struct{ run, second int64 }
	n, ended := needs{followers: map[int][]int{}}, map[end]int{}
	for i, job := range t.Jobs {
		ahead, follows := 0, false
		for gap := int64(0); job.Run != 0 && gap <= followSeconds && !follows; gap++ {
			ahead, follows = ended[end{job.Run, int64(job.Arrival/time.Second) - gap}]
		}
		if follows {
			n.followers[ahead] = append(n.followers[ahead], i)
		} else {
			n.roots = append(n.roots, i)
		}
		if job.Run != 0 {
			ended[end{job.Run, int64((job.Arrival + job.Wait + job.Duration) / time.Second)}] = i
		}
	}
	return n
}
