// Package demand works out how many jobs wait for a scale set. It has two sources, the set's statistics and
// its job entries, and trusts neither alone: GitHub has lost entries, and has sent statistics that were zero,
// stale or too high. It does no I/O.
package demand

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
)

// Grace is how far the statistics may lag behind the entries and the pods without costing a runner.
const Grace = 30 * time.Second

// Statistics keeps the counts that the rule uses, and makes them consistent.
func Statistics(s events.Statistics) v1alpha1.ScaleSetStatistics {
	return v1alpha1.ScaleSetStatistics{
		AssignedJobs: max(s.AssignedJobs, 0), RunningJobs: max(min(s.RunningJobs, s.AssignedJobs), 0),
		RegisteredRunners: max(s.RegisteredRunners, 0), BusyRunners: max(min(s.BusyRunners, s.RegisteredRunners), 0),
	}
}

// Observe gives the state after a message. It gives the same pointer if the message changes nothing, because it has
// no statistics, or is older than those already known. The caller passes only messages of the pool's current set.
func Observe(state *v1alpha1.ScaleSetDemand, message events.Message) *v1alpha1.ScaleSetDemand {
	if message.Statistics == nil {
		return state
	}
	reading := v1alpha1.ScaleSetReading{ScaleSetStatistics: Statistics(*message.Statistics), At: *stamp(message.At)}
	if state == nil || state.ID != message.ScaleSetID {
		return &v1alpha1.ScaleSetDemand{ID: message.ScaleSetID, Latest: reading}
	}
	if !reading.At.After(state.Latest.At.Time) {
		return state
	}
	next := state.DeepCopy()
	noteVanished(next, reading, message.Entries)
	next.Latest = reading
	if next.Phantoms = min(next.Phantoms, reading.AssignedJobs-reading.RunningJobs); next.Phantoms == 0 {
		next.PhantomsAt = nil
	}
	return next
}

func noteVanished(state *v1alpha1.ScaleSetDemand, now v1alpha1.ScaleSetReading, entries []events.Entry) {
	if state.VanishedAt != nil && now.At.Sub(state.VanishedAt.Time) >= Grace {
		state.Vanished = 0
	}
	fall := state.Latest.AssignedJobs - now.AssignedJobs
	waitingFall := fall - state.Latest.RunningJobs + now.RunningJobs
	for _, entry := range entries {
		if entry.Type == events.EntryCompleted && entry.Runner != "" {
			fall--
		}
	}
	if fall < 0 {
		state.Vanished = max(state.Vanished+fall, 0)
	} else if vanished := min(fall, waitingFall); vanished > 0 {
		state.Vanished, state.VanishedAt = state.Vanished+vanished, &now.At
	}
	if state.Vanished == 0 {
		state.VanishedAt = nil
	}
}

// Agrees tells whether a pool's status already accounts for a reading of its set's statistics. While it does not,
// listen goes on sending readings, since only a newer one can settle the difference.
func Agrees(status *v1alpha1.RunnerPoolStatus, setID int64, s events.Statistics) bool {
	var known v1alpha1.ScaleSetDemand
	if status.Demand != nil && status.Demand.ID == setID {
		known = *status.Demand
	}
	now := Statistics(s)
	waiting := now.AssignedJobs - now.RunningJobs
	return now.AssignedJobs == known.Latest.AssignedJobs && now.RunningJobs == known.Latest.RunningJobs &&
		status.Queued >= waiting-known.Phantoms && status.Queued <= waiting
}

// stamp rounds a time as storing it would, so that a stored status compares equal.
func stamp(t time.Time) *metav1.MicroTime {
	return new(metav1.NewMicroTime(t.Truncate(time.Microsecond).Local()))
}
