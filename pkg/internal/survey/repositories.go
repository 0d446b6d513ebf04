package survey

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/pkg/internal/github"
	"startline.dev/startline/pkg/internal/placement"
)

// recentCount is the number of most recently active repositories that are watched.
const recentCount = 10

type repository struct {
	Name     string    `json:"full_name"`
	Private  *bool     `json:"private,omitempty"`
	PushedAt time.Time `json:"pushed_at,omitzero"`
	Archived bool      `json:"archived,omitempty"`
}

func (r repository) key() string { return strings.ToLower(r.Name) }

// catalog is the repositories that a site's pools may serve.
type catalog struct {
	recent []repository
	// all is in a steady order. If paged, it is empty and the round reads GitHub's listing instead.
	all   []repository
	paged bool
}

// small tells whether the recent repositories are all there are.
func (c catalog) small() bool { return !c.paged && len(c.all) <= len(c.recent) }

func (s *site) isOrganization() bool {
	return s.session.Scope.Enterprise == "" && s.session.Scope.Repository == ""
}

// named gives the repositories that the pools list, and whether any pool serves a whole organisation.
func (s *site) named() (named []repository, all bool) {
	scope := s.session.Scope
	if scope.Repository != "" {
		return []repository{{Name: scope.Owner + "/" + scope.Repository}}, false
	}
	byKey := map[string]repository{}
	for _, pool := range s.pools {
		all = all || len(pool.Spec.Repositories) == 0 && s.isOrganization()
		for _, name := range pool.Spec.Repositories {
			if !strings.Contains(name, "/") {
				name = scope.Owner + "/" + name
			}
			if r := (repository{Name: name}); s.serves(name) {
				byKey[r.key()] = r
			}
		}
	}
	return slices.SortedFunc(maps.Values(byKey), byName), all
}

func byName(a, b repository) int { return strings.Compare(a.key(), b.key()) }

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

func (s *site) suspects() []suspect {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.ledger.Suspects), func(suspect suspect) bool { return !s.serves(suspect.Name) })
}

func (s *site) readCatalog(ctx context.Context) catalog {
	named, all := s.named()
	if !s.isOrganization() || !all && len(named) <= recentCount {
		return catalog{recent: named[:min(len(named), recentCount)], all: named}
	}
	listed, more, err := s.repositories(ctx, watching, "pushed", 1)
	s.fail(ctx, "listing the repositories of "+s.session.Scope.Path(), err)
	listed = slices.DeleteFunc(listed, func(r repository) bool { return r.Archived || !s.serves(r.Name) })
	slices.SortStableFunc(listed, func(a, b repository) int { return b.PushedAt.Compare(a.PushedAt) })
	c := catalog{recent: listed[:min(len(listed), recentCount)]}
	switch {
	case !all:
		c.all = named
	case err == nil && !more:
		c.all = slices.SortedFunc(slices.Values(listed), byName)
	default:
		c.paged = true
	}
	if err != nil {
		c.recent = named[:min(len(named), recentCount)]
	}
	return c
}

// repositories reads a page of the organisation's, or else of the App installation's, which cannot be sorted.
func (s *site) repositories(ctx context.Context, p purpose, order string, number int) (listed []repository, more bool, err error) {
	listed, page, err := github.Get[[]repository](ctx, s.as(p), github.PagePath(s.session.Scope.Path()+"/repos?sort="+order, number))
	if github.Unavailable(err) && s.session.IsApp() {
		var installed installation
		installed, page, err = github.Get[installation](ctx, s.as(p), github.PagePath("installation/repositories", number))
		listed = installed.Repositories
	}
	// A full page keeps its ETag when another page appears after it.
	return listed, page.More || len(listed) == github.PageSize, err
}

type installation struct {
	Repositories []repository `json:"repositories"`
}
