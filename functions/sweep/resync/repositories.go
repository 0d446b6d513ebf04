package resync

import (
	"context"
	"maps"
	"slices"
	"strings"

	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/github"
)

// recentCount is the number of most recently active repositories that are watched.
const recentCount = 10

// catalog is the repositories that a site's pools may serve.
type catalog struct {
	// all is in a steady order. If paged, it is empty and the round reads GitHub's listing instead.
	all   []github.Repository
	paged bool
}

// small tells whether the recent repositories are all there are.
func (c catalog) small() bool { return !c.paged && len(c.all) <= recentCount }

func (s *site) isOrganization() bool {
	return s.session.Scope.Enterprise == "" && s.session.Scope.Repository == ""
}

// named gives the repositories that the pools list, and whether any pool serves a whole organisation.
func (s *site) named() (named []github.Repository, all bool) {
	scope := s.session.Scope
	if scope.Repository != "" {
		return []github.Repository{{Name: scope.Owner + "/" + scope.Repository}}, false
	}
	byKey := map[string]github.Repository{}
	for _, pool := range s.pools {
		all = all || len(pool.Spec.Repositories) == 0 && s.isOrganization()
		for _, name := range pool.Spec.Repositories {
			if !strings.Contains(name, "/") {
				name = scope.Owner + "/" + name
			}
			if r := (github.Repository{Name: name}); s.serves(name) {
				byKey[strings.ToLower(name)] = r
			}
		}
	}
	return slices.SortedFunc(maps.Values(byKey), byName), all
}

func byName(a, b github.Repository) int {
	return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name))
}

// serves tells whether a repository is in the scope, and allowed by one of its pools.
// GitHub does not say which are in an enterprise, so there a pool must list it.
func (s *site) serves(name string) bool {
	owner, short, _ := strings.Cut(name, "/")
	scope := s.session.Scope
	return github.ValidRepository(name) &&
		(scope.Owner == "" || strings.EqualFold(owner, scope.Owner)) &&
		(scope.Repository == "" || strings.EqualFold(short, scope.Repository)) &&
		slices.ContainsFunc(s.pools, func(pool *placement.Pool) bool {
			return placement.Listed(pool.Spec.Repositories, name) && (scope.Enterprise == "" || len(pool.Spec.Repositories) > 0)
		})
}

// readCatalog tracks the most recently active repositories, and any that were pushed to since the last time.
func (s *site) readCatalog(ctx context.Context) catalog {
	named, all := s.named()
	c := catalog{all: named}
	listed := named
	var err error
	if s.isOrganization() && (all || len(named) > recentCount) {
		var more bool
		listed, more, err = s.as(listingLikely).Repositories(ctx, "pushed", 1)
		s.fail(ctx, "listing the repositories of "+s.session.Scope.Path(), err)
		listed = slices.DeleteFunc(listed, func(r github.Repository) bool { return r.Archived || !s.serves(r.Name) })
		slices.SortStableFunc(listed, func(a, b github.Repository) int { return b.PushedAt.Compare(a.PushedAt) })
		if c.paged = all && (err != nil || more); all && !c.paged {
			c.all = slices.SortedFunc(slices.Values(listed), byName)
		}
		if err != nil {
			listed = named
		}
	}
	s.state.Lock()
	defer s.state.Unlock()
	since := s.progress.CatalogAt.Add(-lag)
	if answered(err) {
		s.progress.CatalogAt = s.now
		for _, r := range s.progress.Tracked {
			r.Recent = false
		}
	}
	for i, found := range listed {
		if pushed := found.PushedAt.After(since); pushed || i < recentCount {
			r := s.track(found.Name)
			if r.Recent = i < recentCount; pushed {
				r.ChangedAt = max(r.ChangedAt, min(unix(found.PushedAt.Unix()), s.stamp()))
			}
		}
	}
	return c
}
