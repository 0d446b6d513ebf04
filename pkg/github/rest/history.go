package rest

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"startline.dev/startline/pkg/github/webhook"
)

// RunsCreated reads a page of the runs that were created in a span of time, newest first, with both ends
// included. cutOff is true for the last page that GitHub gives, although there may be older runs.
func (s *Client) RunsCreated(ctx context.Context, repository string, from, to time.Time, number int) (runs []Run, more, cutOff bool, err error) {
	span := from.UTC().Format(time.RFC3339) + ".." + to.UTC().Format(time.RFC3339)
	list, page, err := Get[runList](ctx, s, PagePath(runsPath(repository)+"?exclude_pull_requests=true&created="+url.QueryEscape(span), number))
	cutOff = number*PageSize >= maxFilteredRuns && len(list.Runs) == PageSize
	return list.Runs, page.More && !cutOff, cutOff, err
}

// AttemptedJob is a job with the attempt of its run.
type AttemptedJob struct {
	webhook.Job
	Attempt int64 `json:"run_attempt,omitempty"`
}

// AllAttempts reads a page of the jobs of every attempt of a run.
func (s *Client) AllAttempts(ctx context.Context, repository string, run int64, number int) (jobs []AttemptedJob, more bool, err error) {
	list, page, err := Get[struct {
		Jobs []AttemptedJob `json:"jobs"`
	}](ctx, s, PagePath(fmt.Sprintf("%s/%d/jobs?filter=all", runsPath(repository), run), number))
	return list.Jobs, page.More, err
}
