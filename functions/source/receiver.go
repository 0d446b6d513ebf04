// Package source turns signed GitHub webhooks into CloudEvents.
package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/google/go-github/v60/github"
	"k8s.io/apimachinery/pkg/util/uuid"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/github/webhook"
	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/pkg/runtime/intake"
	"startline.dev/startline/pkg/runtime/logs"
)

// deadline leaves time to tell GitHub of a failure before it hangs up.
const deadline = 9 * time.Second

// Receiver answers GitHub.
type Receiver struct {
	*runtime.Deps
	secrets [][]byte
	bodies  *intake.Budget
}

// New makes a receiver that accepts any of the secrets, which are given one a line. If they are
// optional and there is none, it refuses every webhook.
func New(deps *runtime.Deps, secrets string, optional bool) (*Receiver, error) {
	r := &Receiver{Deps: deps, bodies: intake.NewBudget(intake.BodyBudget)}
	for line := range strings.Lines(strings.TrimPrefix(secrets, "\ufeff")) {
		if secret := strings.TrimSpace(line); secret != "" {
			r.secrets = append(r.secrets, []byte(secret))
		}
	}
	if len(r.secrets) == 0 && !optional {
		return nil, errors.New("GITHUB_WEBHOOK_SECRET is not set: without it anybody could start runners")
	}
	return r, nil
}

// answer is a reply to GitHub, whose text an operator sees among the hook's recent deliveries.
type answer struct {
	status int
	text   string
}

var unsigned = answer{http.StatusUnauthorized, "X-Hub-Signature-256 is missing or wrong: give the webhook the secret in GITHUB_WEBHOOK_SECRET"}

func refusal(err error) answer {
	status := http.StatusBadRequest
	if errors.Is(err, intake.ErrTooLarge) {
		status = http.StatusRequestEntityTooLarge
	} else if errors.Is(err, intake.ErrBusy) {
		status = http.StatusServiceUnavailable
	}
	return answer{status, text.Truncate(err.Error(), 300)}
}

// ServeHTTP succeeds only once the Broker has the event, because GitHub never sends it again.
func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	ctx, cancel := context.WithTimeout(request.Context(), deadline)
	defer cancel()
	a := r.receive(ctx, w, request)
	if a.status >= http.StatusBadRequest {
		logging.FromContext(ctx).Warnw("refused a webhook", "event", deliveryID(request.Header), "status", a.status, "reason", a.text)
	}
	if a.text == "" {
		w.WriteHeader(a.status)
		return
	}
	http.Error(w, a.text, a.status)
}

// receive forwards the body if one of the secrets signed it.
func (r *Receiver) receive(ctx context.Context, w http.ResponseWriter, request *http.Request) answer {
	if len(r.secrets) == 0 {
		return answer{http.StatusUnauthorized, "this install accepts no webhook: it was started without GITHUB_WEBHOOK_SECRET"}
	}
	signature := request.Header.Get(github.SHA256SignatureHeader)
	if !strings.HasPrefix(signature, "sha256=") {
		return unsigned
	}
	body, claim, err := r.bodies.ReadBody(w, request, intake.MaxBodyBytes)
	defer claim.Release()
	if err != nil {
		return refusal(err)
	}
	if !slices.ContainsFunc(r.secrets, func(secret []byte) bool { return github.ValidateSignature(signature, body, secret) == nil }) {
		return unsigned
	}
	return r.forward(ctx, request.Header, body, claim)
}

func (r *Receiver) forward(ctx context.Context, header http.Header, body []byte, claim *intake.Claim) answer {
	switch header.Get(github.EventTypeHeader) {
	case "workflow_job":
	case "ping":
		return answer{http.StatusOK, "pong"}
	case "":
		return answer{http.StatusBadRequest, "X-GitHub-Event is missing"}
	default:
		return answer{http.StatusOK, "ignored: only workflow_job is needed"}
	}
	e, err := toEvent(header, body, claim, r.Clock.Now())
	if err != nil {
		return refusal(err)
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
	news, err := payload.JobUpdate()
	if err != nil {
		return ctx
	}
	return logs.With(ctx, "job", news.Name(), "runner", news.Runner)
}

// toEvent follows the CloudEvents adapter for GitHub. It gives nil for an action that has no event type.
func toEvent(header http.Header, body []byte, claim *intake.Claim, now time.Time) (*event.Event, error) {
	if mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type")); mediaType == "application/x-www-form-urlencoded" {
		form, _ := url.ParseQuery(string(body))
		if !form.Has("payload") {
			return nil, errors.New("the form has no field named payload; send JSON as application/json")
		}
		body = []byte(form.Get("payload"))
	}
	var payload webhook.Payload
	if err := claim.Decode(body, func() error { return json.Unmarshal(body, &payload) }); err != nil {
		return nil, fmt.Errorf("reading the workflow_job payload: %w", err)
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
