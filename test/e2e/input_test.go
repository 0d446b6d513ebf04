package e2e_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/simbroker"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

var subscriberOf = map[string]world.Role{
	events.JobQueued: world.Score, events.JobInProgress: world.Score, events.JobCompleted: world.Score,
	events.ResourceAdded: world.Score, events.ResourceUpdated: world.Score, events.ResourceDeleted: world.Score,
	events.JobUpdated: world.Score, events.PoolDue: world.Score, events.PoolTimer: world.Score, events.ScaleSetMessage: world.Score,
	events.RunnerRequested: world.Provision, events.RegistrationDue: world.Provision, events.AccessDue: world.Provision,
	events.RunnerRetired: world.Reap, events.Ping: world.Sweep,
}

func plainRequest(t *testing.T, method, address, contentType string, body []byte) *http.Request {
	request, err := http.NewRequestWithContext(t.Context(), method, address, bytes.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", contentType)
	return request
}

func expectAnswer(t *testing.T, what string, reply world.Reply, status int, part string) {
	t.Helper()
	if reply.Status != status || !strings.Contains(reply.Body, part) || len(reply.Body) > 512 {
		t.Errorf("%s: answered %d %.600q, want %d and a short text with %q", what, reply.Status, reply.Body, status, part)
	}
}

// unannouncedJob queues a job with no webhook, and gives the payload that it would have had.
func unannouncedJob(w *world.World, label string) []byte {
	w.GitHub.FilterDeliveries(func(simgithub.Delivery) simgithub.Fate { return simgithub.Fate{Drop: true} })
	defer w.GitHub.FilterDeliveries(nil)
	return w.GitHub.Payload(w.QueueJobs(label, 1, 0)[0], "queued")
}

func TestABadEventGets400AndChangesNothing(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("linux")
	awaitReadyReason(w, "linux", "Ready")
	payload := unannouncedJob(w, "linux")
	w.Settle()
	accepted, version := w.Broker.Accepted(), w.Pool("linux").ResourceVersion

	for eventType, role := range subscriberOf {
		for _, data := range []string{``, `{`, `null`, `[]`, `{}`, `"text"`, `{"name":7,"credential":7,"action":7,"kind":7}`} {
			if role != world.Sweep {
				expectAnswer(t, eventType+" with "+data, w.Deliver(role, world.NewEvent(eventType, []byte(data))), http.StatusBadRequest, "bad event")
			}
		}
	}
	for _, role := range []world.Role{world.Score, world.Provision, world.Reap, world.Sweep} {
		expectAnswer(t, "an unknown type", w.Deliver(role, world.NewEvent("com.example."+strings.Repeat("x", 2000), struct{}{})), http.StatusAccepted, "")
		for what, request := range map[string]*http.Request{
			"plain JSON":       plainRequest(t, http.MethodPost, role.URL(), event.ApplicationJSON, payload),
			"a broken event":   plainRequest(t, http.MethodPost, role.URL(), event.ApplicationCloudEventsJSON, []byte(`{"specversion":"1.0",`)),
			"an event, no id":  plainRequest(t, http.MethodPost, role.URL(), event.ApplicationCloudEventsJSON, []byte(`{"specversion":"1.0","type":"`+events.Ping+`"}`)),
			"a batch":          plainRequest(t, http.MethodPost, role.URL(), event.ApplicationCloudEventsBatchJSON, []byte(`[]`)),
			"a future version": plainRequest(t, http.MethodPost, role.URL(), event.ApplicationCloudEventsJSON, []byte(`{"specversion":"9"}`)),
		} {
			expectAnswer(t, what+" to "+string(role), w.Do(request), http.StatusBadRequest, "bad event")
		}
	}
	for _, c := range []struct {
		eventType string
		data      any
		reason    string
	}{
		{events.JobCompleted, payload, "action"},
		{events.JobQueued, bytes.ReplaceAll(payload, []byte(`"acme/web"`), []byte(`"acme/../web"`)), "full_name"},
		{events.PoolDue, events.Ref{Namespace: "kube-system", Name: "linux"}, "RUNNER_NAMESPACE"},
		{events.JobUpdated, []byte(`{"phase": "Queued", "job": {"host": "github.com", "id": 1, "repository": "acme/../web"}}`), "OWNER/NAME"},
		{events.PoolTimer, events.Ref{Namespace: w.Namespace, Name: "linux"}, "at is missing"},
		{events.RunnerRequested, events.Ref{Namespace: w.Namespace, Name: "../secrets"}, "name"},
		{events.RunnerRetired, events.Ref{Namespace: w.SystemNamespace, Name: "linux-3f9c2-1"}, "RUNNER_NAMESPACE"},
	} {
		expectAnswer(t, c.eventType, w.Deliver(subscriberOf[c.eventType], world.NewEvent(c.eventType, c.data)), http.StatusBadRequest, c.reason)
	}
	expectAnswer(t, "another function's type", w.Deliver(world.Reap, world.NewEvent(events.JobQueued, payload)), http.StatusAccepted, "")

	w.ExpectRunners(0)
	if len(w.Jobs()) > 0 || w.Broker.Accepted() != accepted || w.Pool("linux").ResourceVersion != version {
		t.Errorf("bad events left %d jobs and %d events, or changed the pool", len(w.Jobs()), w.Broker.Accepted()-accepted)
	}
}

func TestAPassingFaultGets503AndTheRetryWorks(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("linux")
	runner := events.Ref{Namespace: w.Namespace, Name: "linux-3f9c2-1"}
	for _, e := range []*event.Event{
		world.NewEvent(events.RunnerRequested, runner),
		world.NewEvent(events.RunnerRetired, runner),
		world.NewEvent(events.Ping, struct{}{}),
		world.NewEvent(events.JobQueued, []byte(nil)),
	} {
		if e.Type() == events.JobQueued {
			e.DataEncoded = unannouncedJob(w, "linux")
		}
		role := subscriberOf[e.Type()]
		w.Services.Intercept(role, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			if world.IsWatch(r) {
				return next.RoundTrip(r)
			}
			return nil, errors.New("the network is down")
		})
		expectAnswer(t, e.Type(), w.Deliver(role, e), http.StatusServiceUnavailable, "the network is down")
		w.Services.Intercept(role, nil)
		if reply := w.Deliver(role, e); reply != (world.Reply{Status: http.StatusAccepted}) {
			t.Errorf("the retry of %s was answered with %+v, want 202 and no body", e.Type(), reply)
		}
	}
	w.AwaitJobs(simgithub.JobInProgress, 1)
}

func TestSourceForwardsOnlySignedJobsAndSucceedsOnlyOnceTheBrokerHasThem(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	payload := unannouncedJob(w, "linux")
	signedAs := func(signature string) *http.Request {
		request := w.WebhookRequest("workflow_job", payload)
		request.Header.Set("X-Hub-Signature-256", signature)
		return request
	}
	huge := w.WebhookRequest("workflow_job", make([]byte, 25<<20+1))
	huge.URL.Host = strings.TrimPrefix(w.Services.Replicas(world.Source)[0].URL, "http://")

	expectAnswer(t, "no signature", w.Do(signedAs("")), http.StatusUnauthorized, "X-Hub-Signature-256")
	expectAnswer(t, "a wrong signature", w.Do(signedAs(simgithub.Sign("another secret", payload))), http.StatusUnauthorized, "GITHUB_WEBHOOK_SECRET")
	expectAnswer(t, "ping", w.Do(w.WebhookRequest("ping", []byte(`{"zen":"Keep it simple."}`))), http.StatusOK, "pong")
	expectAnswer(t, "push", w.Do(w.WebhookRequest("push", payload)), http.StatusOK, "ignored")
	expectAnswer(t, "broken JSON", w.Do(w.WebhookRequest("workflow_job", payload[:50])), http.StatusBadRequest, "payload")
	expectAnswer(t, "over 25 MB", w.Do(huge), http.StatusRequestEntityTooLarge, "25 MB")
	w.Broker.SetFaults(simbroker.Faults{Refuse: simbroker.OfType()})
	expectAnswer(t, "a Broker that is down", w.Do(w.WebhookRequest("workflow_job", payload)), http.StatusServiceUnavailable, "Broker")
	if got := w.Broker.Events(); len(got) > 0 {
		t.Fatalf("the Broker got %v", got)
	}

	w.Broker.SetFaults(simbroker.Faults{})
	expectAnswer(t, "a job", w.Do(w.WebhookRequest("workflow_job", payload)), http.StatusAccepted, "")
	if got := w.Broker.Events(events.JobQueued); len(got) != 1 || !bytes.Equal(got[0].Data(), payload) {
		t.Errorf("the Broker has %v, want one event with the payload", got)
	}
}

func TestEveryRealPayloadIsRecordedAsJSONAndAsAForm(t *testing.T) {
	t.Parallel()
	const folder = "../../../shared/payloads"
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		t.Skip("GitHub's example payloads are not at hand")
	}
	w := world.New(t, world.Options{})
	for i, repository := range []string{"Codertocat/Hello-World", "wolfy1339/github-events-schemas", "lineville/elastic-machines-testing"} {
		w.GitHub.AddRepository(simgithub.Repository{Name: repository, Public: true})
		w.CreatePool(fmt.Sprint("pool-", i), offering(0, "ubuntu-latest", "k8s"), world.MaxRunners(0), func(p *v1alpha1.RunnerPool) {
			p.Spec.GitHub.URL = w.GitHubURL + "/" + repository
		})
	}
	// The payloads share their jobs' ids, so each delivery gets one of its own.
	jobID, id := regexp.MustCompile(`"id": (289782451|14541957942|12877621891)\b`), int64(0)
	want := map[int64]string{}
	for file, summary := range map[string]string{
		"queued":                              "Queued update on  ",
		"in_progress":                         "Started Analyze (javascript) on GitHub Actions 5 ",
		"in_progress.with-queued-steps":       "Started Do examples need to be regenerated? on GitHub Actions 6 ",
		"completed.success.with-organization": "Done linters on GitHub Actions 5 success",
		"completed.failure.with-organization": "Done linters on GitHub Actions 5 failure",
		"queued.with-deployment":              "",
		"waiting":                             "",
	} {
		payload, err := os.ReadFile(filepath.Join(folder, file+".payload.json"))
		w.Must(err)
		for _, form := range []bool{false, true} {
			id++
			want[id] = summary
			body := jobID.ReplaceAll(bytes.ReplaceAll(payload, []byte("https://github.com"), []byte(w.GitHubURL)), fmt.Appendf(nil, `"id": %d`, id))
			request := w.WebhookRequest("workflow_job", body)
			if form {
				request = w.WebhookRequest("workflow_job", []byte(url.Values{"payload": {string(body)}}.Encode()))
				request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			}
			if reply := w.Do(request); reply.Status/100 != 2 {
				t.Errorf("%s was answered with %+v", file, reply)
			}
		}
	}
	w.Settle()

	got := map[int64]string{}
	for _, job := range w.Jobs() {
		got[job.Spec.ID] = fmt.Sprintf("%s %s on %s %s", job.Phase(), job.Spec.Name, job.Status.Runner, job.Status.Conclusion)
	}
	for id, summary := range want {
		if got[id] != summary {
			t.Errorf("a job is on record as %q, want %q", got[id], summary)
		}
	}
}

func TestEverySampleIsAcceptedInBothModes(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("linux")
	files, err := filepath.Glob("../../eventing/samples/*.json")
	w.Must(err)
	local := strings.NewReplacer("startline-runners", w.Namespace, "http://127.0.0.1:8090", w.GitHubURL)

	var types []string
	for _, file := range files {
		sample, err := os.ReadFile(file)
		w.Must(err)
		sample = []byte(local.Replace(string(sample)))
		var e event.Event
		w.Must(json.Unmarshal(sample, &e))
		role := subscriberOf[e.Type()]
		types = append(types, e.Type())
		expectAnswer(t, file+", structured", w.Do(plainRequest(t, http.MethodPost, role.URL(), event.ApplicationCloudEventsJSON, sample)), http.StatusAccepted, "")
		expectAnswer(t, file+", binary", w.Deliver(role, &e), http.StatusAccepted, "")
	}
	for eventType := range subscriberOf {
		if !slices.Contains(types, eventType) {
			t.Errorf("%s has no sample", eventType)
		}
	}
	if jobs := w.Jobs(); len(jobs) != 1 || jobs[0].Spec.ID != 1001 {
		t.Errorf("the jobs on record are %+v, want the samples' one", jobs)
	}
}

func TestStandaloneTakesCloudEventsOnItsLoopbackAddressOnly(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{Topology: world.StandaloneOnly})
	w.CreatePool("linux")
	w.Settle()
	e := world.NewEvent(events.JobQueued, unannouncedJob(w, "linux"))
	structured, err := json.Marshal(e)
	w.Must(err)

	expectAnswer(t, "binary", w.Do(world.EventRequest(w.WebhookURL, e)), http.StatusUnauthorized, "")
	expectAnswer(t, "structured", w.Do(plainRequest(t, http.MethodPost, w.WebhookURL, event.ApplicationCloudEventsJSON, structured)), http.StatusUnauthorized, "")
	w.ExpectRunners(0)

	expectAnswer(t, "on loopback", w.Do(plainRequest(t, http.MethodPost, world.Standalone.URL(), event.ApplicationCloudEventsJSON, structured)), http.StatusAccepted, "")
	w.AwaitJobs(simgithub.JobInProgress, 1)
}

func TestAMissingCredentialIsNamedInThePoolsStatus(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.Credentials = []string{"no-such-secret"} })
	w.Await(func() error {
		for _, c := range w.Pool("linux").Status.Conditions {
			if c.Type == v1alpha1.ConditionReady && c.Status == "False" && strings.Contains(c.Message, "no-such-secret") {
				return nil
			}
		}
		return fmt.Errorf("the conditions are %+v", w.Pool("linux").Status.Conditions)
	})
}
