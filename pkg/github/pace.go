package github

import (
	"math"
	"slices"
	"sync"
	"time"
)

// endpoint is a kind of call that GitHub budgets by itself.
type endpoint int

const (
	reading endpoint = iota
	registering
	removing
)

// calmPeriod is how long a lowered pace stays. It then regains a tenth of the configured one a minute.
const calmPeriod = 5 * time.Minute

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

// next is when a call will be allowed, or zero for now.
func (p *pace) next(now time.Time) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.opening(now)
}

// spare is how many calls would be allowed now.
func (p *pace) spare(now time.Time) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.configured <= 0:
		return math.MaxInt
	case !p.opening(now).IsZero():
		return 0
	}
	return p.allowed(now) - len(p.replies) - p.inFlight
}

// take is next, and starts a call if it is allowed. finish must follow.
func (p *pace) take(now time.Time) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	until := p.opening(now)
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
	calmMinutes := int(max(now.Sub(p.refusedAt)-calmPeriod, 0) / time.Minute)
	return min(p.configured, p.lowered+calmMinutes*max(p.configured/10, 1))
}

func (p *pace) opening(now time.Time) time.Time {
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
