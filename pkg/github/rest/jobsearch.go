package rest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/webhook"
)

// maxFilteredRuns is where GitHub cuts a listing of runs by status.
const maxFilteredRuns = 1000

// JobSearch looks through every repository of a scope for a job that runs on a deregistered runner.
// Such a runner gets no new job, so a repository needs one look only, and the search can be resumed.
type JobSearch struct {
	Runner string
	// CreatedBefore leaves out the runs that are too new to have reached the runner.
	CreatedBefore time.Time
	// Through is the last repository, by name, that has no such job.
	Through string
}

// SearchJob goes on with a search. Only false with no error means that the runner has no job.
func (cs *Clients) SearchJob(ctx context.Context, target github.Target, search *JobSearch) (found bool, err error) {
	err = cs.Try(ctx, target, cs.Using(func(s *Client) error {
		repositories, err := s.allRepositories(ctx)
		if err != nil {
			return err
		}
		for _, repository := range repositories {
			if repository <= search.Through {
				continue
			}
			// Registrations and the search for lost jobs need the quota more.
			if !s.QuotaToSpare() {
				return &github.WaitError{Credential: s.Credential(), Until: s.Quota().Reset}
			}
			if found, err = s.runsJob(ctx, repository, search); found || err != nil {
				return err
			}
			search.Through = repository
		}
		return nil
	}))
	return found, err
}

// allRepositories gives the sorted names of all repositories whose jobs can reach the scope's runners.
func (s *Client) allRepositories(ctx context.Context) (names []string, err error) {
	var listed []Repository
	switch {
	case s.Scope.Enterprise != "":
		return nil, errors.New("GitHub does not list an enterprise's repositories")
	case s.Scope.Repository != "":
		listed = []Repository{{Name: s.Scope.Owner + "/" + s.Scope.Repository}}
	case s.IsApp():
		partial := false
		listed, err = List(ctx, s, "installation/repositories?type=all", func(page installation) []Repository {
			partial = partial || page.Selection == "selected"
			return page.Repositories
		})
		if partial {
			return nil, github.Refusal(github.PermissionDenied, "The App in Secret %s sees only some repositories.", s.Credential())
		}
	default:
		listed, err = List(ctx, s, s.Scope.Path()+"/repos?sort=full_name&type=all", func(page []Repository) []Repository { return page })
	}
	if err == nil && len(listed) == 0 {
		err = github.Refusal(github.PermissionDenied, "Secret %s sees no repository.", s.Credential())
	}
	for _, repository := range listed {
		if !ValidRepository(repository.Name) {
			return nil, fmt.Errorf("%q is not OWNER/NAME", repository.Name)
		}
		names = append(names, strings.ToLower(repository.Name))
	}
	slices.Sort(names)
	return names, err
}

// runsJob lists the open runs again until it sees no new one, since a run can move to another status or
// page between two calls. A listing that has not changed costs no quota.
func (s *Client) runsJob(ctx context.Context, repository string, search *JobSearch) (bool, error) {
	seen := map[int64]bool{}
	for pass, known := 0, 0; pass < 2 || known < len(seen); pass++ {
		known = len(seen)
		// A run with a running job takes its status from its other jobs too.
		for _, status := range []string{"in_progress", "queued", "waiting", "pending"} {
			runs, err := s.Runs(ctx, repository, RunFilter{Status: status})
			if err != nil {
				return false, err
			}
			if len(runs) >= maxFilteredRuns {
				return false, fmt.Errorf("%s has more open runs than GitHub lists", repository)
			}
			for _, run := range runs {
				if seen[run.ID] || run.CreatedAt.After(search.CreatedBefore) {
					continue
				}
				seen[run.ID] = true
				jobs, err := s.RunJobs(ctx, repository, run.ID)
				if err != nil {
					return false, err
				}
				if slices.ContainsFunc(jobs, func(job webhook.Job) bool { return job.RunnerName == search.Runner && job.Status != webhook.Completed }) {
					return true, nil
				}
			}
		}
	}
	return false, nil
}
