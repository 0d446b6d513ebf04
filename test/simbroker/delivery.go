package simbroker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"

	"startline.dev/startline/test/simclock"
)

const (
	// A longer error body can crash the dispatcher that all in-memory Brokers share.
	maxErrorBody = 512
	// The function runtime cuts off a reply after this long.
	replyTimeout = 30 * time.Second
)

var retriedClientErrors = []int{http.StatusNotFound, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests}

// delivery is one copy of an event on its way through one Trigger.
type delivery struct {
	broker        *Broker
	trigger       *manifest[triggerSpec]
	event, logged *event.Event
	ttl           int
	delay         time.Duration
	oneAtATime    bool
	answered      chan<- error
	released      <-chan struct{} // nil unless held
	wasReleased   bool            // under the Broker's lock
}

func (d *delivery) policy() *deliverySpec {
	return cmp.Or(d.trigger.Spec.Delivery, d.broker.topology.brokers[0].Spec.Delivery, &defaultDelivery)
}

func (d *delivery) run(ctx context.Context) error {
	if d.released != nil {
		select {
		case <-d.released:
		case <-ctx.Done():
		}
	}
	if !simclock.Wait(ctx, d.broker.config.Clock, d.delay) {
		d.answer(ctx.Err())
		return ctx.Err()
	}
	last, reply := d.sendWithRetries(ctx, d.trigger.Spec.Subscriber.Ref.Name, d.event)
	if reply != nil {
		last.Status = d.broker.accept(reply, d.ttl-1)
	}
	if last.Succeeded() || ctx.Err() != nil {
		return ctx.Err()
	}
	return d.deadLetter(ctx, last)
}

func (d *delivery) deadLetter(ctx context.Context, last Delivery) error {
	d.broker.logDeadLetter(last)
	if sink := d.policy().DeadLetterSink; sink != nil {
		letter := d.event.Clone()
		letter.SetExtension("knativeerrordest", "http://"+last.Service)
		letter.SetExtension("knativeerrorcode", cmp.Or(last.Status, http.StatusInternalServerError))
		letter.SetExtension("knativeerrordata", base64.StdEncoding.EncodeToString([]byte(last.Body)))
		if last, _ = d.sendWithRetries(ctx, sink.Ref.Name, &letter); last.Succeeded() {
			return nil
		}
	}
	return errors.New(last.String())
}

func (d *delivery) sendWithRetries(ctx context.Context, service string, e *event.Event) (Delivery, *event.Event) {
	policy := d.policy()
	for n := 0; ; n++ {
		attempt := Delivery{Event: d.logged, Service: service, Attempt: n}
		reply, err := d.send(ctx, e, &attempt)
		if err != nil {
			attempt.Status, attempt.Body = 0, err.Error()
		}
		attempt.At = d.broker.config.Clock.Now()
		d.broker.logAttempt(attempt)
		if attempt.Succeeded() {
			d.answer(nil)
			return attempt, reply
		}
		d.answer(errors.New(attempt.String()))
		retried := attempt.Status == 0 || attempt.Status >= 500 || slices.Contains(retriedClientErrors, attempt.Status)
		if !retried || n >= policy.Retry || !simclock.Wait(ctx, d.broker.config.Clock, policy.backoff(n)) {
			return attempt, nil
		}
	}
}

func (d *delivery) answer(err error) {
	if d.answered != nil {
		d.answered <- err
		d.answered = nil
	}
}

// send makes one attempt, and fills in its status and body.
func (d *delivery) send(ctx context.Context, e *event.Event, attempt *Delivery) (reply *event.Event, err error) {
	if d.oneAtATime {
		turn := d.broker.turns[d.trigger.Metadata.Name]
		turn.Lock()
		defer turn.Unlock()
	}
	ctx, cancel := context.WithTimeout(ctx, min(replyTimeout, cmp.Or(time.Duration(d.policy().Timeout), replyTimeout)))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+attempt.Service+"/", nil)
	if err != nil {
		return nil, err
	}
	own := *e // The SDK's writer may replace the event's context, and copies are sent concurrently.
	own.Context = e.Context.Clone()
	if err := cehttp.WriteRequest(ctx, binding.ToMessage(&own), request); err != nil {
		return nil, err
	}
	request.Header.Set("Prefer", "reply")
	response, err := d.broker.config.Subscribers.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	if attempt.Status = response.StatusCode; !attempt.Succeeded() {
		attempt.Body = string(body)
		return nil, nil
	}
	if len(body) == 0 && response.Header.Get("Ce-Specversion") == "" {
		return nil, nil
	}
	reply, err = binding.ToEvent(ctx, cehttp.NewMessage(response.Header, io.NopCloser(bytes.NewReader(body))))
	if err != nil {
		attempt.Status, attempt.Body = http.StatusBadGateway, "the reply is not a CloudEvent"
		return nil, nil
	}
	return reply, nil
}
