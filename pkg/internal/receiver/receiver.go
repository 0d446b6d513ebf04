// Package receiver turns signed GitHub webhooks into CloudEvents.
package receiver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/google/go-github/v60/github"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/uuid"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/internal/install"
	"startline.dev/startline/pkg/internal/logs"
	"startline.dev/startline/pkg/internal/text"
	"startline.dev/startline/pkg/internal/webhook"
)

const (
	// MaxBodyBytes is GitHub's own limit.
	MaxBodyBytes = 25 << 20
	// A body is in memory before its signature is known, so only a few large ones are read at a time.
	largeBodyBytes = 256 << 10
	maxLargeBodies = 2
	// deadline leaves time to tell GitHub of a failure before it hangs up.
	deadline = 9 * time.Second
)

// Receiver answers GitHub.
type Receiver struct {
	*install.Install
	secrets [][]byte
	large   *semaphore.Weighted
}

// New makes a receiver that accepts any of the secrets, which are given one a line.
func New(in *install.Install, secrets string) (*Receiver, error) {
	r := &Receiver{Install: in, large: semaphore.NewWeighted(maxLargeBodies)}
	for line := range strings.Lines(strings.TrimPrefix(secrets, "\ufeff")) {
		if secret := strings.TrimSpace(line); secret != "" {
			r.secrets = append(r.secrets, []byte(secret))
		}
	}
	if len(r.secrets) == 0 {
		return nil, errors.New("GITHUB_WEBHOOK_SECRET is not set: without it anybody could start runners")
	}
	return r, nil
}

// answer is a reply to GitHub, whose text an operator sees among the hook's recent deliveries.
type answer struct {
	status int
	text   string
}

var (
	unsigned = answer{http.StatusUnauthorized, "X-Hub-Signature-256 is missing or wrong: give the webhook the secret in GITHUB_WEBHOOK_SECRET"}
	tooLarge = answer{http.StatusRequestEntityTooLarge, "the body is over 25 MB"}
)

// ServeHTTP succeeds only once the Broker has the event, because GitHub never sends it again.
func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	ctx, cancel := context.WithTimeout(request.Context(), deadline)
	defer cancel()
	body, a := r.readSigned(ctx, request)
	if body != nil {
		a = r.forward(ctx, request.Header, body)
	}
	if a.status >= http.StatusBadRequest {
		logging.FromContext(ctx).Warnw("refused a webhook", "event", deliveryID(request.Header), "status", a.status, "reason", a.text)
	}
	if a.text == "" {
		w.WriteHeader(a.status)
		return
	}
	http.Error(w, a.text, a.status)
}

// readSigned gives the body if one of the secrets signed it, and else the refusal.
func (r *Receiver) readSigned(ctx context.Context, request *http.Request) ([]byte, answer) {
	signature := request.Header.Get(github.SHA256SignatureHeader)
	if request.ContentLength > MaxBodyBytes {
		return nil, tooLarge
	}
	if !strings.HasPrefix(signature, "sha256=") {
		return nil, unsigned
	}
	body, err := io.ReadAll(io.LimitReader(request.Body, largeBodyBytes))
	if err == nil && len(body) == largeBodyBytes {
		if r.large.Acquire(ctx, 1) != nil {
			return nil, answer{http.StatusServiceUnavailable, "too many large bodies at once"}
		}
		defer r.large.Release(1)
		var rest []byte
		rest, err = io.ReadAll(io.LimitReader(request.Body, MaxBodyBytes-largeBodyBytes+1))
		body = append(body, rest...)
	}
	switch {
	case err != nil:
		return nil, answer{http.StatusBadRequest, "the body could not be read"}
	case len(body) > MaxBodyBytes:
		return nil, tooLarge
	case !slices.ContainsFunc(r.secrets, func(secret []byte) bool { return github.ValidateSignature(signature, body, secret) == nil }):
		return nil, unsigned
	}
	return body, answer{}
}

func (r *Receiver) forward(ctx context.Context, header http.Header, body []byte) answer {
	switch header.Get(github.EventTypeHeader) {
	case "workflow_job":
	case "ping":
		return answer{http.StatusOK, "pong"}
	case "":
		return answer{http.StatusBadRequest, "X-GitHub-Event is missing"}
	default:
		return answer{http.StatusOK, "ignored: only workflow_job is needed"}
	}
	e, err := toEvent(header, body, r.Clock.Now())
	if err != nil {
		return answer{http.StatusBadRequest, text.Truncate(err.Error(), 300)}
	}
	if e == nil {
		return answer{http.StatusOK, "ignored: this action needs no runner"}
	}
	if err := r.Sink.Send(ctx, e); err != nil {
		logging.FromContext(aboutJob(ctx, e)).Errorw("lost a webhook; sweep will look for its job", "error", err)
		return answer{http.StatusServiceUnavailable, "the Broker did not take the event"}
	}
	return answer{status: http.StatusAccepted}
}

func aboutJob(ctx context.Context, e *event.Event) context.Context {
	ctx = logs.With(ctx, "event", e.ID(), "type", e.Type())
	var payload webhook.Payload
	_ = e.DataAs(&payload) // toEvent has read the same bytes.
	news, err := payload.News()
	if err != nil {
		return ctx
	}
	return logs.With(ctx, "job", news.Name(), "runner", news.Runner)
}

// toEvent follows the CloudEvents adapter for GitHub. It gives nil for an action that has no event type.
func toEvent(header http.Header, body []byte, now time.Time) (*event.Event, error) {
	if mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type")); mediaType == "application/x-www-form-urlencoded" {
		form, _ := url.ParseQuery(string(body))
		if !form.Has("payload") {
			return nil, errors.New("the form has no field named payload; send JSON as application/json")
		}
		body = []byte(form.Get("payload"))
	}
	var payload webhook.Payload
	if err := json.Unmarshal(body, &payload); err != nil {
		return nil, errors.New("not a workflow_job payload: " + err.Error())
	}
	if payload.Action != "" && payload.EventType() == "" {
		return nil, nil
	}
	if err := payload.CheckJob(); err != nil {
		return nil, err
	}
	e := event.New()
	e.SetID(cmp.Or(deliveryID(header), string(uuid.NewUUID())))
	e.SetType(payload.EventType())
	e.SetTime(now)
	e.SetSource("github")
	if u, err := url.Parse(headerText(payload.Repository.URL)); err == nil && u.Host != "" {
		e.SetSource(u.String())
	}
	if subject := headerText(payload.Job.Name); subject != "" {
		e.SetSubject(subject)
	}
	e.SetDataContentType(event.ApplicationJSON)
	e.DataEncoded = body
	return &e, nil
}

func deliveryID(header http.Header) string { return headerText(header.Get(github.DeliveryIDHeader)) }

// headerText makes a user's text fit an HTTP header, which every attribute becomes.
func headerText(s string) string { return strings.TrimSpace(text.Truncate(text.Line(s), 256)) }
