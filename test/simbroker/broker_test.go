package simbroker_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simbroker"
	"startline.dev/startline/test/simclock"
)

// subscribers answers for score as it is told to, and accepts everything for the others.
type subscribers struct {
	status int
	header http.Header
	body   string

	mu   sync.Mutex
	last map[string]http.Header
}

func (s *subscribers) RoundTrip(request *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last[request.URL.Host] = request.Header
	if request.URL.Host != "score" {
		return &http.Response{StatusCode: http.StatusAccepted, Body: http.NoBody}, nil
	}
	return &http.Response{StatusCode: s.status, Header: s.header, Body: io.NopCloser(strings.NewReader(s.body))}, nil
}

type fixture struct {
	*simbroker.Broker
	t     *testing.T
	clock *simclock.Clock
}

func start(t *testing.T, s *subscribers) fixture {
	t.Helper()
	manifests, err := simbroker.ReadManifests("../../eventing")
	if err != nil {
		t.Fatal(err)
	}
	s.last = map[string]http.Header{}
	clock := simclock.New()
	broker, err := simbroker.Start(simbroker.Config{Manifests: manifests, Subscribers: s, Clock: clock})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Stop)
	return fixture{broker, t, clock}
}

func eventHeader(eventType string) http.Header {
	return http.Header{"Ce-Specversion": {"1.0"}, "Ce-Id": {"1"}, "Ce-Source": {"/test"}, "Ce-Type": {eventType}}
}

func (f fixture) post(eventType string, wantStatus int) {
	f.t.Helper()
	request, err := http.NewRequest(http.MethodPost, f.URL(), http.NoBody)
	if err != nil {
		f.t.Fatal(err)
	}
	request.Header = eventHeader(eventType)
	request.Header.Set("Authorization", "private")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		f.t.Fatal(err)
	}
	if err := response.Body.Close(); err != nil || response.StatusCode != wantStatus {
		f.t.Fatalf("the Broker answered %d (%v), want %d", response.StatusCode, err, wantStatus)
	}
}

// drain hurries every retry along.
func (f fixture) drain() {
	for len(f.InFlight()) > 0 {
		f.clock.Advance(time.Minute)
		time.Sleep(time.Millisecond)
	}
}

func TestAnswersDecideRetriesAndDeadLetters(t *testing.T) {
	for name, tc := range map[string]struct {
		score          *subscribers
		retried        bool
		deadLetterCode string
		violation      bool
	}{
		"accepted":      {score: &subscribers{status: 202}},
		"stray body":    {score: &subscribers{status: 200, body: "ok"}, retried: true, deadLetterCode: "502"},
		"passing fault": {score: &subscribers{status: 503}, retried: true, deadLetterCode: "503"},
		"conflict":      {score: &subscribers{status: 409}, retried: true, deadLetterCode: "409"},
		"bad event":     {score: &subscribers{status: 400}, deadLetterCode: "400"},
		"long error":    {score: &subscribers{status: 400, body: strings.Repeat("x", 513)}, deadLetterCode: "400", violation: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, tc.score)
			f.post(events.PoolDue, http.StatusAccepted)
			f.drain()
			if attempts := len(f.Deliveries("score")); attempts == 0 || (attempts > 1) != tc.retried {
				t.Errorf("%d attempts, want retries: %v", attempts, tc.retried)
			}
			if code := tc.score.last["sweep"].Get("Ce-Knativeerrorcode"); code != tc.deadLetterCode {
				t.Errorf("the dead letter has code %q, want %q", code, tc.deadLetterCode)
			}
			if violations := f.Violations(); (len(violations) > 0) != tc.violation {
				t.Errorf("violations: %v", violations)
			}
			if header := tc.score.last["score"]; header.Get("Authorization") != "" || header.Get("Prefer") != "reply" {
				t.Errorf("score got the headers %v", header)
			}
		})
	}
}

func TestReplyLoopEndsWithItsTTL(t *testing.T) {
	f := start(t, &subscribers{status: 200, header: eventHeader(events.PoolDue)})
	f.post(events.PoolDue, http.StatusAccepted)
	f.drain()
	if rounds, dead := len(f.Deliveries("score")), len(f.DeadLetters()); rounds != 255 || dead != 1 {
		t.Errorf("%d rounds and %d dead letters, want 255 and 1", rounds, dead)
	}
}

func TestFaults(t *testing.T) {
	every := simbroker.OfType()
	for name, tc := range map[string]struct {
		faults     simbroker.Faults
		then       func(*simbroker.Broker)
		deliveries int
	}{
		"copies":   {faults: simbroker.Faults{Copies: 3, MaxDelay: time.Hour}, deliveries: 3},
		"dropped":  {faults: simbroker.Faults{Drop: every}},
		"all lost": {faults: simbroker.Faults{DropRate: 1}},
		"held":     {faults: simbroker.Faults{Hold: every}},
		"released": {faults: simbroker.Faults{Hold: every}, then: (*simbroker.Broker).Release, deliveries: 1},
		"restart":  {faults: simbroker.Faults{Delay: time.Hour}, then: (*simbroker.Broker).Restart},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, &subscribers{})
			f.SetFaults(tc.faults)
			f.post(events.RunnerRetired, http.StatusAccepted)
			if tc.then != nil {
				tc.then(f.Broker)
			}
			f.drain()
			if got := len(f.Deliveries("reap")); got != tc.deliveries {
				t.Errorf("%d deliveries, want %d", got, tc.deliveries)
			}
			if err := f.Ping(t.Context()); err != nil || len(f.Deliveries("sweep")) != 1 {
				t.Errorf("the ping was not delivered once: %v", err)
			}
		})
	}
}

func TestInvalidEventIsRefused(t *testing.T) {
	start(t, &subscribers{}).post("", http.StatusBadRequest)
}

func TestFieldThatIsNotSimulatedIsRefused(t *testing.T) {
	shipped, err := simbroker.ReadManifests("../../eventing")
	if err != nil {
		t.Fatal(err)
	}
	extra, err := controlplane.Decode([]byte(`{"apiVersion": "eventing.knative.dev/v1", "kind": "Trigger", "spec": {"filters": [{"cesql": "true"}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := simbroker.Start(simbroker.Config{Manifests: slices.Concat(shipped, extra)}); err == nil || !strings.Contains(err.Error(), "cesql") {
		t.Errorf("got %v, want an error that names the field", err)
	}
}
