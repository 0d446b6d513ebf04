package github

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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
func (h *Clients) SearchJob(ctx context.Context, target Target, search *JobSearch) (found bool, err error) {
	err = h.withAny(ctx, target, 0, func(s *Session) error {
		repositories, err := s.allRepositories(ctx)
		if err != nil {
			return err
		}
		for _, repository := range repositories {
			if repository <= search.Through {
				continue
			}
			// Registrations and the search for lost jobs need the quota more.
			if quota := s.Quota(); quota.Remaining < quota.Limit/2 && quota.Reset.After(s.now()) {
				return &WaitError{Credential: s.Credential(), Until: quota.Reset}
			}
			if found, err = s.runsJob(ctx, repository, search); found || err != nil {
				return err
			}
			search.Through = repository
		}
		return nil
	})
	return found, err
}

type namedRepository struct {
	Name string `json:"full_name"`
}

type installedRepositories struct {
	Selection    string            `json:"repository_selection"`
	Repositories []namedRepository `json:"repositories"`
}

// allRepositories gives the sorted names of all repositories whose jobs can reach the scope's runners.
// Its paths differ from sweep's, because a path must always be read as the same type.
func (s *Session) allRepositories(ctx context.Context) (names []string, err error) {
	var listed []namedRepository
	switch {
	case s.Scope.Enterprise != "":
		return nil, errors.New("GitHub does not list an enterprise's repositories")
	case s.Scope.Repository != "":
		listed = []namedRepository{{s.Scope.Owner + "/" + s.Scope.Repository}}
	case s.IsApp():
		partial := false
		listed, err = List(ctx, s, "installation/repositories?type=all", func(page installedRepositories) []namedRepository {
			partial = partial || page.Selection == "selected"
			return page.Repositories
		})
		if partial {
			return nil, refusal(PermissionDenied, "The App in Secret %s sees only some repositories.", s.Credential())
		}
	default:
		listed, err = List(ctx, s, s.Scope.Path()+"/repos?sort=full_name&type=all", func(page []namedRepository) []namedRepository { return page })
	}
	if err == nil && len(listed) == 0 {
		err = refusal(PermissionDenied, "Secret %s sees no repository.", s.Credential())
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

type datedRun struct {
	ID        int64     `json:"id"`
	CreatedAt time.Time `json:"created_at"`
}

type datedRuns struct {
	Runs []datedRun `json:"workflow_runs"`
}

type runJobs struct {
	Jobs []webhook.Job `json:"jobs"`
}

// runsJob lists the open runs again until it sees no new one, since a run can move to another status or
// page between two calls. A listing that has not changed costs no quota.
func (s *Session) runsJob(ctx context.Context, repository string, search *JobSearch) (bool, error) {
	path, seen := "repos/"+repository+"/actions/runs", map[int64]bool{}
	for pass, known := 0, 0; pass < 2 || known < len(seen); pass++ {
		known = len(seen)
		// A run with a running job takes its status from its other jobs too.
		for _, status := range []string{"in_progress", "queued", "waiting", "pending"} {
			runs, err := List(ctx, s, path+"?exclude_pull_requests=true&status="+status, func(page datedRuns) []datedRun { return page.Runs })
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
				jobs, err := List(ctx, s, fmt.Sprintf("%s/%d/jobs?filter=latest", path, run.ID), func(page runJobs) []webhook.Job { return page.Jobs })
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
