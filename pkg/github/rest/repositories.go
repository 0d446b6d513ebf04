package rest

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/github"
)

const (
	// nameLifetime is how long the lookup of a repository's name is reused.
	nameLifetime = 30 * time.Second
	// metricNameLifetime is longer, because no group's selection spares these lookups.
	metricNameLifetime = 5 * time.Minute
	parallelLookups    = 10
)

// repositoryRef is a repository under its present name. Its id is 0 if the credential does not see it.
type repositoryRef struct {
	ID      int64  `json:"id"`
	Name    string `json:"full_name"`
	Private *bool  `json:"private,omitempty"`
}

func (r repositoryRef) same(other repositoryRef) bool { return r.ID == other.ID }

func (r repositoryRef) public() bool { return r.Private != nil && !*r.Private }

func namesOf(repositories []repositoryRef) (names []string) {
	for _, r := range repositories {
		names = append(names, r.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// repository looks a name up. GitHub redirects the name that a repository had before a rename or a transfer.
func (s *Client) repository(ctx context.Context, name string, maxAge time.Duration) (repositoryRef, error) {
	if !ValidRepository(name) {
		return repositoryRef{}, nil
	}
	path := "repos/" + name
	return s.clients.repositories.Get(ctx, s.pageKey(path), maxAge, func(ctx context.Context) (repositoryRef, error) {
		found, _, err := Get[repositoryRef](ctx, s, path)
		if github.Unavailable(err) {
			return repositoryRef{}, nil
		}
		return found, err
	})
}

// resolve finds the repositories that names of a pool's spec stand for today. Those in known cost no call.
func (s *Client) resolve(ctx context.Context, pool *placement.Pool, names []string, known []repositoryRef, maxAge time.Duration) ([]repositoryRef, *v1alpha1.RepositoryAccess, error) {
	resolved := make([]repositoryRef, len(names))
	match := func(candidates []repositoryRef) (left int) {
		byName := map[string]repositoryRef{}
		for _, r := range candidates {
			byName[strings.ToLower(r.Name)] = r
		}
		for i, name := range names {
			if resolved[i] = cmp.Or(resolved[i], byName[strings.ToLower(pool.FullName(name))]); resolved[i].ID == 0 {
				left++
			}
		}
		return left
	}
	// For a long list, pages of the organisation's repositories are cheaper than a call for each name.
	for number, left := 1, match(known); left > number*parallelLookups && s.Scope.Owner != ""; number++ {
		listed, page, err := Get[[]repositoryRef](ctx, s, PagePath(s.Scope.Path()+"/repos?type=all", number))
		if left = match(listed); err != nil || !page.More {
			break
		}
	}
	lookups, ctx := errgroup.WithContext(ctx)
	lookups.SetLimit(parallelLookups)
	for i, name := range names {
		if resolved[i].ID == 0 {
			lookups.Go(func() (err error) {
				resolved[i], err = s.repository(ctx, pool.FullName(name), maxAge)
				return err
			})
		}
	}
	if err := lookups.Wait(); err != nil {
		return nil, nil, err
	}
	found, changes := compareNames(pool, names, resolved)
	return found, changes, nil
}

// compareNames gives the repositories that the pool can serve, sorted by id, and how they differ from their names.
func compareNames(pool *placement.Pool, names []string, resolved []repositoryRef) (found []repositoryRef, changes *v1alpha1.RepositoryAccess) {
	var missing []string
	for i, r := range resolved {
		name := pool.FullName(names[i])
		owner, _, _ := strings.Cut(r.Name, "/")
		isOrganization := pool.Scope.Owner != "" && pool.Scope.Repository == ""
		if r.ID == 0 || !ValidRepository(r.Name) || isOrganization && !strings.EqualFold(owner, pool.Scope.Owner) {
			missing = append(missing, name)
			continue
		}
		if found = append(found, r); !strings.EqualFold(r.Name, name) {
			changes = withRename(changes, name, r.Name)
		}
	}
	if len(missing) > 0 {
		changes = cmp.Or(changes, &v1alpha1.RepositoryAccess{})
		changes.Missing = missing
	}
	slices.SortFunc(found, func(a, b repositoryRef) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(found, repositoryRef.same), changes
}

func withRename(changes *v1alpha1.RepositoryAccess, from, to string) *v1alpha1.RepositoryAccess {
	changes = cmp.Or(changes, &v1alpha1.RepositoryAccess{})
	if changes.Renamed == nil {
		changes.Renamed = map[string]string{}
	}
	changes.Renamed[strings.ToLower(from)] = to
	return changes
}

// followRenames adds the renames of the pool's own repository and of those that its metrics count.
// A lookup that fails leaves what the status says.
func (s *Client) followRenames(ctx context.Context, pool *placement.Pool, changes *v1alpha1.RepositoryAccess) *v1alpha1.RepositoryAccess {
	var names []string
	maxAge := metricNameLifetime
	if s.Scope.Repository != "" {
		names, maxAge = []string{s.Scope.Repository}, groupLifetime
	} else {
		for _, metric := range pool.Spec.Metrics {
			names = append(names, metric.RepositoryNames...)
		}
	}
	_, looked, err := s.resolve(ctx, pool, names, nil, maxAge)
	for _, name := range names {
		name = pool.FullName(name)
		present := pool.PresentName(name)
		if err == nil {
			present = cmp.Or(cmp.Or(looked, &v1alpha1.RepositoryAccess{}).Renamed[strings.ToLower(name)], name)
		}
		if present != name {
			changes = withRename(changes, name, present)
		}
	}
	return changes
}

// Moved tells whether GitHub redirected the last call about the scope's runners, as it does after a rename.
func (s *Client) Moved() bool {
	moved, _ := s.clients.moved.Load(s.Scope)
	return moved == true
}
