// Package webhook reads GitHub's workflow_job payloads.
package webhook

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scope"
	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/events"
)

// Limits on a payload. A runner has at most 100 labels, so a job with more can run nowhere.
const (
	MaxLabels     = 100
	MaxLabelBytes = 256
	maxTextBytes  = 256
	maxURLBytes   = 512
)

// The actions of workflow_job that startline acts on, which are also a job's statuses.
const (
	Queued     = "queued"
	InProgress = "in_progress"
	Completed  = "completed"

	waiting = "waiting"
)

// Payload is the part of a workflow_job webhook that startline reads, and that sweep writes.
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
	owner, name, _ := strings.Cut(p.Repository.FullName, "/")
	if len(p.Repository.FullName) > maxTextBytes || !scope.ValidSegment(owner) || !scope.ValidSegment(name) {
		return record.JobUpdate{}, errors.New("repository.full_name must be OWNER/NAME")
	}
	host := p.host()
	if host == "" {
		return record.JobUpdate{}, errors.New("repository.html_url is missing or not a URL")
	}
	news := record.JobUpdate{
		Phase:      phases[p.Action],
		Conclusion: text.Truncate(p.Job.Conclusion, maxTextBytes),
		Job: v1alpha1.WorkflowJobSpec{
			Host:       host,
			ID:         p.Job.ID,
			RunID:      p.Job.RunID,
			Repository: p.Repository.FullName,
			Enterprise: text.Truncate(p.Enterprise.Slug, maxTextBytes),
			Public:     p.Repository.Private != nil && !*p.Repository.Private,
			Labels:     p.Job.Labels,
			Workflow:   text.Truncate(p.Job.Workflow, maxTextBytes),
			Name:       text.Truncate(p.Job.Name, maxTextBytes),
			URL:        text.Truncate(p.Job.HTMLURL, maxURLBytes),
		},
	}
	if !strings.EqualFold(owner, p.Organization.Login) {
		news.Job.Organization = text.Truncate(p.Organization.Login, maxTextBytes)
	}
	// A queued job may name a runner that it will never run on.
	if p.Action != Queued {
		news.Runner = text.Truncate(p.Job.RunnerName, maxTextBytes)
	}
	return news, nil
}

// CheckJob refuses a payload that names no job, or one past the limits.
func (p *Payload) CheckJob() error {
	switch {
	case p.EventType() == "":
		return errors.New("action must be queued, in_progress or completed")
	case p.Job.ID <= 0:
		return errors.New("workflow_job.id must be a positive number")
	case len(p.Job.Labels) > MaxLabels:
		return fmt.Errorf("workflow_job.labels has %d labels; the limit is %d", len(p.Job.Labels), MaxLabels)
	}
	for _, label := range p.Job.Labels {
		if len(label) > MaxLabelBytes {
			return fmt.Errorf("workflow_job.labels has a label of %d bytes; the limit is %d", len(label), MaxLabelBytes)
		}
	}
	return nil
}

func (p *Payload) host() string {
	for _, raw := range []string{p.Repository.HTMLURL, p.Job.HTMLURL} {
		if u, err := url.Parse(raw); err == nil && u.Host != "" && len(u.Host) <= maxTextBytes {
			return scope.Host(u)
		}
	}
	return ""
}
