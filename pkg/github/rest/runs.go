package rest

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/webhook"
)

// Repository is as GitHub lists it.
type Repository struct {
	Name     string    `json:"full_name"`
	Private  *bool     `json:"private,omitempty"`
	PushedAt time.Time `json:"pushed_at,omitzero"`
	Archived bool      `json:"archived,omitempty"`
}

type installation struct {
	Selection    string       `json:"repository_selection"`
	Repositories []Repository `json:"repositories"`
}

// Repositories reads a page of the organisation's, or else of the App installation's, which cannot be sorted.
func (s *Client) Repositories(ctx context.Context, order string, number int) (listed []Repository, more bool, err error) {
	listed, page, err := Get[[]Repository](ctx, s, PagePath(s.Scope.Path()+"/repos?sort="+order, number))
	if github.Unavailable(err) && s.IsApp() {
		var installed installation
		installed, page, err = Get[installation](ctx, s, PagePath("installation/repositories", number))
		listed = installed.Repositories
	}
	// A full page keeps its ETag when another page appears after it.
	return listed, page.More || len(listed) == PageSize, err
}

// Run is a workflow run.
type Run struct {
	ID         int64      `json:"id"`
	Attempt    int        `json:"run_attempt,omitempty"`
	Workflow   string     `json:"name,omitempty"`
	Status     string     `json:"status"`
	Conclusion string     `json:"conclusion,omitempty"`
	HTMLURL    string     `json:"html_url,omitempty"`
	CreatedAt  time.Time  `json:"created_at,omitzero"`
	Repository Repository `json:"repository"`
}

type runList struct {
	Runs []Run `json:"workflow_runs"`
}

// RunFilter selects runs by their status, or else by the day of their creation.
type RunFilter struct {
	Status string
	Since  time.Time
}

func runsPath(repository string) string {
	return "repos/" + strings.ToLower(repository) + "/actions/runs"
}

func (f RunFilter) path(repository string) string {
	if f.Status != "" {
		return runsPath(repository) + "?status=" + f.Status
	}
	return runsPath(repository) + "?created=" + url.QueryEscape(">="+f.Since.UTC().Format(time.DateOnly))
}

// NewestRuns reads the first page of runs.
func (s *Client) NewestRuns(ctx context.Context, repository string, filter RunFilter) (runs []Run, more bool, err error) {
	list, page, err := Get[runList](ctx, s, PagePath(filter.path(repository), 1))
	return list.Runs, page.More, err
}

// Runs reads every page of runs. With an error, it gives those that it got.
func (s *Client) Runs(ctx context.Context, repository string, filter RunFilter) ([]Run, error) {
	return List(ctx, s, filter.path(repository), func(l runList) []Run { return l.Runs })
}

// RunsCached tells whether listing runs again may be free.
func (s *Client) RunsCached(repository string, filter RunFilter) bool {
	return s.Cached(PagePath(filter.path(repository), 1))
}

// Run reads a run. A 404 gives nil.
func (s *Client) Run(ctx context.Context, repository string, id int64) (*Run, error) {
	return find[Run](ctx, s, repository, fmt.Sprint("runs/", id))
}

// RunJobs lists the jobs of a run's latest attempt. With an error, it gives those that it got.
func (s *Client) RunJobs(ctx context.Context, repository string, id int64) ([]webhook.Job, error) {
	return s.runJobs(ctx, repository, id, "")
}

func (s *Client) runJobs(ctx context.Context, repository string, id int64, query string) ([]webhook.Job, error) {
	type jobList struct {
		Jobs []webhook.Job `json:"jobs"`
	}
	return List(ctx, s, fmt.Sprintf("%s/%d/jobs%s", runsPath(repository), id, query), func(l jobList) []webhook.Job { return l.Jobs })
}
