package simbroker

import (
	"fmt"
	"slices"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
)

// Delivery is one attempt to hand an event to a Service.
type Delivery struct {
	Event   *event.Event
	Service string
	// Attempt is 0 for the first try.
	Attempt int
	// Status is 0 if there was no answer, and Body then holds the error.
	Status int
	Body   string
	// At is when the attempt ended.
	At time.Time
}

func (d Delivery) String() string {
	return fmt.Sprintf("%s %s %s -> %s: attempt %d: %d %s",
		d.At.Format("15:04:05.000"), d.Event.Type(), d.Event.Subject(), d.Service, d.Attempt, d.Status, d.Body)
}

// Succeeded reports whether the Service took the event.
func (d Delivery) Succeeded() bool { return d.Status >= 200 && d.Status < 300 }

type log struct {
	events      []*event.Event
	deliveries  []Delivery
	deadLetters []Delivery
	violations  []string
	inFlight    map[*delivery]struct{}
}

// Events returns the accepted events of the given types, or of all types, oldest first. Dropped
// events are among them. Do not change them.
func (b *Broker) Events(types ...string) []*event.Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	wanted := OfType(types...)
	return slices.DeleteFunc(slices.Clone(b.events), func(e *event.Event) bool { return !wanted(e) })
}

// Accepted returns the number of events accepted so far.
func (b *Broker) Accepted() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.events)
}

// Deliveries returns the finished attempts on the given Services, or on all, oldest first.
func (b *Broker) Deliveries(services ...string) []Delivery {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.deliveries), func(d Delivery) bool {
		return len(services) > 0 && !slices.Contains(services, d.Service)
	})
}

// DeadLetters returns the last attempt of each delivery that failed for good.
func (b *Broker) DeadLetters() []Delivery {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.deadLetters)
}

// Violations describes the answers that would harm a real Broker.
func (b *Broker) Violations() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.violations)
}

// InFlight returns an event for each delivery that is delayed, being handled or waiting for a
// retry. Held events are left out.
func (b *Broker) InFlight() []*event.Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	var events []*event.Event
	for d := range b.inFlight {
		if d.released == nil || d.wasReleased {
			events = append(events, d.event)
		}
	}
	return events
}

// logEvent needs the lock. It returns the event as the log keeps it.
func (b *Broker) logEvent(e *event.Event) *event.Event {
	if b.config.DiscardData {
		e = &event.Event{Context: e.Context}
	}
	b.events = append(b.events, e)
	return e
}

func (b *Broker) logAttempt(attempt Delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.deliveries = append(b.deliveries, attempt)
	if attempt.Status != 0 && len(attempt.Body) > maxErrorBody {
		b.violations = append(b.violations, fmt.Sprintf("%s answered %s with an error body of %d bytes; the limit is %d",
			attempt.Service, attempt.Event.Type(), len(attempt.Body), maxErrorBody))
	}
}

func (b *Broker) logDeadLetter(last Delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.deadLetters = append(b.deadLetters, last)
}

func (b *Broker) finish(d *delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.inFlight, d)
}
