// Package bus carries CloudEvents between the functions.
package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"

	"startline.dev/startline/pkg/events"
)

// ExtensionKind is the ApiServerSource's, and Triggers filter on it.
const ExtensionKind = "kind"

// Sink takes events, and from then on answers for their delivery.
type Sink interface {
	Send(context.Context, *event.Event) error
}

// Emit sends an event with JSON data. extensions are pairs of name and value.
func Emit(ctx context.Context, sink Sink, eventType string, data any, extensions ...string) error {
	return EmitWithID(ctx, sink, string(uuid.NewUUID()), eventType, data, extensions...)
}

// EmitWithID is Emit for an event whose repeats a receiver must be able to tell.
func EmitWithID(ctx context.Context, sink Sink, id, eventType string, data any, extensions ...string) error {
	e := event.New()
	e.SetID(id)
	e.SetSource("startline")
	e.SetType(eventType)
	for pair := range slices.Chunk(extensions, 2) {
		e.SetExtension(pair[0], pair[1])
	}
	if err := e.SetData(event.ApplicationJSON, data); err != nil {
		return err
	}
	return sink.Send(ctx, &e)
}

// ErrBadEvent marks an event that no retry can mend. Any other error is taken for a passing fault.
var ErrBadEvent = errors.New("bad event")

// Bad makes an error that is ErrBadEvent.
func Bad(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBadEvent, fmt.Sprintf(format, args...))
}

// CheckName refuses what cannot be the name of a Kubernetes object.
func CheckName(field, name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return Bad("%s is missing, or is not the name of a Kubernetes object", field)
	}
	return nil
}

// CheckRef refuses a reference to anything outside the given namespaces.
func CheckRef(ref events.Ref, namespaces []string) error {
	if !slices.Contains(namespaces, ref.Namespace) {
		return Bad("namespace must be one of RUNNER_NAMESPACE: %s", strings.Join(namespaces, ", "))
	}
	return CheckName("name", ref.Name)
}

// Attributes are those of the event being handled that matter beside its data.
type Attributes struct {
	Type string
	Kind string
}

type attributesKey struct{}

// WithReceived notes the event that is being handled.
func WithReceived(ctx context.Context, e *event.Event) context.Context {
	kind, _ := e.Extensions()[ExtensionKind].(string)
	return context.WithValue(ctx, attributesKey{}, Attributes{Type: e.Type(), Kind: kind})
}

// Received gives the attributes of the event that is being handled.
func Received(ctx context.Context) Attributes {
	attributes, _ := ctx.Value(attributesKey{}).(Attributes)
	return attributes
}
