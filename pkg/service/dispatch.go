package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/internal/bus"
	"startline.dev/startline/pkg/internal/logs"
	"startline.dev/startline/pkg/internal/receiver"
	"startline.dev/startline/pkg/internal/text"
)

const (
	// handlerTime is under the 30 s after which the function runtime loses a reply.
	handlerTime = 24500 * time.Millisecond
	// maxEventBytes leaves room for a structured event's envelope around the largest webhook.
	maxEventBytes = receiver.MaxBodyBytes + 64<<10
	// maxReasonBytes is well under the size of an error that crashes Knative's in-memory dispatcher.
	maxReasonBytes = 400
)

// route decodes an event's data, and gives the work to do. The bytes can be freed while the work waits its turn.
type route func(data []byte) (func(context.Context) error, error)

// On has events of the given types handled, with their JSON data decoded as T.
func On[T any](rt *Runtime, handle func(context.Context, T) error, eventTypes ...string) {
	for _, eventType := range eventTypes {
		rt.routes[eventType] = func(data []byte) (func(context.Context) error, error) {
			var decoded T
			if err := json.Unmarshal(data, &decoded); err != nil {
				return nil, bus.Bad("its data is not the JSON that its type needs: %v", err)
			}
			return func(ctx context.Context) error { return handle(ctx, decoded) }, nil
		}
	}
}

// OnSignal has events of a type handled whose data does not matter.
func OnSignal(rt *Runtime, handle func(context.Context) error, eventType string) {
	rt.routes[eventType] = func([]byte) (func(context.Context) error, error) { return handle, nil }
}

// serveEvent answers with no body on success, since the Broker takes any for a reply.
func (rt *Runtime) serveEvent(w http.ResponseWriter, r *http.Request) {
	e, err := readEvent(w, r)
	if err == nil {
		err = rt.dispatch(r.Context(), e)
	}
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	status := http.StatusServiceUnavailable
	switch {
	case err == nil:
		w.WriteHeader(http.StatusAccepted)
		return
	case tooLarge:
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, bus.ErrBadEvent):
		status = http.StatusBadRequest
	}
	http.Error(w, text.Truncate(text.Line(err.Error()), maxReasonBytes), status)
}

func readEvent(w http.ResponseWriter, r *http.Request) (*event.Event, error) {
	if r.ContentLength > maxEventBytes {
		return nil, fmt.Errorf("an event may have 25 MB: %w", &http.MaxBytesError{Limit: maxEventBytes})
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxEventBytes)
	// The SDK panics on an attribute with no name.
	r.Header.Del("Ce-")
	e, err := cehttp.NewEventFromHTTPRequest(r)
	if err == nil {
		err = e.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%w: not a CloudEvent: %w", bus.ErrBadEvent, err)
	}
	return e, nil
}

func (rt *Runtime) dispatch(ctx context.Context, e *event.Event) error {
	ctx, outcome := logs.ForEvent(bus.WithReceived(ctx, e), text.Truncate(e.ID(), 128), text.Truncate(e.Type(), 128))
	ctx, cancel := context.WithTimeout(ctx, handlerTime)
	defer cancel()
	work, err := rt.workFor(e)
	if err == nil {
		err = work(ctx)
	}
	if err != nil {
		outcome().Warnw("an event was not handled", "error", text.Truncate(err.Error(), 2048), "retry", !errors.Is(err, bus.ErrBadEvent))
	}
	return err
}

func (rt *Runtime) workFor(e *event.Event) (func(context.Context) error, error) {
	destination, code := e.Extensions()["knativeerrordest"], e.Extensions()["knativeerrorcode"]
	if destination != nil || code != nil {
		return func(ctx context.Context) error {
			return rt.deadLetter(ctx, fmt.Sprint(destination, " answered ", code))
		}, nil
	}
	route := rt.routes[e.Type()]
	if route == nil {
		return nil, bus.Bad("this service does not take the type %q", text.Truncate(e.Type(), 128))
	}
	return route(e.Data())
}

// deadLetter logs no data: a pod's may hold secrets.
func (rt *Runtime) deadLetter(ctx context.Context, why string) error {
	logging.FromContext(ctx).Errorw("dead letter: an event ran out of retries", "error", text.Truncate(why, maxReasonBytes))
	if rt.countDeadLetter == nil {
		return nil
	}
	return rt.countDeadLetter(ctx)
}
