package bus

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/cloudevents/sdk-go/v2/event"
	"k8s.io/utils/clock"

	"startline.dev/startline/pkg/events"
)

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestTheBrokerGetsTheSameBinaryEventUntilItTakesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ids []string
		broker := Broker{URL: "http://127.0.0.1/", Client: &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
			body, _ := io.ReadAll(r.Body)
			if r.Header.Get("Ce-Type") != events.PoolDue || r.Header.Get("Ce-Kind") != "Pod" || string(body) != `{"namespace":"ci","name":"linux"}` {
				t.Errorf("got %v with %s", r.Header, body)
			}
			ids = append(ids, r.Header.Get("Ce-Id"))
			return &http.Response{StatusCode: []int{500, 429, 202}[len(ids)-1], Body: http.NoBody}, nil
		})}}
		err := Emit(t.Context(), broker, events.PoolDue, events.Ref{Namespace: "ci", Name: "linux"}, ExtensionKind, "Pod")
		if err != nil || len(ids) != 3 || ids[0] == "" || ids[0] != ids[2] {
			t.Errorf("got %v after sending the ids %q", err, ids)
		}
	})
}

func TestAnUnreachableBrokersErrorHasTheCauseButNotTheURL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refused := errors.New("refused")
		broker := Broker{URL: "http://127.0.0.1/?key=hunter2", Client: &http.Client{Transport: transport(func(*http.Request) (*http.Response, error) { return nil, refused })}}
		if err := Emit(t.Context(), broker, events.Ping, struct{}{}); !errors.Is(err, refused) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	})
}

func TestLocalRetriesAsABrokerWould(t *testing.T) {
	for name, c := range map[string]struct {
		err                error
		failures, attempts int
		dead               bool
	}{
		"success":         {nil, 0, 1, false},
		"a passing fault": {io.EOF, 3, 4, false},
		"a lasting fault": {io.EOF, 100, maxRetries + 1, true},
		"a bad event":     {Bad("no name"), 100, 1, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			var background sync.WaitGroup
			attempts, dead := 0, false
			local := &Local{
				Clock: clock.RealClock{},
				Go:    func(work func(context.Context)) { background.Go(func() { work(t.Context()) }) },
				Deliver: func(context.Context, *event.Event) error {
					if attempts++; attempts <= c.failures {
						return c.err
					}
					return nil
				},
				DeadLetter: func(context.Context, *event.Event, error) { dead = true },
			}
			err := Emit(t.Context(), local, events.Ping, struct{}{})
			background.Wait()
			if err != nil || attempts != c.attempts || dead != c.dead || local.pending.Load() != 0 {
				t.Errorf("%s: %v, %d attempts, dead letter = %t, %d pending", name, err, attempts, dead, local.pending.Load())
			}
		})
	}
}

func TestLocalRefusesEventsPastItsLimit(t *testing.T) {
	local, e := &Local{Go: func(func(context.Context)) {}}, new(event.New())
	for i := range maxPending + 1 {
		if err := local.Send(t.Context(), e); (err != nil) != (i == maxPending) {
			t.Fatalf("event %d: %v", i, err)
		}
	}
}

func TestCheckRefAdmitsOnlyNamesInOurNamespaces(t *testing.T) {
	for ref, bad := range map[events.Ref]bool{
		{Namespace: "ci", Name: "linux.large-1"}: false,
		{Namespace: "other", Name: "linux"}:      true,
		{Namespace: "ci"}:                        true,
		{Namespace: "ci", Name: "../pods"}:       true,
		{Namespace: "ci", Name: "a,b=c"}:         true,
	} {
		if err := CheckRef(ref, []string{"ci"}); errors.Is(err, ErrBadEvent) != bad {
			t.Errorf("%s: got %v", ref, err)
		}
	}
}
