package rest

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	gogithub "github.com/google/go-github/v60/github"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/webhook"
)

// The calls in this file serve the operator's commands. None changes anything at GitHub.

// TimedJobs reads one job or, if that is 0, the latest jobs of a run. A 404 gives none.
func (s *Client) TimedJobs(ctx context.Context, repository string, run, job int64) (jobs []webhook.Job, err error) {
	if !ValidRepository(repository) {
		return nil, fmt.Errorf("%q is not OWNER/NAME", repository)
	}
	if job != 0 {
		jobs = make([]webhook.Job, 1)
		jobs[0], _, err = Get[webhook.Job](ctx, s, fmt.Sprintf("repos/%s/actions/jobs/%d", repository, job))
	} else {
		type list struct {
			Jobs []webhook.Job `json:"jobs"`
		}
		jobs, err = List(ctx, s, fmt.Sprintf("repos/%s/actions/runs/%d/jobs", repository, run), func(l list) []webhook.Job { return l.Jobs })
	}
	switch {
	case github.NotFound(err):
		return nil, nil
	case github.Unavailable(err):
		return nil, s.cannotReadJobs(repository)
	case err != nil:
		return nil, err
	}
	return jobs, nil
}

// CanReadJobs is nil if the client may list a repository's runs, as sweep does.
func (s *Client) CanReadJobs(ctx context.Context, repository string) error {
	found, err := find[struct{}](ctx, s, repository, "runs?per_page=1")
	if found == nil && err == nil || github.Unavailable(err) {
		return s.cannotReadJobs(repository)
	}
	return err
}

func (s *Client) cannotReadJobs(repository string) error {
	return github.Refusal(github.PermissionDenied, "GitHub does not let Secret %s read the jobs of %s.", s.Credential(), repository).
		WithFix("It needs that repository, with the permission Actions: read, or a classic token with repo.")
}

// CanManageRunners is nil if the client may list and register runners. It asks for a runner with no
// name and no labels, which GitHub refuses as invalid only to a caller that has the permission.
func (s *Client) CanManageRunners(ctx context.Context) error {
	if err := s.seesRunners(ctx); err != nil {
		return err
	}
	_, err := s.generateConfig(ctx, &gogithub.GenerateJITConfigRequest{RunnerGroupID: defaultGroupID, Labels: []string{}})
	if status, _ := github.StatusOf(err); status == http.StatusUnprocessableEntity || status == http.StatusBadRequest {
		return nil
	}
	return s.explain(err)
}

// IsPublic tells whether a repository is public.
func (s *Client) IsPublic(ctx context.Context, repository string) (bool, error) {
	found, err := s.repository(ctx, repository, nameLifetime)
	return found.public(), err
}

// SomeRepositories gives, as OWNER/NAME, the names that a pool lists, or else the scope's most recently
// active repositories. An enterprise has no such listing.
func (s *Client) SomeRepositories(ctx context.Context, listed []string) (names []string, err error) {
	names = slices.DeleteFunc(slices.Clone(listed), func(name string) bool { return !ValidRepository(name) })
	if len(names) > 0 || s.Scope.Enterprise != "" {
		return names, nil
	}
	recent, _, err := s.Repositories(ctx, "pushed", 1)
	for _, repository := range recent {
		names = append(names, repository.Name)
	}
	return names, err
}

// GroupAdmits says which repositories the named runner group serves now. It is nil for all.
func (s *Client) GroupAdmits(ctx context.Context, name string) (*v1alpha1.GroupAccess, error) {
	group, err := s.group(ctx, name, groupLifetime)
	if err != nil {
		return nil, err
	}
	return s.admits(ctx, group)
}
