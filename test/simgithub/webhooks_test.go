package simgithub

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"
)

// receive points a hook at a server that passes on what it gets, and returns the hook's id.
func (f *fixture) receive(h Hook) (int64, <-chan response) {
	received := make(chan response, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		received <- response{header: r.Header, body: must(io.ReadAll(r.Body))}
	}))
	f.t.Cleanup(receiver.Close)
	h.URL = receiver.URL
	return f.SetWebhook(h), received
}

type event struct {
	Action string
	Job    struct {
		ID       int64
		RunnerID *int64 `json:"runner_id"`
	} `json:"workflow_job"`
	Repository struct {
		URL     string
		HTMLURL string `json:"html_url"`
	}
	Enterprise   struct{ Slug string }
	Installation struct{ ID int64 }
}

func TestSignMatchesGitHubsExample(t *testing.T) {
	equal(t, "signature", Sign("It's a Secret to Everybody", []byte("Hello, World!")),
		"sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17")
}

func TestPayloadsAreSignedInBothEncodings(t *testing.T) {
	for _, form := range []bool{false, true} {
		f := newFixture(t, Options{})
		f.SetWebURL("https://acme.ghe.com")
		a := f.AddApp(App{})
		_, received := f.receive(Hook{Secret: "secret", Form: form, App: a.ID})
		id := f.Queue(JobSpec{Labels: linux, Name: "a&b=c"})
		got := <-received
		equal(t, "signature", got.header.Get("X-Hub-Signature-256"), Sign("secret", got.body))
		if form {
			got.body = []byte(must(url.ParseQuery(string(got.body))).Get("payload"))
		}
		e := decode[event](t, got.body)
		equal(t, "ids", []int64{e.Job.ID, e.Installation.ID}, []int64{id, a.InstallationID})
		equal(t, "places", []string{e.Repository.HTMLURL, e.Repository.URL, e.Enterprise.Slug},
			[]string{"https://acme.ghe.com/acme/web", "https://api.acme.ghe.com/repos/acme/web", DefaultEnterprise})
		if size := len(got.body); size < 7000 || size > 13000 {
			t.Errorf("the payload has %d bytes, want about 8 KB", size)
		}
	}
}

func TestOddSequences(t *testing.T) {
	f := newFixture(t, Options{})
	_, received := f.receive(Hook{})
	f.FilterDeliveries(func(Delivery) Fate { return Fate{Hold: true} })
	gated := f.Queue(JobSpec{Labels: linux, Waiting: true})
	f.Approve(gated)
	f.Cancel(gated)
	f.Queue(JobSpec{Skipped: true})
	f.Finish(f.Queue(JobSpec{Labels: []string{"ubuntu-latest"}, Hosted: true}))
	f.Ping()

	var events []event
	for range f.ReleaseHeld() {
		events = append(events, decode[event](t, (<-received).body))
	}
	equal(t, "actions", mapped(events, func(e event) string { return e.Action }),
		[]string{"queued", "waiting", "queued", "completed", "completed", "queued", "in_progress", "completed", ""})
	equal(t, "runner of a job cancelled in the queue", events[3].Job.RunnerID, new(int64(0)))
	equal(t, "runner of a skipped job", events[4].Job.RunnerID, nil)
}

func TestDropDelayAndDuplicate(t *testing.T) {
	f := newFixture(t, Options{})
	_, received := f.receive(Hook{})
	for _, fate := range []Fate{{Drop: true}, {Delay: time.Minute, Duplicates: 2}} {
		f.FilterDeliveries(func(Delivery) Fate { return fate })
		f.Queue(JobSpec{})
	}
	equal(t, "pending and received", []int{f.PendingDeliveries(), len(received)}, []int{3, 0})
	f.clock.Step(time.Minute)
	eventually(t, "all are sent", func() bool { return f.PendingDeliveries() == 0 })
	equal(t, "recorded and received", []int{len(f.Deliveries()), len(received)}, []int{3, 3})
}

func TestRedeliveryKeepsTheGUID(t *testing.T) {
	f := newFixture(t, Options{})
	hookID, received := f.receive(Hook{})
	f.FilterDeliveries(func(d Delivery) Fate { return Fate{Fail: !d.Redelivery} })
	older, newer := f.Queue(JobSpec{}), f.Queue(JobSpec{})
	base := fmt.Sprintf("/orgs/acme/hooks/%d/deliveries", hookID)
	type attempt struct {
		ID      int64
		GUID    string
		Request struct{ Payload event }
	}
	var last attempt
	for _, jobID := range []int64{newer, older} {
		path := base + "?per_page=1"
		if last.ID != 0 {
			path += fmt.Sprint("&cursor=", last.ID)
		}
		listed := f.get(path)
		equal(t, "has a next page", listed.header.Get("Link") != "", jobID == newer)
		last = decode[attempt](t, f.get(fmt.Sprint(base, "/", decode[[]attempt](t, listed.body)[0].ID)).body)
		equal(t, "job", last.Request.Payload.Job.ID, jobID)
	}
	equal(t, "redelivery", f.call("POST", fmt.Sprint(base, "/", last.ID, "/attempts"), nil).status, 202)
	equal(t, "GUID", (<-received).header.Get("X-GitHub-Delivery"), last.GUID)
}

func TestASlowReceiverIsHungUpOn(t *testing.T) {
	f := newFixture(t, Options{WebhookTimeout: 20 * time.Millisecond})
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
	t.Cleanup(receiver.Close)
	f.SetWebhook(Hook{URL: receiver.URL})
	f.Queue(JobSpec{})
	eventually(t, "the attempt ends", func() bool { return f.PendingDeliveries() == 0 })
	equal(t, "statuses", mapped(f.Deliveries(), func(d Delivery) int { return d.Status }), []int{0})
}
