package e2e_test

import (
	"context"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	function "startline.dev/startline"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/test/child"
	"startline.dev/startline/test/world"
)

// funcInstance is what Knative's function runtime looks for in the value that New returns.
type funcInstance interface {
	Handle(http.ResponseWriter, *http.Request)
	Start(context.Context, map[string]string) error
	Stop(context.Context) error
	Ready(context.Context) (bool, error)
	Alive(context.Context) (bool, error)
}

// blankSettings hides the settings of whoever runs the test.
func blankSettings(t *testing.T) {
	// Without it, Start would tune the collector of the whole test process.
	t.Setenv("GOGC", "100")
	for _, name := range []string{"ROLE", "K_SINK", "KUBECONFIG", "KUBERNETES_SERVICE_HOST", "SYSTEM_NAMESPACE", "RUNNER_NAMESPACE", "GITHUB_WEBHOOK_SECRET", "LOG_LEVEL"} {
		t.Setenv(name, "")
	}
}

func TestTheRootEntryRunsUnderTheFunctionRuntime(t *testing.T) {
	blankSettings(t)
	w := world.New(t, world.Options{Topology: world.AllInOne, Replicas: map[world.Role]int{world.All: 0}})
	kubeconfig, err := w.Services.Kubeconfig(t.Context(), world.All)
	w.Must(err)
	w.Must(w.Kube.Create(t.Context(), w.NewPool("linux", world.MinRunners(1))))
	var f funcInstance = function.New()
	handle := func(eventType, name string) int {
		recorder := httptest.NewRecorder()
		f.Handle(recorder, world.EventRequest("http://function/", world.NewEvent(eventType, events.Ref{Namespace: w.Namespace, Name: name})))
		return recorder.Code
	}
	if ready, _ := f.Ready(t.Context()); ready {
		t.Error("ready before Start")
	}
	if alive, err := f.Alive(t.Context()); !alive || err != nil {
		t.Errorf("Alive before Start gave %t, %v", alive, err)
	}

	early := make(chan int, 1)
	go func() { early <- handle(events.PoolDue, "linux") }()
	starting, started := context.WithCancel(t.Context())
	w.Must(f.Start(starting, map[string]string{
		"K_SINK": w.Broker.URL(), "KUBECONFIG": kubeconfig, "SYSTEM_NAMESPACE": w.SystemNamespace, "RUNNER_NAMESPACE": w.Namespace, "LOG_LEVEL": "error",
	}))
	started()
	defer func() { w.Must(f.Stop(t.Context())) }()

	if status := <-early; status != http.StatusAccepted {
		t.Fatalf("an event that came during Start was answered with %d", status)
	}
	if ready, err := f.Ready(t.Context()); !ready || err != nil {
		t.Errorf("Ready gave %t, %v", ready, err)
	}
	if status := handle(events.RunnerRequested, w.Runners()[0].Name); status != http.StatusAccepted || len(w.Pods()) != 1 || len(w.Secrets()) != 1 {
		t.Errorf("runner.requested was answered with %d, and made %d pods", status, len(w.Pods()))
	}

	w.Must(f.Stop(t.Context()))
	if ready, _ := f.Ready(t.Context()); ready || handle(events.PoolDue, "linux") != http.StatusServiceUnavailable {
		t.Error("the function is ready, or takes events, after Stop")
	}
}

func TestStartNamesTheVariableThatIsMissing(t *testing.T) {
	sink := map[string]string{"K_SINK": "http://127.0.0.1:1"}
	for _, c := range []struct {
		role    string
		given   map[string]string
		missing string
	}{
		{"source", sink, "GITHUB_WEBHOOK_SECRET"},
		{"source", map[string]string{"GITHUB_WEBHOOK_SECRET": "s3cret"}, "K_SINK"},
		{"standalone", nil, "KUBECONFIG"},
		{"standalone", map[string]string{"GITHUB_WEBHOOK_SECRET": "s3cret"}, "KUBECONFIG"},
		{"", nil, "K_SINK"},
		{"score", sink, "KUBECONFIG"},
		{"provision", sink, "KUBECONFIG"},
		{"reap", sink, "KUBECONFIG"},
		{"sweep", sink, "KUBECONFIG"},
		{"scorer", sink, "ROLE"},
	} {
		blankSettings(t)
		variables := map[string]string{"ROLE": c.role}
		maps.Copy(variables, c.given)
		if err := function.New().Start(t.Context(), variables); err == nil || !strings.Contains(err.Error(), c.missing) {
			t.Errorf("Start with %v gave %v, want an error that names %s", variables, err, c.missing)
		}
	}
}

func TestEveryRoleServesItsHealthChecks(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	for _, role := range []world.Role{world.Source, world.Score, world.Provision, world.Reap, world.Sweep, world.All, world.Standalone} {
		address, err := child.FreeAddress()
		w.Must(err)
		f, err := function.ForRole(string(role), runtime.WithConfig(runtime.Config{
			ListenAddress: address, Sink: w.Broker.URL(), Kubeconfig: w.Kubeconfig, WebhookSecret: w.WebhookSecret,
			SystemNamespace: w.SystemNamespace, RunnerNamespaces: w.RunnerNamespaces, LogLevel: "error",
		}))
		w.Must(err)
		ctx, stop := context.WithCancel(t.Context())
		served := make(chan error, 1)
		go func() { served <- f.Serve(ctx) }()
		get := func(path string) int {
			reply, _ := w.Send(t.Context(), plainRequest(t, http.MethodGet, "http://"+address+path, "", nil))
			return reply.Status
		}

		w.Eventually(string(role)+" to be ready", func() bool { return get("/health/readiness") == http.StatusOK })
		for path, want := range map[string]int{"/health/liveness": http.StatusOK, "/": http.StatusMethodNotAllowed, "/other": http.StatusNotFound} {
			if status := get(path); status != want {
				t.Errorf("%s answered GET %s with %d, want %d", role, path, status, want)
			}
		}
		stop()
		w.Must(<-served)
	}
}
