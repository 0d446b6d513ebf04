// Package runtime runs a role's handlers, as a Knative function or as a server of its own. It knows no role.
package runtime

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"k8s.io/utils/clock"

	"startline.dev/startline/pkg/runtime/bus"
	"startline.dev/startline/pkg/runtime/intake"
)

// Role adds one service's handlers to a runtime.
type Role func(*Runtime) error

// Option changes a Function, for tests and for programs that embed one.
type Option func(*Function)

// WithConfig replaces the environment.
func WithConfig(config Config) Option { return func(f *Function) { f.config = &config } }

// WithClock replaces the real clock.
func WithClock(c clock.Clock) Option { return func(f *Function) { f.clock = c } }

// WithLogger replaces the logger, which writes JSON to standard error.
func WithLogger(logger *zap.SugaredLogger) Option { return func(f *Function) { f.logger = logger } }

// WithTransport wraps every outgoing call: to Kubernetes, GitHub and the Broker.
func WithTransport(wrap func(http.RoundTripper) http.RoundTripper) Option {
	return func(f *Function) { f.wrap = wrap }
}

// Function has the methods that Knative's Go function runtime calls.
type Function struct {
	role   Role
	config *Config
	clock  clock.Clock
	logger *zap.SugaredLogger
	wrap   func(http.RoundTripper) http.RoundTripper

	runtime atomic.Pointer[Runtime]
	started chan struct{}
	start   sync.Once
}

// New makes a function. Nothing is read or opened before Start.
func New(role Role, options ...Option) *Function {
	f := &Function{role: role, clock: clock.RealClock{}, started: make(chan struct{}), wrap: func(t http.RoundTripper) http.RoundTripper { return t }}
	for _, option := range options {
		option(f)
	}
	return f
}

// Start reads the settings and starts the role. The variables take precedence over the environment.
func (f *Function) Start(ctx context.Context, variables map[string]string) error {
	err := errors.New("the function has been started before")
	f.start.Do(func() {
		defer close(f.started)
		var rt *Runtime
		if rt, err = f.newRuntime(ctx, variables); err != nil {
			return
		}
		if err = f.role(rt); err != nil {
			rt.stop(ctx)
			return
		}
		f.runtime.Store(rt)
	})
	return err
}

// Stop finishes deferred work, and ends the function's goroutines.
func (f *Function) Stop(ctx context.Context) error {
	if rt := f.runtime.Swap(nil); rt != nil {
		rt.stop(ctx)
	}
	return nil
}

// Ready tells whether the function has started, and has seen the cluster's objects if it needs them.
func (f *Function) Ready(ctx context.Context) (bool, error) {
	intake.LimitHeaders(ctx)
	rt := f.runtime.Load()
	if rt == nil {
		return false, nil
	}
	// Waiting a little answers a cold start's first probe, where refusing would cost a probe period.
	ctx, cancel := context.WithTimeout(ctx, 800*time.Millisecond)
	defer cancel()
	for _, ready := range rt.readiness {
		if ready(ctx) != nil {
			return false, nil
		}
	}
	return true, nil
}

// Alive is always true: a restart mends no fault of the API server's or GitHub's.
func (f *Function) Alive(context.Context) (bool, error) { return true, nil }

// Handle takes a webhook or a CloudEvent, whichever the role is for.
func (f *Function) Handle(w http.ResponseWriter, r *http.Request) {
	// The function runtime serves while Start still runs.
	select {
	case <-f.started:
	case <-r.Context().Done():
	case <-time.After(2 * time.Second):
	}
	rt := f.runtime.Load()
	if rt == nil {
		http.Error(w, "not running", http.StatusServiceUnavailable)
		return
	}
	intake.Guard(rt.public).ServeHTTP(w, rt.withLogger(r))
}

// EventsAddress is where a started standalone function takes CloudEvents.
func (f *Function) EventsAddress() string {
	if rt := f.runtime.Load(); rt != nil {
		return rt.eventsAddress
	}
	return ""
}

// Serve starts the function and serves it, with its health checks, until ctx ends.
func (f *Function) Serve(ctx context.Context) error {
	if err := f.Start(ctx, nil); err != nil {
		return err
	}
	rt := f.runtime.Load()
	defer func() {
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_ = f.Stop(stopping)
	}()
	mux := http.NewServeMux()
	mux.Handle("GET /health/readiness", probe(f.Ready))
	mux.Handle("GET /health/liveness", probe(f.Alive))
	mux.HandleFunc("/", f.Handle)
	server, err := listen(rt.Config.ListenAddress, mux)
	if err != nil {
		return fmt.Errorf("LISTEN_ADDRESS: %w", err)
	}
	rt.Logger.Infow("listening", "address", server.address())
	defer context.AfterFunc(ctx, rt.close)()
	return server.serve(ctx, bus.HandlerTime)
}

func probe(check func(context.Context) (bool, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if ok, _ := check(r.Context()); !ok {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
		}
	}
}
