package bus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"k8s.io/apimachinery/pkg/util/wait"
)

// resend rides out a blip within GitHub's ten seconds. A repeat is harmless: handlers are idempotent.
var resend = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 3, Jitter: 0.2, Steps: 4}

// Broker is a Sink at an HTTP address.
type Broker struct {
	URL    string
	Client *http.Client
}

// Send posts the event in binary mode, and succeeds only once the Broker has it.
func (b Broker) Send(ctx context.Context, e *event.Event) error {
	var failure error
	err := wait.ExponentialBackoffWithContext(ctx, resend, func(ctx context.Context) (bool, error) {
		failure = b.post(ctx, e)
		return failure == nil, nil
	})
	if err == nil {
		return nil
	}
	if failure == nil {
		failure = err
	}
	return fmt.Errorf("sending %s to the Broker: %w", e.Type(), failure)
}

func (b Broker) post(ctx context.Context, e *event.Event) error {
	request, err := cehttp.NewHTTPRequestFromEvent(ctx, b.URL, *e)
	if err != nil {
		return err
	}
	response, err := b.Client.Do(request)
	if urlError, ok := errors.AsType[*url.Error](err); ok {
		return urlError.Err
	} else if err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, 4096))
	_ = response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return nil
}
