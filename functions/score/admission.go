package score

import (
	"context"
	"fmt"
	"sync/atomic"

	"startline.dev/startline/pkg/runtime/batch"
	"startline.dev/startline/pkg/runtime/bus"
)

const (
	// admitted job events are handled at a time, each until its pool has been counted. With more,
	// a burst's first runners would wait behind all its job records.
	admitted = 8
	// Every waiting event is an open connection, which takes ten times the memory of its record.
	// Past maxWaiting, events are only recorded, many at a time, and so are soon answered.
	maxWaiting      = 512
	recordOnlySlots = 96
	// An event that cannot start with this much time left would be cut off after doing its work.
	// Too late to be counted, it is only recorded. Too late for that, it is left to the Broker's retry.
	countTime  = bus.HandlerTime / 2
	recordTime = bus.HandlerTime / 4
)

// admission lets job events in. Pools share the slots, and each pool's events keep their order.
type admission struct {
	counted, recordOnly batch.Fair[string]
	open                atomic.Int64
}

func newAdmission() *admission {
	return &admission{counted: batch.Fair[string]{Slots: admitted}, recordOnly: batch.Fair[string]{Slots: recordOnlySlots}}
}

// enter waits for an event's turn. recordOnly tells it not to wait for a count.
func (a *admission) enter(ctx context.Context, pool string) (leave func(), recordOnly bool, err error) {
	if a.open.Add(1) <= maxWaiting {
		leave, _ = a.counted.Acquire(ctx, pool, countTime)
	}
	a.open.Add(-1)
	if leave != nil {
		return leave, false, nil
	}
	if leave, err = a.recordOnly.Acquire(ctx, pool, recordTime); err != nil {
		return nil, false, fmt.Errorf("waiting behind other jobs: %w", err)
	}
	return leave, true, nil
}
