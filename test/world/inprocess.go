package world

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	function "startline.dev/startline"
	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/test/child"
)

const anyLoopbackPort = "127.0.0.1:0"

var errKilled = errors.New("the replica was killed")

// startInProcess drives a function through the methods that the function runtime calls.
func (s *Services) startInProcess(ctx context.Context, role Role) (*Replica, error) {
	env, err := s.environment(ctx, role)
	if err != nil {
		return nil, err
	}
	config, err := s.config(role, env)
	if err != nil {
		return nil, err
	}
	log, err := s.openLog(role)
	if err != nil {
		return nil, err
	}
	var killed atomic.Bool
	instance, err := function.ForRole(string(role),
		runtime.WithConfig(config),
		runtime.WithClock(s.install.Clock),
		runtime.WithLogger(newLogger(log, &killed)),
		runtime.WithTransport(func(next http.RoundTripper) http.RoundTripper { return &outgoing{s, role, &killed, next} }))
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	server := &http.Server{Handler: functionHandler(instance), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It returns when the server is closed.

	replica := &Replica{URL: "http://" + listener.Addr().String()}
	replica.stop = func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*stopGrace)
		defer cancel()
		// As in the runtime, the function is stopped whatever becomes of the open requests.
		if err := errors.Join(server.Shutdown(ctx), instance.Stop(ctx)); err != nil && !killed.Load() {
			_, _ = fmt.Fprintln(log, "stop:", err)
		}
		_ = log.Close()
	}
	// Goroutines cannot be killed, so the replica is cut off from everything and then winds down.
	replica.kill = func() {
		killed.Store(true)
		_ = server.Close()
		go replica.stop()
	}
	if err := instance.Start(context.WithoutCancel(ctx), env); err != nil {
		replica.kill()
		return nil, err
	}
	replica.EventsURL = replica.URL
	switch role {
	case Standalone:
		replica.EventsURL, replica.MetricsURL = "http://"+instance.EventsAddress(), "http://"+config.MetricsAddress+"/metrics"
	case Exporter:
		replica.MetricsURL = replica.URL + "/metrics"
	}
	return replica, s.awaitReady(ctx, role, replica, nil)
}

func (s *Services) config(role Role, env map[string]string) (config runtime.Config, err error) {
	config = runtime.Config{
		EventsAddress:    anyLoopbackPort,
		Sink:             env["K_SINK"],
		Kubeconfig:       env["KUBECONFIG"],
		SystemNamespace:  env["SYSTEM_NAMESPACE"],
		RunnerNamespaces: strings.Split(env["RUNNER_NAMESPACE"], ","),
		WebhookSecret:    env["GITHUB_WEBHOOK_SECRET"],
		WritesPerMinute:  s.install.options.WritesPerMinute,
	}
	if role == Standalone {
		config.MetricsAddress, err = child.FreeAddress()
	}
	if configure := s.install.options.Configure; configure != nil {
		configure(role, &config)
	}
	return config, err
}

func functionHandler(instance *runtime.Function) http.Handler {
	probe := func(check func(context.Context) (bool, error)) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if healthy, err := check(r.Context()); err != nil || !healthy {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/", instance.Handle)
	mux.Handle("/health/readiness", probe(instance.Ready))
	mux.Handle("/health/liveness", probe(instance.Alive))
	return mux
}

func newLogger(log io.Writer, killed *atomic.Bool) *zap.SugaredLogger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.TimeEncoderOfLayout("15:04:05.000")
	// Below debug, which no setting reaches, client-go logs every body.
	whileAlive := zap.LevelEnablerFunc(func(level zapcore.Level) bool { return level >= zapcore.DebugLevel && !killed.Load() })
	core := zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.AddSync(log), whileAlive)
	return zap.New(core, zap.ErrorOutput(zapcore.AddSync(io.Discard))).Sugar()
}

// outgoing carries one replica's calls.
type outgoing struct {
	services *Services
	role     Role
	killed   *atomic.Bool
	next     http.RoundTripper
}

func (o *outgoing) RoundTrip(request *http.Request) (*http.Response, error) {
	if o.killed.Load() {
		return nil, errKilled
	}
	if !IsWatch(request) && !IsPoll(request) && !IsRenewal(request) {
		o.services.callsStarted.Add(1)
		o.services.callsOpen.Add(1)
		defer o.services.callsOpen.Add(-1)
	}
	o.services.mu.Lock()
	interceptor := o.services.interceptors[o.role]
	o.services.mu.Unlock()
	if interceptor == nil {
		return loopbackOnly{o.next}.RoundTrip(request)
	}
	return interceptor(request, loopbackOnly{o.next})
}

// loopbackOnly keeps a mistaken test, or a fault in the product, from calling the real GitHub.
type loopbackOnly struct{ next http.RoundTripper }

func (l loopbackOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if host := request.URL.Hostname(); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("%s is outside the test world", host)
	}
	return l.next.RoundTrip(request)
}
