package resync

import (
	"context"
	"maps"
	"slices"
	"strings"

	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/github/rest"
)

// recentCount is the number of most recently active repositories that are watched.
const recentCount = 10

// catalog is the repositories that a scope's pools may serve.
type catalog struct {
	// all is in a steady order. If paged, it is empty and the round reads GitHub's listing instead.
	all   []rest.Repository
	paged bool
}

// small tells whether the recent repositories are all there are.
func (c catalog) small() bool { return !c.paged && len(c.all) <= recentCount }

func (s *scopeSync) isOrganization() bool {
	return s.session.Scope.Enterprise == "" && s.session.Scope.Repository == ""
}

// named gives the repositories that the pools list, and whether any pool serves a whole organisation.
func (s *scopeSync) named() (named []rest.Repository, all bool) {
	byKey := map[string]rest.Repository{}
	for _, pool := range s.pools {
		searched := pool.Searched()
		all = all || len(searched) == 0 && s.isOrganization()
		for _, name := range searched {
			if r := (rest.Repository{Name: name}); s.serves(name) {
				byKey[strings.ToLower(name)] = r
			}
		}
	}
	return slices.SortedFunc(maps.Values(byKey), byName), all
}

func byName(a, b rest.Repository) int {
	return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name))
}

// serves tells whether one of the scope's pools has a repository searched.
// GitHub does not say which are in an enterprise, so there a pool must list it.
func (s *scopeSync) serves(name string) bool {
	owner, _, _ := strings.Cut(name, "/")
	if !rest.ValidRepository(name) || s.isOrganization() && !strings.EqualFold(owner, s.session.Scope.Owner) {
		return false
	}
	return slices.ContainsFunc(s.pools, func(pool *placement.Pool) bool {
		searched := pool.Searched()
		return (pool.TakesWebhooks() || s.mayOverlook(pool)) && placement.Listed(searched, name) && (len(searched) > 0 || s.isOrganization())
	})
}

// readCatalog tracks the most recently active repositories, and any that were pushed to since the last time.
func (s *scopeSync) readCatalog(ctx context.Context) catalog {
	named, all := s.named()
	c := catalog{all: named}
	listed := named
	var err error
	if s.isOrganization() && (all || len(named) > recentCount) {
		var more bool
		listed, more, err = s.as(listingLikely).Repositories(ctx, "pushed", 1)
		s.fail(ctx, "listing the repositories of "+s.session.Scope.Path(), err)
		listed = slices.DeleteFunc(listed, func(r rest.Repository) bool { return r.Archived || !s.serves(r.Name) })
		slices.SortStableFunc(listed, func(a, b rest.Repository) int { return b.PushedAt.Compare(a.PushedAt) })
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
