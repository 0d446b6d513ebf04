package runtime

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"

	"github.com/go-logr/logr"
	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/bus"
	"startline.dev/startline/pkg/runtime/intake"
	"startline.dev/startline/pkg/runtime/logs"
)

// Runtime is what the roles of one process share. A Role takes from it what it needs.
type Runtime struct {
	Config Config
	// Deps has its Sink after NeedSink, and its Kube after NeedCluster, which also sets GitHub.
	Deps   *Deps
	GitHub *github.Clients
	Logger *zap.SugaredLogger

	wrap            func(http.RoundTripper) http.RoundTripper
	public          http.Handler
	bodies          *intake.Budget
	routes          map[string]route
	countDeadLetter func(context.Context) error
	eventsAddress   string
	readiness       []func(context.Context) error
	flushes         []func(context.Context)

	life       context.Context
	end, close func()
	// running guards background against Go after stop.
	running    sync.RWMutex
	background sync.WaitGroup
}

func (f *Function) newRuntime(ctx context.Context, variables map[string]string) (*Runtime, error) {
	rt := &Runtime{Logger: f.logger, wrap: f.wrap, routes: map[string]route{}, bodies: intake.NewBudget(intake.BodyBudget)}
	var err error
	if f.config != nil {
		rt.Config = *f.config
	} else if rt.Config, err = readConfig(variables); err != nil {
		return nil, err
	} else {
		tuneMemory()
	}
	if err := rt.Config.tidy(); err != nil {
		return nil, err
	}
	if rt.Logger == nil {
		if rt.Logger, err = logs.New(rt.Config.LogLevel); err != nil {
			return nil, err
		}
	}
	// client-go logs through the context too.
	ctx = logr.NewContext(logging.WithLogger(context.WithoutCancel(ctx), rt.Logger), zapr.NewLogger(rt.Logger.Desugar()))
	rt.life, rt.end = context.WithCancel(ctx)
	closing, closeNow := context.WithCancel(rt.life)
	rt.close = closeNow
	rt.Deps = &Deps{
		Clock: f.clock, SystemNamespace: rt.Config.SystemNamespace, RunnerNamespaces: rt.Config.RunnerNamespaces,
		Go: rt.goInBackground, Closing: closing.Done(),
	}
	rt.public = PostOnly(rt.serveEvent)
	return rt, nil
}

func (rt *Runtime) withLogger(r *http.Request) *http.Request {
	return r.WithContext(logging.WithLogger(r.Context(), rt.Logger))
}

func (rt *Runtime) goInBackground(work func(context.Context)) {
	rt.running.RLock()
	defer rt.running.RUnlock()
	if rt.life.Err() == nil {
		rt.background.Go(func() { work(rt.life) })
	}
}

func (rt *Runtime) stop(ctx context.Context) {
	rt.close()
	for _, flush := range rt.flushes {
		flush(logging.WithLogger(ctx, rt.Logger))
	}
	rt.running.Lock()
	rt.end()
	rt.running.Unlock()
	rt.background.Wait()
	_ = rt.Logger.Sync()
}

// NeedSink connects to the Broker, unless the process has a bus of its own.
func (rt *Runtime) NeedSink() error {
	if rt.Deps.Sink != nil {
		return nil
	}
	if err := rt.Config.checkSink(); err != nil {
		return err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	// A proxy is for GitHub; the Broker is inside the cluster.
	transport.Proxy, transport.MaxIdleConns, transport.MaxIdleConnsPerHost = nil, 64, 64
	rt.Deps.Sink = bus.Broker{URL: rt.Config.Sink, Client: &http.Client{Transport: rt.wrap(transport)}}
	rt.goInBackground(func(ctx context.Context) {
		<-ctx.Done()
		transport.CloseIdleConnections()
	})
	return nil
}

// NeedCluster makes the clients of the API server and of GitHub, whose credentials are in the cluster.
func (rt *Runtime) NeedCluster() error {
	if rt.Deps.Kube != nil {
		return nil
	}
	config, err := restConfig(rt.Config.Kubeconfig)
	if err != nil {
		return fmt.Errorf("no cluster: set KUBECONFIG, or run in a pod with a service account: %w", err)
	}
	config.Wrap(rt.wrap)
	if rt.Deps.Kube, err = kube.New(config); err != nil {
		return err
	}
	rt.GitHub = github.New(github.Options{
		Kube: rt.Deps.Kube, Namespace: rt.Config.SystemNamespace, Clock: rt.Deps.Clock, WritesPerMinute: rt.Config.WritesPerMinute, Wrap: rt.wrap,
	})
	return nil
}

// restConfig never falls back on ~/.kube/config: a service should not act on whatever cluster that names.
func restConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		return rest.InClusterConfig()
	}
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}
	if files := filepath.SplitList(kubeconfig); len(files) > 1 {
		rules = &clientcmd.ClientConfigLoadingRules{Precedence: files}
	}
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
}

// NeedSinkAndCluster makes all that a function needs.
func (rt *Runtime) NeedSinkAndCluster() error {
	if err := rt.NeedSink(); err != nil {
		return err
	}
	return rt.NeedCluster()
}

// Serve has the function's own port answered by a handler, in place of taking CloudEvents.
func (rt *Runtime) Serve(handler http.Handler) { rt.public = handler }

// ReadyAfter keeps the function unready until wait returns nil.
func (rt *Runtime) ReadyAfter(wait func(context.Context) error) {
	rt.readiness = append(rt.readiness, wait)
}

// OnStop runs flush when the function stops, while it can still reach the API server.
func (rt *Runtime) OnStop(flush func(context.Context)) { rt.flushes = append(rt.flushes, flush) }

// OnDeadLetter has count called for each event that ran out of retries.
func (rt *Runtime) OnDeadLetter(count func(context.Context) error) { rt.countDeadLetter = count }
