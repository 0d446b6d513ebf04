package rest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/github"
)

// Checked is what GitHub says of a pool's runner group and repositories.
type Checked struct {
	GroupID int64
	// Group is nil if the group admits every repository.
	Group *v1alpha1.GroupAccess
	// Repositories is nil if all are where the spec says.
	Repositories *v1alpha1.RepositoryAccess
}

func notConfined(fix, format string, args ...any) error {
	return github.Refusal(v1alpha1.ReasonNotConfined, format, args...).WithFix("%s", fix)
}

const orOnlySearch = "If the list only limits the search for lost jobs, rename it to spec.searchRepositories."

// confine finds the group of a pool that lists repositories, and fails unless its runners could take no
// other repository's job. GitHub gives a runner any job with its labels, so only a group can ensure that.
func (s *Client) confine(ctx context.Context, pool *placement.Pool, maxAge time.Duration) (Checked, error) {
	if s.Scope.Enterprise != "" {
		return Checked{}, notConfined("Make a pool for the organisation instead. "+orOnlySearch,
			"An enterprise's runner groups select organisations, so they cannot confine the pool to spec.repositories.")
	}
	if s.Scope.Repository != "" {
		if !pool.Lists(pool.Spec.Repositories, pool.FullName(s.Scope.Repository)) && !pool.Lists(pool.Spec.Repositories, pool.PresentName(s.Scope.Repository)) {
			return Checked{}, notConfined("Remove spec.repositories, or correct github.url.",
				"The pool's runners would take the jobs of %s, which spec.repositories leaves out.", pool.FullName(s.Scope.Repository))
		}
		group, err := s.FindGroup(nil, pool.Spec.GitHub.RunnerGroup)
		return Checked{GroupID: group.ID}, err
	}
	if pool.OwnGroup() != "" {
		return s.ensureOwnGroup(ctx, pool, maxAge)
	}
	return s.checkNamedGroup(ctx, pool, maxAge)
}

// checkNamedGroup only reads, because the group belongs to someone else.
func (s *Client) checkNamedGroup(ctx context.Context, pool *placement.Pool, maxAge time.Duration) (Checked, error) {
	const fix = "Select only the pool's repositories in that group, or remove github.runnerGroup so that startline makes a group. " + orOnlySearch
	name := pool.Spec.GitHub.RunnerGroup
	group, err := s.group(ctx, name, maxAge)
	if err != nil {
		return Checked{}, err
	}
	if group.Visibility != visibilitySelected || group.Inherited {
		return Checked{}, notConfined(fix, "The runner group %q admits repositories that spec.repositories does not list.", name)
	}
	selected, err := s.selection(ctx, group, maxAge)
	if github.Unavailable(err) {
		return Checked{}, notConfined(needsGroups, "GitHub does not show Secret %s what the runner group %q admits.", s.Credential(), name)
	} else if err != nil {
		return Checked{}, err
	}
	listed, changes, err := s.resolve(ctx, pool, pool.Spec.Repositories, selected, nameLifetime)
	if err != nil {
		return Checked{}, err
	}
	others := slices.DeleteFunc(slices.Clone(selected), func(r repositoryRef) bool { return slices.ContainsFunc(listed, r.same) })
	if len(others) > 0 {
		return Checked{}, notConfined(fix, "The runner group %q also admits %s, which spec.repositories does not list.", name, firstFew(namesOf(others)))
	}
	return Checked{GroupID: group.ID, Group: admitting(selected, group.allowsPublic()), Repositories: changes}, nil
}

func admitting(selected []repositoryRef, public bool) *v1alpha1.GroupAccess {
	return &v1alpha1.GroupAccess{SelectedOnly: true, Repositories: namesOf(selected), RefusesPublic: !public}
}

func firstFew(names []string) string {
	const few = 3
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}
