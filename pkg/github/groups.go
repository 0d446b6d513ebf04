package github

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

const (
	defaultGroupID = 1
	// groupLifetime lets a burst share one look at the groups. An id, once found, is kept until it fails.
	groupLifetime = 5 * time.Second
	forEver       = time.Duration(math.MaxInt64)
)

// Group is a runner group. go-github has one type for an organisation's and another for an enterprise's.
type Group struct {
	ID           int64  `json:"id"`
	Name         string `json:"name"`
	Visibility   string `json:"visibility"`
	AllowsPublic *bool  `json:"allows_public_repositories"`
}

// IsDefaultGroup tells whether a pool's runnerGroup means the group with id 1, which needs no lookup.
func IsDefaultGroup(name string) bool { return name == "" || strings.EqualFold(name, "Default") }

func (s *Session) groupsPath() string { return s.Scope.Path() + "/actions/runner-groups" }

func (s *Session) groupsKey() string { return s.pageKey(s.groupsPath()) }

// GroupsCached tells whether Groups may be free.
func (s *Session) GroupsCached() bool { return s.Cached(PagePath(s.groupsPath(), 1)) }

// Groups lists the scope's runner groups. A repository has none, nor has a plan without the feature.
func (s *Session) Groups(ctx context.Context) ([]Group, error) {
	if s.Scope.Repository != "" {
		return nil, nil
	}
	type list struct {
		Groups []Group `json:"runner_groups"`
	}
	groups, err := List(ctx, s, s.groupsPath(), func(l list) []Group { return l.Groups })
	if NotFound(err) && len(groups) == 0 {
		return nil, s.seesRunners(ctx)
	}
	return groups, s.explain(err)
}

// FindGroup picks a pool's group. The default one is always found, and admits all if it is not listed.
func (s *Session) FindGroup(groups []Group, name string) (Group, error) {
	for _, group := range groups {
		if IsDefaultGroup(name) && group.ID == defaultGroupID || !IsDefaultGroup(name) && strings.EqualFold(group.Name, name) {
			return group, nil
		}
	}
	switch {
	case IsDefaultGroup(name):
		return Group{ID: defaultGroupID}, nil
	case s.Scope.Repository != "":
		return Group{}, refusal(RunnerGroupNotFound, "A repository has no runner groups. Remove github.runnerGroup, or make a pool for the organisation.")
	}
	return Group{}, refusal(RunnerGroupNotFound, "%s has no runner group %q that Secret %s can see. Create the group, or correct github.runnerGroup.",
		s.Scope.Path(), name, s.Credential())
}

func (s *Session) group(ctx context.Context, name string, maxAge time.Duration) (Group, error) {
	groups, err := s.account.groups.get(ctx, s.groupsKey(), maxAge, s.Groups)
	if err != nil {
		return Group{}, err
	}
	return s.FindGroup(groups, name)
}

func (s *Session) groupID(ctx context.Context, name string) (int64, error) {
	if IsDefaultGroup(name) {
		return defaultGroupID, nil
	}
	group, err := s.group(ctx, name, forEver)
	if refused := lasting(err); refused != nil && refused.Reason == RunnerGroupNotFound {
		group, err = s.group(ctx, name, faultLifetime)
	}
	return group.ID, err
}

// Admits says which repositories a group serves. It is nil for all.
func (s *Session) Admits(ctx context.Context, group Group) (*v1alpha1.GroupAccess, error) {
	access := v1alpha1.GroupAccess{RefusesPublic: group.AllowsPublic != nil && !*group.AllowsPublic}
	if group.Visibility == "selected" {
		selected, err := s.selected(ctx, group)
		if err != nil && !Unavailable(err) {
			return nil, err
		}
		// A selection that cannot be read must not turn every job away.
		if err == nil {
			slices.Sort(selected)
			access.SelectedOnly, access.Repositories = true, slices.Compact(selected)
		}
	}
	if !access.SelectedOnly && !access.RefusesPublic {
		return nil, nil
	}
	return &access, nil
}

func (s *Session) selected(ctx context.Context, group Group) ([]string, error) {
	type selection struct {
		Repositories []struct {
			FullName string `json:"full_name"`
		} `json:"repositories"`
		Organizations []struct {
			Login string `json:"login"`
		} `json:"organizations"`
	}
	members := "repositories"
	if s.Scope.Enterprise != "" {
		members = "organizations"
	}
	return List(ctx, s, fmt.Sprintf("%s/%d/%s", s.groupsPath(), group.ID, members), func(page selection) (names []string) {
		for _, repository := range page.Repositories {
			names = append(names, repository.FullName)
		}
		for _, organization := range page.Organizations {
			names = append(names, organization.Login+"/*")
		}
		return names
	})
}
