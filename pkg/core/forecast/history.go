// Package forecast says how many runners a pool will want within one start-up. Learn folds records into
// a bounded History, and Expect reads it. Neither does I/O.
package forecast

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"startline.dev/startline/pkg/core/record"
)

// Bounds of a History. Together they keep its encoding under MaxBytes.
const (
	maxStartups      = 20
	maxLeaders       = 400
	maxOutcomes      = 20
	maxFollowerNames = 16
	maxNameBytes     = 48
	// MaxBytes is the most that Encode gives.
	MaxBytes = 512 << 10
)

// maxStartup keeps a time without nodes from passing for a start-up.
const maxStartup = 10 * time.Minute

// History is what one pool has learned. Its zero value knows nothing. Fields may be added, never renamed.
type History struct {
	// Since is when the first job was seen, and Through the time up to which records have been learned.
	Since   time.Time `json:"since,omitzero"`
	Through time.Time `json:"through,omitzero"`
	// Startups are the latest times from a runner's request to its running container, in milliseconds.
	Startups []int32 `json:"startups,omitempty"`
	// Arrivals is what standby runners would have been worth.
	Arrivals arrivals `json:"arrivals,omitzero"`
	// Leaders are the kinds of job, in any pool or none, whose end queues jobs in this pool.
	Leaders map[Kind]*leader `json:"leaders,omitempty"`
	// SavedSeconds sums how much less than one start-up the pool's jobs waited, and IdleSeconds how long
	// its runners had no job.
	SavedSeconds float64 `json:"savedSeconds,omitempty"`
	IdleSeconds  float64 `json:"idleSeconds,omitempty"`
}

// Encode gives the history as JSON.
func (h *History) Encode() ([]byte, error) { return json.Marshal(h) }

// Decode undoes Encode. A caller that gets an error can start again from an empty History.
func Decode(data []byte) (*History, error) {
	h := &History{}
	if err := json.Unmarshal(data, h); err != nil {
		return nil, fmt.Errorf("reading a forecast's history: %w", err)
	}
	for kind, l := range h.Leaders {
		if l == nil || len(l.Outcomes) == 0 || len(l.Followers) == 0 {
			delete(h.Leaders, kind)
		} else {
			l.Outcomes = lastOf(l.Outcomes, maxOutcomes)
		}
	}
	h.Startups = lastOf(h.Startups, maxStartups)
	return h, nil
}

// Startup is how long the pool's runners take to start, or 0 before the first has. It is the upper
// quartile, because a runner that comes early costs less than one that comes late.
func (h *History) Startup() time.Duration {
	if h == nil || len(h.Startups) == 0 {
		return 0
	}
	var buffer [maxStartups]int32
	sorted := append(buffer[:0], h.Startups...)
	slices.Sort(sorted)
	return time.Duration(record.Percentile(sorted, 75)) * time.Millisecond
}

// Leads tells whether the end of such a job has queued jobs in this pool. Only then does a job that runs
// elsewhere need a record.
func (h *History) Leads(kind Kind) bool { return h != nil && h.Leaders[kind] != nil }

func lastOf[T any](list []T, n int) []T { return list[max(len(list)-n, 0):] }
