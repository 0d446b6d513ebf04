package simbroker

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
)

// Filter picks events. It is called concurrently, and must not change the event.
type Filter func(*event.Event) bool

// OfType picks the events of the given types, or every event if there are none.
func OfType(types ...string) Filter {
	return func(e *event.Event) bool { return len(types) == 0 || slices.Contains(types, e.Type()) }
}

// Faults says how the Broker mistreats events. The zero value is a healthy Broker. Ping is exempt.
type Faults struct {
	// Copies is how many times every event is delivered. The default is once.
	Copies int
	// DuplicateRate is the share of events, from 0 to 1, that get one more copy.
	DuplicateRate float64
	// DropRate is the share of events, from 0 to 1, that are accepted and lost.
	DropRate float64
	// Delay holds back every copy. MaxDelay adds a random wait of up to that long to each, which
	// reorders them. Both follow the clock.
	Delay, MaxDelay time.Duration
	// Drop picks events to accept and lose.
	Drop Filter
	// Hold picks events to keep back until Release.
	Hold Filter
	// Refuse picks events whose sender gets status 500.
	Refuse Filter
	// OneAtATime lets each Trigger have only one request open, as a RabbitMQ Broker does.
	OneAtATime bool
}

// SetFaults replaces the faults, for events that arrive from now on.
func (b *Broker) SetFaults(faults Faults) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.faults = faults
}

// Release delivers the events held so far, and stops holding new ones.
func (b *Broker) Release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.faults.Hold = nil
	close(b.released)
	b.released = make(chan struct{})
	for d := range b.inFlight {
		d.wasReleased = true
	}
}

// SetSourcesDown switches the ApiServerSources off or on. Changes made meanwhile are never reported.
func (b *Broker) SetSourcesDown(down bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sourcesDown = down
}

func (b *Broker) currentFaults() Faults {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.faults
}

func (f Faults) copies(random *rand.Rand) int {
	switch {
	case random.Float64() < f.DropRate:
		return 0
	case random.Float64() < f.DuplicateRate:
		return max(f.Copies, 1) + 1
	default:
		return max(f.Copies, 1)
	}
}

func (f Faults) delay(random *rand.Rand) time.Duration {
	return f.Delay + time.Duration(random.Float64()*float64(f.MaxDelay))
}
