package github

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"
)

// Endpoint is a kind of call that GitHub budgets by itself.
type Endpoint int

// The kinds of call. Removing also stands for the rare writes to a runner group, and for re-runs.
const (
	Reading Endpoint = iota
	Registering
	Removing
)

// recoveryDelay is how long a pace stays lowered after GitHub has refused a call. After that, it rises by a
// tenth of the configured pace each minute.
const recoveryDelay = 5 * time.Minute

// maxReserve bounds the tenth of a shared pace that is kept for pools which have used little of it.
const maxReserve = 5

type sharerKey struct{}

// SharedBy marks registrations as those of one of several pools that use the same credentials. Such a pool
// leaves the last few calls of a minute to the others, whose first runners would else wait for its burst.
func SharedBy(ctx context.Context, pool string) context.Context {
	return context.WithValue(ctx, sharerKey{}, pool)
}

// sharer is empty for a call that may use the whole pace.
func sharer(ctx context.Context, kind Endpoint) string {
	if pool, shared := ctx.Value(sharerKey{}).(string); shared && kind == Registering {
		return pool
	}
	return ""
}

type pacedCall struct {
	repliedAt time.Time
	sharer    string
}

// pace is a sliding minute of calls. A call counts from when it is allowed until a minute after its
// reply, which covers GitHub's minute wherever in between that began.
type pace struct {
	// configured is 0 for no pacing.
	configured int

	mu       sync.Mutex
	inFlight int
	replies  []pacedCall
	// used counts both kinds of call by sharer.
	used map[string]int
	// lowered is the pace since refusedAt, and floor the least that this run of refusals may make it.
	lowered, floor int
	refusedAt      time.Time
}

// outcome is how a call counts against the pace.
type outcome int

const (
	notCounted outcome = iota
	counted
	tooFast
)

// spare is how many calls would be allowed now or, if none, when the next will be.
func (p *pace) spare(sharer string, now time.Time) (calls int, until time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.configured <= 0 {
		return math.MaxInt16, until
	}
	if until = p.nextAllowed(sharer, now); !until.IsZero() {
		return 0, until
	}
	return p.allowedFor(sharer, now) - len(p.replies) - p.inFlight, until
}

// take starts a call, after which finish must be called, or else says when one will be allowed.
func (p *pace) take(sharer string, now time.Time) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	until := p.nextAllowed(sharer, now)
	if until.IsZero() {
		p.inFlight++
		p.use(sharer, 1)
	}
	return until
}

func (p *pace) finish(sharer string, now time.Time, result outcome) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight--
	if p.configured > 0 && result == counted {
		p.replies = append(p.replies, pacedCall{now, sharer})
		return
	}
	p.use(sharer, -1)
	if p.configured > 0 && result == tooFast {
		p.slowDown(now)
	}
}

func (p *pace) use(sharer string, calls int) {
	if p.used == nil {
		p.used = map[string]int{}
	}
	if p.used[sharer] += calls; p.used[sharer] == 0 {
		delete(p.used, sharer)
	}
}

// slowDown adopts the number of calls that GitHub did accept. The floor is for a refusal that other
// users of the credential caused, which says little about the limit.
func (p *pace) slowDown(now time.Time) {
	allowed := p.allowed(now)
	if now.Sub(p.refusedAt) > callTimeout {
		p.floor = max(allowed/4, 1)
	}
	p.lowered, p.refusedAt = max(p.floor, min(allowed, len(p.replies)+p.inFlight)), now
}

func (p *pace) allowed(now time.Time) int {
	if p.refusedAt.IsZero() {
		return p.configured
	}
	recoveredMinutes := int(max(now.Sub(p.refusedAt)-recoveryDelay, 0) / time.Minute)
	return min(p.configured, p.lowered+recoveredMinutes*max(p.configured/10, 1))
}

func (p *pace) allowedFor(sharer string, now time.Time) int {
	allowed := p.allowed(now)
	if reserve := min(allowed/10, maxReserve); sharer != "" && p.used[sharer] >= reserve {
		return allowed - reserve
	}
	return allowed
}

func (p *pace) nextAllowed(sharer string, now time.Time) time.Time {
	if p.configured <= 0 {
		return time.Time{}
	}
	p.replies = slices.DeleteFunc(p.replies, func(call pacedCall) bool {
		over := now.Sub(call.repliedAt) >= time.Minute
		if over {
			p.use(call.sharer, -1)
		}
		return over
	})
	switch excess := len(p.replies) + p.inFlight - p.allowedFor(sharer, now); {
	case excess < 0:
		return time.Time{}
	case excess < len(p.replies):
		return p.replies[excess].repliedAt.Add(time.Minute)
	default:
		return now.Add(time.Minute)
	}
}
