package overview

import (
	"strings"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// crashWindow is how long a crash stays of interest in a pool that is ready.
const crashWindow = 15 * time.Minute

// Crash is the end of the output of a runner that failed before it had a job.
type Crash struct {
	Runner  string    `json:"runner"`
	At      time.Time `json:"at"`
	Reason  string    `json:"reason"`
	Output  []string  `json:"output"`
	PodKept bool      `json:"podKept,omitempty"`
}

// LastCrash is the newest in a pool, or nil if there is none of interest.
func (r *Records) LastCrash(pool *v1alpha1.RunnerPool) *Crash {
	var last *record.Runner
	prefix := record.Prefix(pool)
	for _, runner := range r.Runners {
		if runner.Output != "" && runner.Prefix() == prefix && (last == nil || runner.RetiredAt.After(last.RetiredAt)) {
			last = runner
		}
	}
	// A pool that is not ready may be so for another cause by now.
	problem := pool.Status.Problem
	if last == nil || r.Now.Sub(last.RetiredAt) > crashWindow && (problem == nil || problem.Reason != string(last.Reason)) {
		return nil
	}
	return &Crash{Runner: last.Name, At: last.RetiredAt, Reason: string(last.Reason), Output: strings.Split(last.Output, "\n"), PodKept: last.PodKept}
}
