package runtime

import (
	"context"

	"k8s.io/utils/clock"

	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/bus"
)

// Deps is what every handler depends on: the cluster, the bus, the clock and the install's namespaces.
type Deps struct {
	Kube             *kube.Client
	Sink             bus.Sink
	Clock            clock.Clock
	SystemNamespace  string
	RunnerNamespaces []string
	// Go runs work in the background, under a context that ends with the process.
	Go func(func(context.Context))
	// Closing is closed when the process has been told to stop.
	Closing <-chan struct{}
}

// Emit sends an event with JSON data. extensions are pairs of name and value.
func (d *Deps) Emit(ctx context.Context, eventType string, data any, extensions ...string) error {
	return bus.Emit(ctx, d.Sink, eventType, data, extensions...)
}

// NewTimers makes timers whose events this process sends on when it stops.
func (d *Deps) NewTimers() *bus.Timers { return &bus.Timers{Clock: d.Clock, Closing: d.Closing} }
