package runtime

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/bus"
	"startline.dev/startline/pkg/runtime/logs"
)

// Together is the role of several roles in one process.
func Together(roles ...Role) Role {
	return func(rt *Runtime) error {
		for _, role := range roles {
			if err := role(rt); err != nil {
				return err
			}
		}
		return nil
	}
}

// Standalone runs a role without Knative: the process is its own Broker, ApiServerSource and PingSource.
func Standalone(role Role) Role {
	return func(rt *Runtime) error {
		rt.Config.EventsAddress = cmp.Or(rt.Config.EventsAddress, "127.0.0.1:0")
		if err := rt.Config.checkEventsAddress(); err != nil {
			return err
		}
		mounted := make(chan struct{})
		rt.Deps.Sink = rt.localBus(mounted)
		if err := role(rt); err != nil {
			return err
		}
		On(rt, func(ctx context.Context, job events.FinishedJob) error {
			logging.FromContext(ctx).Infow("a job has finished", "data", job)
			return nil
		}, events.JobFinished)
		close(mounted)
		address, err := rt.ServeAlso(rt.Config.EventsAddress, PostOnly(rt.serveEvent))
		if err != nil {
			return fmt.Errorf("EVENTS_ADDRESS: %w", err)
		}
		rt.eventsAddress = address
		rt.Logger.Infow("taking CloudEvents", "address", address)
		rt.watchPodsThenSweep()
		return nil
	}
}

// localBus delivers nothing before all handlers are mounted.
func (rt *Runtime) localBus(mounted <-chan struct{}) *bus.Local {
	return &bus.Local{
		Clock: rt.Deps.Clock,
		Go:    rt.goInBackground,
		Deliver: func(ctx context.Context, e *event.Event) error {
			select {
			case <-mounted:
				return rt.dispatch(ctx, e, nil)
			case <-ctx.Done():
				return ctx.Err()
			}
		},
		DeadLetter: func(ctx context.Context, e *event.Event, err error) {
			_ = rt.deadLetter(logs.With(ctx, "event", e.ID(), "type", e.Type()), err.Error())
		},
	}
}

// ServeAlso opens a further port for the life of the process, and gives its address.
func (rt *Runtime) ServeAlso(address string, handler http.Handler) (string, error) {
	server, err := listen(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.ServeHTTP(w, rt.withLogger(r)) }))
	if err != nil {
		return "", err
	}
	rt.goInBackground(func(ctx context.Context) {
		if err := server.serve(ctx, time.Second); err != nil {
			rt.Logger.Errorw("a port was lost", "address", address, "error", err)
		}
	})
	return server.address(), nil
}

// watchPodsThenSweep sweeps only once the watches run, so that no change falls between the two.
// Pools need no watch here: score has its own, and never stops.
func (rt *Runtime) watchPodsThenSweep() {
	deps := rt.Deps
	emit := func(eventType string, data any) {
		if err := deps.Emit(rt.life, eventType, data); err != nil {
			logging.FromContext(rt.life).Warnw("an event is left to sweep", "type", eventType, "error", err)
		}
	}
	for _, namespace := range deps.RunnerNamespaces {
		pods := &kube.Cache[*corev1.Pod, *corev1.Pod]{Parse: podstate.Essence, Changed: func(before, after *corev1.Pod) {
			if after == nil {
				emit(events.ResourceDeleted, before)
			} else if before == nil || before.ResourceVersion != after.ResourceVersion {
				emit(events.ResourceUpdated, after)
			}
		}}
		deps.Go(func(ctx context.Context) { kube.Follow(ctx, pods, deps.Kube.Pods(namespace), v1alpha1.LabelPool) })
		rt.readiness = append(rt.readiness, func(ctx context.Context) error { return pods.WaitFor(ctx, "") })
	}
	readiness := rt.readiness
	deps.Go(func(ctx context.Context) {
		starting, cancel := context.WithTimeout(ctx, sweepEvery)
		defer cancel()
		for _, ready := range readiness {
			_ = ready(starting)
		}
		tick(ctx, deps, func() { emit(events.Ping, struct{}{}) })
	})
}
