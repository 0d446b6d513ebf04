package runtime

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/runtime/bus"
	"startline.dev/startline/pkg/runtime/intake"
	"startline.dev/startline/pkg/runtime/logs"
)

const (
	// maxEventBytes leaves room for a structured event's envelope around the largest webhook.
	maxEventBytes = intake.MaxBodyBytes + 64<<10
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
	e, claim, err := rt.readEvent(w, r)
	defer claim.Release()
	if err == nil {
		err = rt.dispatch(r.Context(), e, claim)
	}
	status := http.StatusServiceUnavailable
	switch {
	case err == nil:
		w.WriteHeader(http.StatusAccepted)
		return
	case errors.Is(err, intake.ErrTooLarge):
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, bus.ErrBadEvent):
		status = http.StatusBadRequest
	}
	http.Error(w, text.Truncate(text.Line(err.Error()), maxReasonBytes), status)
}

func (rt *Runtime) readEvent(w http.ResponseWriter, r *http.Request) (e *event.Event, claim *intake.Claim, err error) {
	body, claim, err := rt.bodies.ReadBody(w, r, maxEventBytes)
	if err != nil {
		return nil, claim, err
	}
	err = claim.Decode(body, func() error {
		read := *r
		read.Body = io.NopCloser(bytes.NewReader(body))
		// The SDK panics on an attribute with no name.
		read.Header.Del("Ce-")
		if e, err = cehttp.NewEventFromHTTPRequest(&read); err == nil {
			err = e.Validate()
		}
		if err != nil {
			return fmt.Errorf("%w: not a CloudEvent: %w", bus.ErrBadEvent, err)
		}
		return nil
	})
	return e, claim, err
}

// dispatch handles an event. The claim is nil for one from the process's own bus.
func (rt *Runtime) dispatch(ctx context.Context, e *event.Event, claim *intake.Claim) error {
	ctx, outcome := logs.ForEvent(bus.WithReceived(ctx, e), text.Truncate(e.ID(), 128), text.Truncate(e.Type(), 128))
	ctx, cancel := context.WithTimeout(ctx, bus.HandlerTime)
	defer cancel()
	var work func(context.Context) error
	err := claim.Decode(e.Data(), func() (err error) {
		work, err = rt.workFor(e)
		return err
	})
	if err == nil {
		err = work(ctx)
	}
	if err != nil {
		outcome().Warnw("an event was not handled", "error", text.Truncate(err.Error(), 2048), "retry", !errors.Is(err, bus.ErrBadEvent) && !errors.Is(err, intake.ErrTooLarge))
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
	if route := rt.routes[e.Type()]; route != nil {
		return route(e.Data())
	}
	// No Trigger sends sweep another role's events, and a Broker that cannot reach its filter adds no extensions.
	if rt.countDeadLetter != nil && isOurs(e.Type()) {
		return func(ctx context.Context) error { return rt.deadLetter(ctx, "the Broker gave no cause") }, nil
	}
	// A refusal would make a dead letter of every event that an added subscription brings.
	return func(ctx context.Context) error {
		logging.FromContext(ctx).Infow("ignored an event of a type that this service does not take")
		return nil
	}, nil
}

func isOurs(eventType string) bool {
	return slices.ContainsFunc([]string{"dev.startline.", "com.github.workflow_job.", "dev.knative.apiserver.resource."},
		func(prefix string) bool { return strings.HasPrefix(eventType, prefix) })
}

// deadLetter logs no data: a pod's may hold secrets.
func (rt *Runtime) deadLetter(ctx context.Context, why string) error {
	logging.FromContext(ctx).Errorw("dead letter: an event ran out of retries", "error", text.Truncate(why, maxReasonBytes))
	if rt.countDeadLetter == nil {
		return nil
	}
	return rt.countDeadLetter(ctx)
}
