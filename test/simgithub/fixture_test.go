package simgithub

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
)

const (
	patience   = 30 * time.Second
	runnersURL = "/orgs/acme/actions/runners"
)

var linux = []string{"linux"}

type fixture struct {
	*Server
	t     *testing.T
	clock *clocktesting.FakeClock
	token string
}

func newFixture(t *testing.T, options Options) *fixture {
	clock := clocktesting.NewFakeClock(time.Now().Truncate(time.Second))
	options.Clock = clock
	f := &fixture{Server: New(options), t: t, clock: clock, token: "token"}
	t.Cleanup(f.Close)
	f.AddToken(f.token)
	return f
}

func (f *fixture) as(token string) *fixture {
	other := *f
	other.token = token
	return &other
}

// response has status 0 if the connection was closed.
type response struct {
	status int
	header http.Header
	body   []byte
}

func (f *fixture) call(method, path string, body any, headerPairs ...string) response {
	request := must(http.NewRequest(method, f.APIURL()+path, bytes.NewReader(mustJSON(body))))
	request.Header.Set("Authorization", "Bearer "+f.token)
	for i := 0; i < len(headerPairs); i += 2 {
		request.Header.Set(headerPairs[i], headerPairs[i+1])
	}
	answer, err := f.http.Client().Do(request)
	if err != nil {
		return response{}
	}
	defer func() { _ = answer.Body.Close() }()
	return response{answer.StatusCode, answer.Header, must(io.ReadAll(answer.Body))}
}

func (f *fixture) get(path string, headerPairs ...string) response {
	return f.call(http.MethodGet, path, nil, headerPairs...)
}

func (f *fixture) delete(path string) response { return f.call(http.MethodDelete, path, nil) }

type jitRequest struct {
	Name   string   `json:"name"`
	Group  int64    `json:"runner_group_id"`
	Labels []string `json:"labels"`
}

func (f *fixture) generate(name string) response {
	return f.call(http.MethodPost, runnersURL+"/generate-jitconfig", jitRequest{name, 1, linux})
}

func decode[T any](t *testing.T, body []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(body, &value); err != nil {
		t.Fatalf("decoding %.200s: %v", body, err)
	}
	return value
}

type process struct {
	t      *testing.T
	id     int64
	config string
	stop   context.CancelCauseFunc
	exit   chan int
}

// launchRunner registers a runner and returns once its process has connected.
func (f *fixture) launchRunner(spec RunnerSpec, behavior RunnerProcess) *process {
	f.t.Helper()
	if spec.Labels == nil {
		spec.Labels = linux
	}
	ctx, stop := context.WithCancelCause(f.t.Context())
	p := &process{t: f.t, stop: stop, exit: make(chan int, 1)}
	p.id, p.config = f.Register(spec)
	behavior.JITConfig = p.config
	go func() { p.exit <- f.Run(ctx, behavior) }()
	eventually(f.t, "the runner connects", func() bool {
		r, _ := f.Runner(spec.Name)
		return !r.OnlineAt.IsZero()
	})
	return p
}

func (p *process) wantExit(code int) {
	p.t.Helper()
	select {
	case got := <-p.exit:
		equal(p.t, "exit code", got, code)
	case <-time.After(patience):
		p.t.Fatal("the runner did not exit")
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}
