package simgithub

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// site builds the URLs in payloads.
type site struct{ web, api string }

func newSite(webURL string) site {
	web := strings.TrimSuffix(webURL, "/")
	scheme, host, _ := strings.Cut(web, "://")
	if host == "github.com" || strings.HasSuffix(host, ".ghe.com") {
		return site{web, scheme + "://api." + host}
	}
	return site{web, web + apiPrefix}
}

func (w site) page(c *scope) string { return w.web + "/" + c.path }

func (w site) repositoryAPI(c *scope) string { return w.api + "/repos/" + c.path }

func (w site) jobPage(j *job) string {
	return fmt.Sprintf("%s/actions/runs/%d/job/%d", w.page(j.repository), j.RunID, j.ID)
}

// timestamp is a time in whole seconds, or null.
type timestamp time.Time

func (t timestamp) MarshalJSON() ([]byte, error) {
	if time.Time(t).IsZero() {
		return []byte("null"), nil
	}
	return time.Time(t).UTC().Truncate(time.Second).MarshalJSON()
}

type idJSON struct {
	ID int64 `json:"id"`
}

type jobEventJSON struct {
	Action       string          `json:"action"`
	Job          jobJSON         `json:"workflow_job"`
	Repository   repositoryJSON  `json:"repository"`
	Organization accountJSON     `json:"organization"`
	Enterprise   *enterpriseJSON `json:"enterprise,omitempty"`
	Sender       accountJSON     `json:"sender"`
	Installation *idJSON         `json:"installation,omitempty"`
}

type jobJSON struct {
	ID              int64      `json:"id"`
	RunID           int64      `json:"run_id"`
	WorkflowName    string     `json:"workflow_name"`
	HeadBranch      string     `json:"head_branch"`
	RunURL          string     `json:"run_url"`
	RunAttempt      int        `json:"run_attempt"`
	NodeID          string     `json:"node_id"`
	HeadSHA         string     `json:"head_sha"`
	URL             string     `json:"url"`
	HTMLURL         string     `json:"html_url"`
	Status          JobState   `json:"status"`
	Conclusion      *string    `json:"conclusion"`
	CreatedAt       timestamp  `json:"created_at"`
	StartedAt       timestamp  `json:"started_at"`
	CompletedAt     timestamp  `json:"completed_at"`
	Name            string     `json:"name"`
	Steps           []stepJSON `json:"steps"`
	CheckRunURL     string     `json:"check_run_url"`
	Labels          []string   `json:"labels"`
	RunnerID        *int64     `json:"runner_id"`
	RunnerName      *string    `json:"runner_name"`
	RunnerGroupID   *int64     `json:"runner_group_id"`
	RunnerGroupName *string    `json:"runner_group_name"`
}

type stepJSON struct {
	Name        string    `json:"name"`
	Status      JobState  `json:"status"`
	Conclusion  *string   `json:"conclusion"`
	Number      int       `json:"number"`
	StartedAt   timestamp `json:"started_at"`
	CompletedAt timestamp `json:"completed_at"`
}

func (w site) jobEvent(j *job, action string) jobEventJSON {
	organization := j.repository.parent
	event := jobEventJSON{
		Action: action, Job: w.job(j, j.State), Repository: w.repository(j.repository),
		Organization: w.organization(organization), Sender: w.user(1, "ci-user", "User"),
	}
	if e := organization.parent; e != nil {
		event.Enterprise = &enterpriseJSON{e.id, e.name, e.name, nodeID("E", e.id), w.page(e), timestamp(e.createdAt)}
	}
	return event
}

// job describes j as it was in a state that it is or has been in.
func (w site) job(j *job, state JobState) jobJSON {
	api := w.repositoryAPI(j.repository)
	result := jobJSON{
		ID: j.ID, RunID: j.RunID, WorkflowName: j.run.workflow, HeadBranch: j.run.branch, RunAttempt: 1 + j.reruns,
		NodeID: nodeID("CR", j.ID), HeadSHA: commit(j.RunID), Status: state, Name: j.Name, Labels: j.Labels,
		RunURL: fmt.Sprintf("%s/actions/runs/%d", api, j.RunID), URL: fmt.Sprintf("%s/actions/jobs/%d", api, j.ID),
		HTMLURL: w.jobPage(j), CheckRunURL: fmt.Sprintf("%s/check-runs/%d", api, j.ID),
		// GitHub fills started_at in before the job starts.
		CreatedAt: timestamp(j.QueuedAt), StartedAt: timestamp(j.QueuedAt), Steps: []stepJSON{},
	}
	if state == JobCompleted {
		result.Conclusion, result.CompletedAt = new(j.Conclusion), timestamp(j.CompletedAt)
	} else if state != JobInProgress {
		return result
	}
	if j.Conclusion != "skipped" {
		// A job that ends in the queue has 0 and "" here, not null.
		result.RunnerID, result.RunnerName = new(j.RunnerID), new(j.RunnerName)
		result.RunnerGroupID, result.RunnerGroupName = new(j.groupID), new(j.groupName)
	}
	if !j.StartedAt.IsZero() {
		result.StartedAt = timestamp(j.StartedAt)
		result.Steps = []stepJSON{{"Set up job", state, result.Conclusion, 1, result.StartedAt, result.CompletedAt}}
	}
	return result
}

func nodeID(kind string, id int64) string { return fmt.Sprintf("%s_%016x", kind, id) }

func commit(runID int64) string { return fmt.Sprintf("%040x", runID) }

func mustJSON(value any) []byte { return must(json.Marshal(value)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("simgithub: %v", err))
	}
	return value
}
