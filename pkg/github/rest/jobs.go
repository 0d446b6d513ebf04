package rest

import (
	"context"
	"fmt"
	"strings"

	"startline.dev/startline/pkg/core/scope"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/webhook"
)

// ValidRepository tells whether a name is OWNER/NAME, and so can stand in a path as it is.
func ValidRepository(repository string) bool {
	owner, name, _ := strings.Cut(repository, "/")
	return scope.ValidSegment(owner) && scope.ValidSegment(name)
}

// Job reads one job. It is nil if GitHub shows it to none of the target's credentials.
func (cs *Clients) Job(ctx context.Context, target github.Target, repository string, id int64) (*webhook.Job, error) {
	var job *webhook.Job
	var unseen error = &github.AccessError{Reason: github.ScopeNotFound}
	answered := false
	err := cs.Try(ctx, target, cs.Using(func(s *Client) (err error) {
		if job, err = s.Job(ctx, repository, id); job == nil && err == nil {
			answered = true
			return unseen
		} else if github.Unavailable(err) {
			return s.cannotReadJobs(repository)
		}
		return err
	}))
	if answered && github.Refused(err) != nil {
		return nil, nil
	}
	return job, err
}

// JobOnRunner finds the job that a runner took, in any attempt of a run. One that still runs comes first.
func (cs *Clients) JobOnRunner(ctx context.Context, target github.Target, repository string, runID int64, runner string) (found *webhook.Job, err error) {
	if !ValidRepository(repository) {
		return nil, fmt.Errorf("%q is not OWNER/NAME", repository)
	}
	err = cs.Try(ctx, target, cs.Using(func(s *Client) error {
		jobs, err := s.runJobs(ctx, repository, runID, "?filter=all")
		if github.Unavailable(err) {
			return s.cannotReadJobs(repository)
		} else if err != nil {
			return err
		}
		for _, job := range jobs {
			if job.RunnerName == runner && (found == nil || found.Status == webhook.Completed) {
				found = &job
			}
		}
		return nil
	}))
	return found, err
}

// Job reads one job. It is nil for a 404, which GitHub also answers if the client cannot see the repository.
func (s *Client) Job(ctx context.Context, repository string, id int64) (*webhook.Job, error) {
	return find[webhook.Job](ctx, s, repository, fmt.Sprint("jobs/", id))
}

// find reads something under a repository's actions. It is nil for a 404.
func find[T any](ctx context.Context, s *Client, repository, path string) (*T, error) {
	if !ValidRepository(repository) {
		return nil, fmt.Errorf("%q is not OWNER/NAME", repository)
	}
	found, _, err := Get[T](ctx, s, "repos/"+repository+"/actions/"+path)
	switch {
	case github.NotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return &found, nil
}
