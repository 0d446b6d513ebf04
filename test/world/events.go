package world

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"k8s.io/apimachinery/pkg/util/wait"

	"startline.dev/startline/pkg/events"
)

const (
	pollInterval = 25 * time.Millisecond
	// quietPeriod covers the time that a change spends unseen in a watch or a short timer.
	quietPeriod = 500 * time.Millisecond
)

// Reply is the answer to a request.
type Reply struct {
	Status int
	Body   string
}

// NewEvent returns an event from a sender that startline does not know. Data is sent as it is if it
// is a []byte, and else as JSON.
func NewEvent(eventType string, data any) *event.Event {
	e := event.New()
	e.SetID(rand.Text())
	e.SetSource("/test")
	e.SetType(eventType)
	e.SetDataContentType(event.ApplicationJSON)
	var isRaw bool
	if e.DataEncoded, isRaw = data.([]byte); !isRaw {
		encoded, err := json.Marshal(data)
		if err != nil {
			panic(err)
		}
		e.DataEncoded = encoded
	}
	return &e
}

// EventRequest returns a binary-mode request for an event. It does not check the event.
func EventRequest(url string, e *event.Event) *http.Request {
	request := newPost(url, e.DataContentType(), e.Data())
	request.Header.Set("Ce-Specversion", e.SpecVersion())
	request.Header.Set("Ce-Id", e.ID())
	request.Header.Set("Ce-Source", e.Source())
	request.Header.Set("Ce-Type", e.Type())
	if e.Subject() != "" {
		request.Header.Set("Ce-Subject", e.Subject())
	}
	for name, value := range e.Extensions() {
		request.Header.Set("Ce-"+name, fmt.Sprint(value))
	}
	return request
}

// WebhookRequest returns a JSON webhook of a kind, such as workflow_job, signed as GitHub signs it.
func (i *Install) WebhookRequest(kind string, body []byte) *http.Request {
	signature := hmac.New(sha256.New, []byte(i.WebhookSecret))
	signature.Write(body)
	request := newPost(i.WebhookURL, event.ApplicationJSON, body)
	request.Header.Set("X-GitHub-Event", kind)
	request.Header.Set("X-GitHub-Delivery", rand.Text())
	request.Header.Set("X-Hub-Signature-256", "sha256="+hex.EncodeToString(signature.Sum(nil)))
	return request
}

func newPost(url, contentType string, body []byte) *http.Request {
	request, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		panic(err)
	}
	request.Header.Set("Content-Type", contentType)
	return request
}

// URL returns an address that Send takes straight to one of a role's replicas, past the Broker.
func (r Role) URL() string { return "http://" + string(r) + "/" }

// Send sends a request to a loopback address or to a Role.URL.
func (i *Install) Send(ctx context.Context, request *http.Request) (Reply, error) {
	var transport http.RoundTripper = loopbackOnly{i.Services.transport}
	if request.URL.Port() == "" {
		transport = i.Services
	}
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return Reply{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return Reply{response.StatusCode, string(body)}, err
}

// Publish posts an event to the Broker, as any pod could, or to standalone's address for events.
func (i *Install) Publish(ctx context.Context, e *event.Event) error {
	url := Standalone.URL()
	if i.Broker != nil {
		url = i.Broker.URL()
	}
	reply, err := i.Send(ctx, EventRequest(url, e))
	if err == nil && reply.Status >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s was answered with %d %s", e.Type(), reply.Status, reply.Body)
	}
	return err
}

// Ping sends sweep one tick, and waits for its answer but not for the events that it emits.
func (i *Install) Ping(ctx context.Context) error {
	if i.Broker == nil {
		return i.Publish(ctx, NewEvent(events.Ping, struct{}{}))
	}
	return i.Broker.Ping(ctx)
}

// AwaitQuiet returns once nothing has happened for half a second and no webhook, call or event is
// in flight, apart from held ones and timers. An event that waits for a retry is in flight.
func (i *Install) AwaitQuiet(ctx context.Context) error {
	var lastActivity int64
	since := time.Now()
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) {
		if activity := i.activity(); activity != lastActivity || len(i.inFlight()) > 0 {
			lastActivity, since = activity, time.Now()
		}
		return time.Since(since) >= quietPeriod, nil
	})
	if err != nil {
		return fmt.Errorf("still busy, with %v in flight: %w", i.inFlight(), err)
	}
	return nil
}

// activity is a number that grows whenever anything happens.
func (i *Install) activity() int64 {
	count := i.Monitor.changes.Load() + i.Services.callsStarted.Load()
	if i.Broker != nil {
		count += int64(i.Broker.Accepted())
	}
	return count
}

func (i *Install) inFlight() (what []string) {
	if i.GitHub.PendingDeliveries() > 0 {
		what = append(what, "a webhook")
	}
	if i.Nodes.Busy() {
		what = append(what, "a node's write")
	}
	if i.Services.callsOpen.Load() > 0 {
		what = append(what, "a service's call")
	}
	if i.Broker == nil {
		return what
	}
	for _, e := range i.Broker.InFlight() {
		if e.Type() != events.PoolTimer && e.Type() != events.RegistrationDue && !slices.Contains(what, e.Type()) {
			what = append(what, e.Type())
		}
	}
	return what
}

// Activity returns a number that grows whenever anything happens, and whether a service or a node is in
// the middle of a call. With neither, all that is in flight waits for the clock.
func (i *Install) Activity() (count int64, calling bool) {
	return i.activity(), i.Services.callsOpen.Load() > 0 || i.Nodes.Busy()
}
