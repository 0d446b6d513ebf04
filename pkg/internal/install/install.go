// Package install holds what every function knows about the installation that it is part of.
package install

import (
	"context"

	"k8s.io/utils/clock"

	"startline.dev/startline/pkg/internal/bus"
	"startline.dev/startline/pkg/internal/kube"
)

// Install is one startline in one cluster, as one process sees it.
type Install struct {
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
func (i *Install) Emit(ctx context.Context, eventType string, data any, extensions ...string) error {
	return bus.Emit(ctx, i.Sink, eventType, data, extensions...)
}

// NewChains makes a set of timer chains that this process passes on when it stops.
func (i *Install) NewChains() *bus.Chains { return &bus.Chains{Clock: i.Clock, Closing: i.Closing} }
