package webhook

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

const completed = `{
	"action": "completed",
	"workflow_job": {
		"id": 42, "run_id": 5, "name": "build", "workflow_name": null, "status": "completed", "conclusion": "failure",
		"html_url": "https://github.com/acme/web/job/42", "labels": ["linux"], "runner_name": "linux-3f9c2-1", "steps": []
	},
	"repository": {"full_name": "acme/web", "html_url": "https://GitHub.com/acme/web", "private": false},
	"organization": {"login": "Acme"},
	"enterprise": {"slug": "acme-corp"}
}`

func payloadWith(t *testing.T, change func(*Payload)) *Payload {
	var p Payload
	if err := json.Unmarshal([]byte(completed), &p); err != nil {
		t.Fatal(err)
	}
	change(&p)
	return &p
}

func TestNewsHasTheFactsOfAPayload(t *testing.T) {
	want := record.JobUpdate{Phase: v1alpha1.JobDone, Runner: "linux-3f9c2-1", Conclusion: "failure", Job: v1alpha1.WorkflowJobSpec{
		Host: "github.com", ID: 42, RunID: 5, Repository: "acme/web", Enterprise: "acme-corp", Public: true,
		Labels: []string{"linux"}, Name: "build", URL: "https://github.com/acme/web/job/42",
	}}
	if got, err := payloadWith(t, func(*Payload) {}).JobUpdate(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestAQueuedJobHasNoRunnerWhateverItSays(t *testing.T) {
	if got, err := payloadWith(t, func(p *Payload) { p.Action = Queued }).JobUpdate(); err != nil || got.Runner != "" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAJobBehindAnApprovalIsGated(t *testing.T) {
	for c, want := range map[[2]string]bool{
		{"waiting", "waiting"}: true, {"waiting", "queued"}: true, {"queued", "waiting"}: true,
		{"queued", "queued"}: false, {"completed", "waiting"}: false,
	} {
		if p := (Payload{Action: c[0], Job: Job{Status: c[1]}}); p.Gated() != want {
			t.Errorf("Gated is %t for %v", !want, c)
		}
	}
}

func TestNewsNamesTheFieldThatIsWrong(t *testing.T) {
	for field, change := range map[string]func(*Payload){
		"action":               func(p *Payload) { p.Action = "requested" },
		"workflow_job.id":      func(p *Payload) { p.Job.ID = -1 },
		"101 labels":           func(p *Payload) { p.Job.Labels = make([]string, record.MaxLabels+1) },
		"257 bytes":            func(p *Payload) { p.Job.Labels = []string{strings.Repeat("x", record.MaxLabelBytes+1)} },
		"repository.full_name": func(p *Payload) { p.Repository.FullName = "acme/web/../api" },
		"repository.html_url":  func(p *Payload) { p.Repository.HTMLURL, p.Job.HTMLURL = "acme/web", "" },
	} {
		if _, err := payloadWith(t, change).JobUpdate(); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("got %v, want an error with %q", err, field)
		}
	}
}

func FuzzAcceptedNewsMakesARecordThatCanBeStored(f *testing.F) {
	f.Add([]byte(completed))
	f.Add([]byte(strings.Replace(completed, "build", strings.Repeat("日", 200), 1)))
	f.Add([]byte(strings.Replace(completed, "GitHub.com", "[::1]:80", 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		var p Payload
		if json.Unmarshal(data, &p) != nil {
			return
		}
		news, err := p.JobUpdate()
		if err != nil {
			return
		}
		var job v1alpha1.WorkflowJob
		record.Advance(&job, news, time.Now())
		if len(validation.IsDNS1123Label(job.Name)) > 0 || len(metav1validation.ValidateLabels(job.Labels, nil)) > 0 {
			t.Errorf("the name %q or the labels %v are invalid", job.Name, job.Labels)
		}
		for _, s := range []string{job.Spec.Name, job.Spec.Workflow, job.Spec.Repository, job.Status.Runner, job.Status.Conclusion} {
			if len(s) > 256 || !utf8.ValidString(s) {
				t.Errorf("the record holds %q", s)
			}
		}
	})
}
