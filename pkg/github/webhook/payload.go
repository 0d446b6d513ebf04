// Package webhook reads GitHub's workflow_job payloads.
package webhook

import (
	"errors"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scope"
	"startline.dev/startline/pkg/events"
)

// The actions of workflow_job that startline acts on, which are also a job's statuses.
const (
	Queued     = "queued"
	InProgress = "in_progress"
	Completed  = "completed"

	waiting = "waiting"
)

// Payload is the part of a workflow_job webhook that startline reads.
// go-github's type lacks the enterprise, and decodes ten times as much.
type Payload struct {
	Action       string       `json:"action"`
	Job          Job          `json:"workflow_job"`
	Repository   Repository   `json:"repository"`
	Organization Organization `json:"organization,omitzero"`
	Enterprise   Enterprise   `json:"enterprise,omitzero"`
}

// Job has the same shape in a webhook and in the REST API.
type Job struct {
	ID         int64    `json:"id"`
	RunID      int64    `json:"run_id,omitempty"`
	Name       string   `json:"name,omitempty"`
	Workflow   string   `json:"workflow_name,omitempty"`
	HTMLURL    string   `json:"html_url,omitempty"`
	Status     string   `json:"status,omitempty"`
	Conclusion string   `json:"conclusion,omitempty"`
	Labels     []string `json:"labels"`
	RunnerID   int64    `json:"runner_id,omitempty"`
	RunnerName string   `json:"runner_name,omitempty"`

	CreatedAt   Time `json:"created_at,omitzero"`
	StartedAt   Time `json:"started_at,omitzero"`
	CompletedAt Time `json:"completed_at,omitzero"`
}

// Time is zero if it cannot be read, since no job should be lost for that.
type Time struct{ time.Time }

// UnmarshalJSON implements json.Unmarshaler.
func (t *Time) UnmarshalJSON(data []byte) error {
	if t.Time.UnmarshalJSON(data) != nil {
		*t = Time{}
	}
	return nil
}

func (t Time) stored() *metav1.Time {
	if t.Unix() <= 0 || t.UTC().Year() > 9999 {
		return nil
	}
	return new(metav1.NewTime(t.Truncate(time.Second)))
}

// Repository has the same shape in a webhook and in the REST API.
type Repository struct {
	FullName string `json:"full_name"`
	HTMLURL  string `json:"html_url"`
	URL      string `json:"url,omitempty"`
	Private  *bool  `json:"private,omitempty"`
}

// Organization is absent for a user's repository.
type Organization struct {
	Login string `json:"login"`
}

// Enterprise is absent for a repository outside any enterprise.
type Enterprise struct {
	Slug string `json:"slug"`
}

var phases = map[string]v1alpha1.JobPhase{
	Queued: v1alpha1.JobQueued, InProgress: v1alpha1.JobStarted, Completed: v1alpha1.JobDone,
}

var eventTypes = map[string]string{
	Queued: events.JobQueued, InProgress: events.JobInProgress, Completed: events.JobCompleted,
}

// EventType is the payload's CloudEvent type, or empty for an action that startline does not act on.
func (p *Payload) EventType() string { return eventTypes[p.Action] }

// Gated tells whether the job waits for approval, even if it is announced as queued.
func (p *Payload) Gated() bool {
	return p.Action == waiting || p.Action == Queued && p.Job.Status == waiting
}

// JobUpdate checks the payload, and gives the fact in it.
func (p *Payload) JobUpdate() (record.JobUpdate, error) {
	if err := p.CheckJob(); err != nil {
		return record.JobUpdate{}, err
	}
	news := p.Job.JobUpdate(p.Action, p.host(), p.Repository.FullName, p.Repository.Private)
	news.Job.Enterprise = p.Enterprise.Slug
	if owner, _, _ := strings.Cut(p.Repository.FullName, "/"); !strings.EqualFold(owner, p.Organization.Login) {
		news.Job.Organization = p.Organization.Login
	}
	err := news.Clean()
	return news, err
}

// JobUpdate gives the fact that the job has a status, unchecked. Its phase is empty for a status that startline does not act on.
func (j Job) JobUpdate(status, host, repository string, private *bool) record.JobUpdate {
	return record.JobUpdate{
		Phase: phases[status], Runner: j.RunnerName, Conclusion: j.Conclusion,
		Times: v1alpha1.JobTimes{CreatedAt: j.CreatedAt.stored(), StartedAt: j.StartedAt.stored(), CompletedAt: j.CompletedAt.stored()},
		Job: v1alpha1.WorkflowJobSpec{
			Host: host, ID: j.ID, RunID: j.RunID, Repository: repository, Public: private != nil && !*private,
			Labels: j.Labels, Workflow: j.Workflow, Name: j.Name, URL: j.HTMLURL,
		},
	}
}

// CheckJob refuses a payload that names no job, or one past the limits.
func (p *Payload) CheckJob() error {
	switch {
	case p.EventType() == "":
		return errors.New("action must be queued, in_progress or completed")
	case p.Job.ID <= 0:
		return errors.New("workflow_job.id must be a positive number")
	}
	return record.CheckLabels("workflow_job.labels", p.Job.Labels)
}

func (p *Payload) host() string {
	for _, raw := range []string{p.Repository.HTMLURL, p.Job.HTMLURL} {
		if u, err := url.Parse(raw); err == nil && u.Host != "" {
			return scope.Host(u)
		}
	}
	return ""
}
