package scaleset

import (
	"math"
	"sync"
	"time"
)

// GitHub allows a scope this many registrations in this period.
const (
	registrationLimit  = 1500
	registrationPeriod = 5 * time.Minute
)

// pace is a sliding window of one scope's registrations. A call counts from when it is allowed until a period after
// its reply, which covers GitHub's window wherever in between that began.
type pace struct {
	off bool

	mu       sync.Mutex
	inFlight int
	replies  []time.Time
}

// spare is how many registrations may begin now. If none may, until is when one will.
func (p *pace) spare(now time.Time) (spare int, until time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.room(now)
}

// take starts a registration, which finish must end, or else gives the time when one will be allowed.
func (p *pace) take(now time.Time) (until time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, until = p.room(now); until.IsZero() {
		p.inFlight++
	}
	return until
}

func (p *pace) finish(now time.Time, counted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inFlight--; counted && !p.off {
		p.replies = append(p.replies, now)
	}
}

func (p *pace) room(now time.Time) (spare int, until time.Time) {
	for len(p.replies) > 0 && now.Sub(p.replies[0]) >= registrationPeriod {
		p.replies = p.replies[1:]
	}
	switch spare = registrationLimit - len(p.replies) - p.inFlight; {
	case p.off:
		return math.MaxInt, time.Time{}
	case spare > 0:
		return spare, time.Time{}
	case len(p.replies) == 0:
		return 0, now.Add(callTimeout)
	}
	return 0, p.replies[0].Add(registrationPeriod)
}
