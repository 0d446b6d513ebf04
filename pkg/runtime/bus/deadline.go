package bus

import (
	"context"
	"time"
)

// HandlerTime is how long a handler may take. It is under the 30 s after which the function runtime
// loses a reply. Every other time-out in a handler is derived from it.
const HandlerTime = 24500 * time.Millisecond

// Leaving gives a context that ends early enough to leave some time for the work that follows.
func Leaving(ctx context.Context, left time.Duration) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(ctx, deadline.Add(-left))
	}
	return context.WithCancel(ctx)
}
