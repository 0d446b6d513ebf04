package github

import (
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

// pace is a sliding minute of calls. A call counts from when it is allowed until a minute after its
// reply, which covers GitHub's minute wherever in between that began.
type pace struct {
	// configured is 0 for no pacing.
	configured int

	mu       sync.Mutex
	inFlight int
	replies  []time.Time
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
func (p *pace) spare(now time.Time) (calls int, until time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.configured <= 0 {
		return math.MaxInt16, until
	}
	if until = p.nextAllowed(now); !until.IsZero() {
		return 0, until
	}
	return p.allowed(now) - len(p.replies) - p.inFlight, until
}

// take starts a call, after which finish must be called, or else says when one will be allowed.
func (p *pace) take(now time.Time) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	until := p.nextAllowed(now)
	if until.IsZero() {
		p.inFlight++
	}
	return until
}

func (p *pace) finish(now time.Time, result outcome) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight--
	switch {
	case p.configured <= 0:
	case result == counted:
		p.replies = append(p.replies, now)
	case result == tooFast:
		p.slowDown(now)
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

func (p *pace) nextAllowed(now time.Time) time.Time {
	if p.configured <= 0 {
		return time.Time{}
	}
	p.replies = slices.DeleteFunc(p.replies, func(at time.Time) bool { return now.Sub(at) >= time.Minute })
	switch excess := len(p.replies) + p.inFlight - p.allowed(now); {
	case excess < 0:
		return time.Time{}
	case excess < len(p.replies):
		return p.replies[excess].Add(time.Minute)
	default:
		return now.Add(time.Minute)
	}
}
