package source

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/cloudevents/sdk-go/v2/event"
	"go.uber.org/zap"
	"k8s.io/utils/clock"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github/webhook"
	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/pkg/runtime/intake"
)

const (
	secret = "new secret"
	queued = `{"action":"queued","workflow_job":{"id":1,"name":" build\r\n\"ü\" "},"repository":{"url":"https://api.github.com/repos/acme/web"}}`
)

type sink func(context.Context, *event.Event) error

func (s sink) Send(ctx context.Context, e *event.Event) error { return s(ctx, e) }

func signed(key, kind, body string, form bool) *http.Request {
	contentType := "application/json"
	if form {
		contentType, body = "application/x-www-form-urlencoded; charset=utf-8", url.Values{"payload": {body}}.Encode()
	}
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(body))
	request := httptest.NewRequestWithContext(logging.WithLogger(context.Background(), zap.NewNop().Sugar()), http.MethodPost, "/", strings.NewReader(body))
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("X-GitHub-Event", kind)
	request.Header.Set("X-GitHub-Delivery", "delivery-1")
	request.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	return request
}

func answerTo(t *testing.T, request *http.Request, broker sink) int {
	r, err := New(&runtime.Deps{Clock: clock.RealClock{}, Sink: broker}, "\ufeffold secret\r\n\r\n"+secret+"\n", false)
	if err != nil {
		t.Fatal(err)
	}
	recorder := httptest.NewRecorder()
	r.ServeHTTP(recorder, request)
	return recorder.Code
}

func receive(t *testing.T, request *http.Request) (status int, sent *event.Event) {
	status = answerTo(t, request, func(_ context.Context, e *event.Event) error {
		sent = e
		return nil
	})
	return status, sent
}

func TestOnlyASignedJobBecomesAnEvent(t *testing.T) {
	edited := func(r *http.Request, edit func(*http.Request)) *http.Request {
		edit(r)
		return r
	}
	job := func(body string) *http.Request { return signed(secret, "workflow_job", body, false) }
	atLimit := queued + strings.Repeat(" ", intake.MaxBodyBytes-len(queued))
	for name, c := range map[string]struct {
		request *http.Request
		want    int
	}{
		"JSON":               {job(queued), 202},
		"a form":             {signed(secret, "workflow_job", queued, true), 202},
		"the other secret":   {signed("old secret", "workflow_job", queued, false), 202},
		"a body of 25 MB":    {signed(secret, "ping", atLimit, false), 200},
		"one byte more":      {edited(job(atLimit+" "), func(r *http.Request) { r.ContentLength = -1 }), 413},
		"a huge length":      {edited(job(queued), func(r *http.Request) { r.ContentLength = 1 << 40 }), 413},
		"the empty secret":   {signed("", "workflow_job", queued, false), 401},
		"an unsigned ping":   {edited(signed(secret, "ping", "{}", false), func(r *http.Request) { r.Header.Del("X-Hub-Signature-256") }), 401},
		"a garbled hash":     {edited(job(queued), func(r *http.Request) { r.Header.Set("X-Hub-Signature-256", "sha256=zz") }), 401},
		"a million labels":   {job(`{"workflow_job":{"labels":[""` + strings.Repeat(`,""`, 1e6) + `]}}`), 413},
		"ping":               {signed(secret, "ping", "{}", true), 200},
		"another kind":       {signed(secret, "workflow_run", queued, false), 200},
		"a waiting job":      {job(strings.Replace(queued, "queued", "waiting", 1)), 200},
		"no kind":            {signed(secret, "", queued, false), 400},
		"no body":            {job(""), 400},
		"no job":             {job(`{"action":"queued"}`), 400},
		"JSON called a form": {edited(job(queued), func(r *http.Request) { r.Header.Set("Content-Type", "application/x-www-form-urlencoded") }), 400},
	} {
		if status, sent := receive(t, c.request); status != c.want || (sent != nil) != (c.want == http.StatusAccepted) {
			t.Errorf("%s: answered %d, sent = %t; want %d", name, status, sent != nil, c.want)
		}
	}
}

func TestTheEventsAttributesComeFromTheWebhook(t *testing.T) {
	_, e := receive(t, signed(secret, "workflow_job", queued, true))
	if e.ID() != "delivery-1" || e.Type() != events.JobQueued || e.Source() != "https://api.github.com/repos/acme/web" || e.Subject() != `build  "ü"` || string(e.Data()) != queued {
		t.Errorf("sent %v", e)
	}
}

func TestGitHubHearsOfAHangingBrokerBeforeItHangsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		status := answerTo(t, signed(secret, "workflow_job", queued, false), func(ctx context.Context, _ *event.Event) error {
			<-ctx.Done()
			return ctx.Err()
		})
		if status != http.StatusServiceUnavailable || time.Since(start) >= 10*time.Second {
			t.Errorf("answered %d after %s", status, time.Since(start))
		}
	})
}

func TestABlankSecretIsNoSecret(t *testing.T) {
	if _, err := New(&runtime.Deps{}, "\ufeff \r\n", false); err == nil || !strings.Contains(err.Error(), "GITHUB_WEBHOOK_SECRET") {
		t.Errorf("got %v", err)
	}
}

func TestGitHubsOwnExamplesPassUnchanged(t *testing.T) {
	files, _ := filepath.Glob("../../../shared/payloads/*.json")
	if len(files) == 0 {
		t.Skip("GitHub's example payloads are not at hand")
	}
	for _, file := range files {
		body, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		action, _, _ := strings.Cut(filepath.Base(file), ".")
		for _, form := range []bool{false, true} {
			status, e := receive(t, signed(secret, "workflow_job", string(body), form))
			if action == "waiting" && status == http.StatusOK && e == nil {
				continue
			}
			var payload webhook.Payload
			if e == nil || e.Type() != "com.github.workflow_job."+action || string(e.Data()) != string(body) || e.DataAs(&payload) != nil {
				t.Fatalf("%s: answered %d, sent %v", file, status, e)
			}
			if news, err := payload.JobUpdate(); err != nil || news.Job.Host != "github.com" || len(news.Job.Labels) == 0 {
				t.Errorf("%s: read %+v, %v", file, news, err)
			}
		}
	}
}

func FuzzASignedBodyIsRefusedOrBecomesAValidEvent(f *testing.F) {
	f.Add(queued, false)
	f.Add(queued, true)
	f.Add(strings.Replace(queued, "acme/web", strings.Repeat("%20", 100), 1), false)
	f.Add(strings.Replace(queued, "acme/web", strings.Repeat("ü", 100)+"x", 1), false)
	f.Fuzz(func(t *testing.T, body string, form bool) {
		status, e := receive(t, signed(secret, "workflow_job", body, form))
		if (e != nil) != (status == http.StatusAccepted) || status > http.StatusBadRequest {
			t.Fatalf("answered %d, sent %v", status, e)
		}
		if e == nil {
			return
		}
		if err := e.Validate(); err != nil || !json.Valid(e.Data()) || strings.ContainsFunc(e.Source()+e.Subject(), unicode.IsControl) {
			t.Errorf("sent %v: %v", e, err)
		}
	})
}
