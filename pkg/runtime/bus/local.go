package bus

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"k8s.io/utils/clock"
)

const (
	maxPending = 50_000
	maxRetries = 9
	firstRetry = 200 * time.Millisecond
)

// Local is the Sink of a process that runs without a Broker. It retries as one would.
// What it holds is lost with the process, and sweep finds it again.
type Local struct {
	Clock clock.Clock
	// Go runs a delivery in the background, under a context that ends with the process.
	Go      func(func(context.Context))
	Deliver func(context.Context, *event.Event) error
	// DeadLetter gets an event whose retries ran out.
	DeadLetter func(context.Context, *event.Event, error)

	pending atomic.Int64
}

// Send returns at once.
func (l *Local) Send(_ context.Context, e *event.Event) error {
	if l.pending.Add(1) > maxPending {
		l.pending.Add(-1)
		return errors.New("too many events are waiting")
	}
	l.Go(func(ctx context.Context) {
		defer l.pending.Add(-1)
		for retry := 0; ; retry++ {
			err := l.Deliver(ctx, e)
			if err == nil || ctx.Err() != nil {
				return
			}
			if retry == maxRetries || errors.Is(err, ErrBadEvent) {
				l.DeadLetter(ctx, e, err)
				return
			}
			if !Sleep(ctx, l.Clock, firstRetry<<retry) {
				return
			}
		}
	})
	return nil
}

// Sleep waits, and reports false if the context ended first.
func Sleep(ctx context.Context, c clock.Clock, d time.Duration) bool {
	timer := c.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C():
		return true
	case <-ctx.Done():
		return false
	}
}
