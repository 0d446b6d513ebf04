package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	gogithub "github.com/google/go-github/v60/github"

	"startline.dev/startline/pkg/core/rerun"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/webhook"
)

// ErrRunChanged means that another attempt of the run has begun since it was read.
var ErrRunChanged = errors.New("the workflow run has a new attempt")

var runChanged = regexp.MustCompile(`(?i)already running|current attempt`)

type attemptJob struct {
	ID          int64     `json:"id"`
	Attempt     int       `json:"run_attempt"`
	Name        string    `json:"name"`
	Runner      string    `json:"runner_name"`
	Conclusion  string    `json:"conclusion"`
	CompletedAt time.Time `json:"completed_at,omitzero"`
}

type attemptJobs struct {
	Jobs []attemptJob `json:"jobs"`
}

// Attempts reads a run, with the jobs of all its attempts once it has ended or been run again.
func (h *Clients) Attempts(ctx context.Context, target github.Target, repository string, id int64) (result rerun.Run, err error) {
	err = h.Try(ctx, target, h.Using(func(s *Client) error {
		run, err := s.Run(ctx, repository, id)
		if run == nil && (err == nil || github.Unavailable(err)) {
			return s.mayNotRerun(repository, "it cannot see the run")
		} else if err != nil {
			return err
		}
		result = rerun.Run{Attempt: run.Attempt, Completed: run.Status == webhook.Completed, Conclusion: run.Conclusion}
		if !result.Completed && run.Attempt <= 1 {
			return nil
		}
		jobs, err := List(ctx, s, fmt.Sprintf("%s/%d/jobs?filter=all", runsPath(repository), id), func(page attemptJobs) []attemptJob { return page.Jobs })
		for _, job := range jobs {
			result.Jobs = append(result.Jobs, rerun.Job(job))
		}
		return err
	}))
	return result, err
}

// Rerun starts a new attempt of a run that has ended.
func (h *Clients) Rerun(ctx context.Context, target github.Target, repository string, run int64, what rerun.Decision) error {
	owner, name, _ := strings.Cut(repository, "/")
	return h.Try(ctx, target, h.Using(func(s *Client) error {
		err := s.write(ctx, github.Removing, func(ctx context.Context, api *gogithub.Client) (*gogithub.Response, error) {
			if what.AllFailed {
				return api.Actions.RerunFailedJobsByID(ctx, owner, name, run)
			}
			return api.Actions.RerunJobByID(ctx, owner, name, what.Job)
		})
		switch status, message := github.StatusOf(err); {
		case status == http.StatusForbidden && runChanged.MatchString(message):
			return ErrRunChanged
		case github.Unavailable(err):
			return s.mayNotRerun(repository, message)
		}
		return err
	}))
}

func (s *Client) mayNotRerun(repository, why string) error {
	return github.Refusal(github.PermissionDenied, "GitHub does not let Secret %s run a job of %s again (%s).", s.Credential(), repository, why).
		WithFix("It needs the repository permission Actions: write.")
}
