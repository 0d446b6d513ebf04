package rest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/github"
)

const (
	defaultGroupID     = 1
	visibilitySelected = "selected"
	// groupLifetime lets a burst share one look at the groups. An id, once found, is kept until it fails.
	groupLifetime = 5 * time.Second
	// faultLifetime is shorter, so that a group that was just made or narrowed is seen at once.
	faultLifetime = time.Second
	forEver       = time.Duration(math.MaxInt64)
)

// Group is a runner group. go-github has one type for an organisation's and another for an enterprise's.
type Group struct {
	ID           int64  `json:"id"`
	Name         string `json:"name"`
	Visibility   string `json:"visibility"`
	AllowsPublic *bool  `json:"allows_public_repositories"`
	// Inherited is true for an enterprise's group in an organisation's list.
	Inherited bool `json:"inherited,omitempty"`
}

func (g Group) allowsPublic() bool { return g.AllowsPublic == nil || *g.AllowsPublic }

// IsDefaultGroup tells whether a pool's runnerGroup means the group with id 1, which needs no lookup.
func IsDefaultGroup(name string) bool { return name == "" || strings.EqualFold(name, "Default") }

func (s *Client) groupsPath() string { return s.Scope.Path() + "/actions/runner-groups" }

func (s *Client) groupPath(group Group) string {
	return fmt.Sprintf("%s/%d", s.groupsPath(), group.ID)
}

func (s *Client) groupsKey() string { return s.pageKey(s.groupsPath()) }

// GroupsCached tells whether Groups may be free.
func (s *Client) GroupsCached() bool { return s.Cached(PagePath(s.groupsPath(), 1)) }

// Groups lists the scope's runner groups. A repository has none, nor has a plan without the feature.
func (s *Client) Groups(ctx context.Context) ([]Group, error) {
	if s.Scope.Repository != "" {
		return nil, nil
	}
	type list struct {
		Groups []Group `json:"runner_groups"`
	}
	groups, err := List(ctx, s, s.groupsPath(), func(l list) []Group { return l.Groups })
	if github.NotFound(err) && len(groups) == 0 {
		return nil, s.seesRunners(ctx)
	}
	return groups, s.explain(err)
}

// FindGroup picks a pool's group. The default one is always found, and admits all if it is not listed.
func (s *Client) FindGroup(groups []Group, name string) (Group, error) {
	for _, group := range groups {
		if IsDefaultGroup(name) && group.ID == defaultGroupID || !IsDefaultGroup(name) && strings.EqualFold(group.Name, name) {
			return group, nil
		}
	}
	switch {
	case IsDefaultGroup(name):
		return Group{ID: defaultGroupID}, nil
	case s.Scope.Repository != "":
		return Group{}, github.Refusal(github.RunnerGroupNotFound, "A repository has no runner groups.").
			WithFix("Remove github.runnerGroup, or make a pool for the organisation.")
	}
	return Group{}, github.Refusal(github.RunnerGroupNotFound, "%s has no runner group %q that Secret %s can see.", s.Scope.Path(), name, s.Credential()).
		WithFix("Create the group, or correct github.runnerGroup.")
}

func (s *Client) group(ctx context.Context, name string, maxAge time.Duration) (Group, error) {
	groups, err := s.clients.groups.Get(ctx, s.groupsKey(), maxAge, s.Groups)
	if err != nil {
		return Group{}, err
	}
	return s.FindGroup(groups, name)
}

// GroupID gives the id of the group in which a pool's runners register.
func (s *Client) GroupID(ctx context.Context, pool *v1alpha1.RunnerPool) (int64, error) {
	name := pool.Spec.GitHub.RunnerGroup
	if len(pool.Spec.Repositories) > 0 {
		return s.confinedGroupID(ctx, pool)
	} else if IsDefaultGroup(name) {
		return defaultGroupID, nil
	}
	group, err := s.group(ctx, name, forEver)
	if refused := github.Refused(err); refused != nil && refused.Reason == github.RunnerGroupNotFound {
		group, err = s.group(ctx, name, faultLifetime)
	}
	return group.ID, err
}

func (s *Client) confinedGroupID(ctx context.Context, pool *v1alpha1.RunnerPool) (int64, error) {
	if !placement.NotConfined(pool) {
		checked, err := s.confine(ctx, placement.Prepare(pool), nameLifetime)
		if github.Refused(err) == nil {
			return checked.GroupID, err
		}
	}
	// Neither a refusal nor its end may rest on an old answer.
	checked, err := s.confine(ctx, placement.Prepare(pool), faultLifetime)
	if err == nil && placement.NotConfined(pool) {
		// score retires every registered runner for as long as the status says so.
		access, _ := AccessOf(pool, checked, nil)
		err = s.clients.Kube.StoreAccess(ctx, pool, access)
	}
	return checked.GroupID, err
}

// admits says which repositories a group serves. It is nil for all.
func (s *Client) admits(ctx context.Context, group Group) (*v1alpha1.GroupAccess, error) {
	if group.Visibility == visibilitySelected {
		selected, err := s.selection(ctx, group, groupLifetime)
		if err == nil {
			return admitting(selected, group.allowsPublic()), nil
		}
		// A selection that cannot be read must not turn every job away.
		if !github.Unavailable(err) {
			return nil, err
		}
	}
	if group.allowsPublic() {
		return nil, nil
	}
	return &v1alpha1.GroupAccess{RefusesPublic: true}, nil
}

// selection lists a group's repositories by id. An enterprise's group has OWNER/* for each organisation.
func (s *Client) selection(ctx context.Context, group Group, maxAge time.Duration) ([]repositoryRef, error) {
	type selection struct {
		Repositories  []repositoryRef `json:"repositories"`
		Organizations []struct {
			Login string `json:"login"`
		} `json:"organizations"`
	}
	members := "/repositories"
	if s.Scope.Enterprise != "" {
		members = "/organizations"
	}
	return s.clients.selections.Get(ctx, s.pageKey(s.groupPath(group)), maxAge, func(ctx context.Context) ([]repositoryRef, error) {
		selected, err := List(ctx, s, s.groupPath(group)+members, func(page selection) []repositoryRef {
			for _, organization := range page.Organizations {
				page.Repositories = append(page.Repositories, repositoryRef{Name: organization.Login + "/*"})
			}
			return page.Repositories
		})
		slices.SortFunc(selected, func(a, b repositoryRef) int { return cmp.Compare(a.ID, b.ID) })
		return selected, err
	})
}
