package resync

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/github"
)

// groupsInterval is how often runner groups are read when that cannot be free.
const groupsInterval = 10 * time.Minute

func (w *sweep) reportAccess(ctx context.Context, pool *v1alpha1.RunnerPool, group *v1alpha1.GroupAccess, fault error) {
	access, err := github.AccessOf(pool, group, fault)
	if err != nil {
		w.fail(ctx, "checking pool "+record.PoolRef(pool).String(), err)
		return
	}
	w.report(func(f *Findings) { f.Access[record.PoolRef(pool)] = access })
}

// checkAccess reports on the pools of a site whose runners could be listed, which proves the credential.
func (s *site) checkAccess(ctx context.Context) {
	if s.fault != nil || len(s.pools) == 0 {
		return
	}
	admits := func(pool *v1alpha1.RunnerPool) (*v1alpha1.GroupAccess, error) { return github.KnownGroup(pool), nil }
	if s.groupsDue() {
		admits = s.readGroups(ctx, s.as(readingJobs))
	} else if s.session.GroupsCached() {
		// Probably free, but not worth a job's call if it is not.
		admits = s.readGroups(ctx, s.as(listingRunners))
	}
	for _, pool := range shuffled(s.pools) {
		group, err := admits(pool.RunnerPool)
		if err != nil {
			group = github.KnownGroup(pool.RunnerPool)
		}
		// The default group is registered in without a lookup, so failing to read it is no fault of the pool's.
		if err == nil || github.IsDefaultGroup(pool.Spec.GitHub.RunnerGroup) {
			err = s.registrationLimit(ctx, pool.RunnerPool)
		}
		s.reportAccess(ctx, pool.RunnerPool, group, err)
	}
}

func (s *site) groupsDue() bool {
	unsettled := func(pool *placement.Pool) bool {
		access := pool.Status.Access
		return !github.IsDefaultGroup(pool.Spec.GitHub.RunnerGroup) &&
			(access == nil || access.ObservedGeneration != pool.Generation || access.Reason != "" || access.RateLimitedUntil != nil)
	}
	return s.now.Sub(s.progress.GroupsAt) >= groupsInterval ||
		s.progress.GroupsFor != s.poolsHash() || slices.ContainsFunc(s.pools, unsettled)
}

func (s *site) poolsHash() (hash uint32) {
	for _, pool := range s.pools {
		hash ^= crc32.ChecksumIEEE(fmt.Append(nil, pool.UID, pool.Generation))
	}
	return hash
}

// readGroups lists the groups, and gives a function that reads what each admits once.
func (s *site) readGroups(ctx context.Context, session *github.Session) func(*v1alpha1.RunnerPool) (*v1alpha1.GroupAccess, error) {
	groups, listErr := session.Groups(ctx)
	if s.session.Scope.Repository == "" && (listErr == nil || errors.As(listErr, new(*github.AccessError))) && s.groupsDue() {
		s.progress.GroupsAt, s.progress.GroupsFor = s.now, s.poolsHash()
	}
	type result struct {
		access *v1alpha1.GroupAccess
		err    error
	}
	results := map[int64]result{}
	return func(pool *v1alpha1.RunnerPool) (*v1alpha1.GroupAccess, error) {
		if listErr != nil {
			return nil, listErr
		}
		group, err := session.FindGroup(groups, pool.Spec.GitHub.RunnerGroup)
		if err != nil {
			return nil, err
		}
		r, read := results[group.ID]
		if !read {
			r.access, r.err = session.Admits(ctx, group)
			results[group.ID] = r
		}
		return r.access, r.err
	}
}

// registrationLimit is nil if any of the pool's credentials may register.
func (s *site) registrationLimit(ctx context.Context, pool *v1alpha1.RunnerPool) error {
	if s.session.CanRegister(ctx) == nil {
		return nil
	}
	var faults []error
	for _, credential := range pool.Spec.GitHub.Credentials {
		session, err := s.clients.Open(ctx, github.TargetOf(pool), credential)
		if err == nil {
			if err = session.CanRegister(ctx); err == nil {
				return nil
			}
		}
		faults = append(faults, err)
	}
	return github.MostHopeful(faults)
}
