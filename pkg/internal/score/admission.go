package score

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	// admitted job events are handled at a time, each until its pool has been counted. With more,
	// a burst's first runners would wait behind all its job records.
	admitted = 8
	// Every waiting event is an open connection, which takes ten times the memory of its record.
	// Past maxWaiting, events are only recorded, many at a time, and so are soon answered.
	maxWaiting    = 512
	floodAdmitted = 96
)

// admission lets job events in, in order of arrival.
type admission struct {
	ordinary, flood *semaphore.Weighted
	open            atomic.Int64
}

func newAdmission() *admission {
	return &admission{ordinary: semaphore.NewWeighted(admitted), flood: semaphore.NewWeighted(floodAdmitted)}
}

// enter waits for an event's turn. flooded tells it not to wait for a count.
func (a *admission) enter(ctx context.Context) (leave func(), flooded bool, err error) {
	lane := a.ordinary
	if flooded = a.open.Add(1) > maxWaiting; flooded {
		lane = a.flood
	}
	if err := lane.Acquire(ctx, 1); err != nil {
		a.open.Add(-1)
		return nil, false, err
	}
	return func() {
		lane.Release(1)
		a.open.Add(-1)
	}, flooded, nil
}
