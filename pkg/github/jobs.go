package github

import (
	"context"
	"fmt"
	"strings"

	"startline.dev/startline/pkg/core/scope"
	"startline.dev/startline/pkg/github/webhook"
)

// ValidRepository tells whether a name is OWNER/NAME, and so can stand in a path as it is.
func ValidRepository(repository string) bool {
	owner, name, _ := strings.Cut(repository, "/")
	return scope.ValidSegment(owner) && scope.ValidSegment(name)
}

// Job reads one job. It is nil if GitHub shows it to none of the target's credentials.
func (h *Clients) Job(ctx context.Context, target Target, repository string, id int64) (*webhook.Job, error) {
	var job *webhook.Job
	var unseen error = &AccessError{Reason: ScopeNotFound}
	answered := false
	err := h.withAny(ctx, target, 0, func(s *Session) (err error) {
		if job, err = s.Job(ctx, repository, id); job == nil && err == nil {
			answered = true
			return unseen
		} else if Unavailable(err) {
			return refusal(PermissionDenied, "GitHub does not let Secret %s read the jobs of %s. It needs the repository permission Actions: read.", s.Credential(), repository)
		}
		return err
	})
	if answered && lasting(err) != nil {
		return nil, nil
	}
	return job, err
}

// Job reads one job. It is nil for a 404, which GitHub also answers if the session cannot see the repository.
func (s *Session) Job(ctx context.Context, repository string, id int64) (*webhook.Job, error) {
	if !ValidRepository(repository) {
		return nil, fmt.Errorf("%q is not OWNER/NAME", repository)
	}
	job, _, err := Get[webhook.Job](ctx, s, fmt.Sprintf("repos/%s/actions/jobs/%d", repository, id))
	switch {
	case NotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return &job, nil
}
