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
	"startline.dev/startline/pkg/github/rest"
)

// groupsInterval is how often runner groups are read when that cannot be free.
const groupsInterval = 10 * time.Minute

func (p *pass) reportAccess(ctx context.Context, pool *v1alpha1.RunnerPool, checked rest.Checked, fault error) {
	access, err := rest.AccessOf(pool, checked, fault)
	if err != nil {
		p.fail(ctx, "checking pool "+record.PoolRef(pool).String(), err)
		return
	}
	p.report(func(f *Findings) { f.Access[record.PoolRef(pool)] = access })
}

// checkAccess reports on the pools of a scope whose runners could be listed, which proves the credential.
func (s *scopeSync) checkAccess(ctx context.Context) {
	if s.fault != nil || len(s.pools) == 0 {
		return
	}
	due, session := s.groupsDue(), s.as(readingJobs)
	if !due {
		// Probably free, but not worth a job's call if it is not.
		session = s.as(listingRunners)
	}
	read, complete := due || s.session.GroupsCached(), true
	for _, pool := range shuffled(s.pools) {
		checked, err := rest.LastChecked(pool.RunnerPool), error(nil)
		if read {
			var fresh rest.Checked
			if fresh, err = session.CheckPool(ctx, pool.RunnerPool); err == nil {
				checked = fresh
			}
			complete = complete && (err == nil || errors.As(err, new(*github.AccessError)))
		}
		// The default group is registered in without a lookup, so failing to read it is no fault of the pool's.
		if err == nil || !rest.NeedsGroup(pool.RunnerPool) {
			err = s.registrationLimit(ctx, pool.RunnerPool)
		}
		s.reportAccess(ctx, pool.RunnerPool, checked, err)
	}
	if due && complete {
		s.progress.GroupsAt, s.progress.GroupsFor = s.now, s.poolsHash()
	}
}

func (s *scopeSync) groupsDue() bool {
	unsettled := func(pool *placement.Pool) bool {
		access := pool.Status.Access
		return rest.NeedsGroup(pool.RunnerPool) &&
			(access == nil || access.ObservedGeneration != pool.Generation || access.Reason != "" || access.RateLimitedUntil != nil)
	}
	if name := s.session.Scope.Repository; name != "" {
		// A repository has no groups, and GitHub's redirect gives its rename away at no cost.
		renamed := func(pool *placement.Pool) bool { return pool.PresentName(name) != pool.FullName(name) }
		return s.session.Moved() || slices.ContainsFunc(s.pools, renamed) || slices.ContainsFunc(s.pools, unsettled)
	}
	return s.now.Sub(s.progress.GroupsAt) >= groupsInterval ||
		s.progress.GroupsFor != s.poolsHash() || slices.ContainsFunc(s.pools, unsettled)
}

func (s *scopeSync) poolsHash() (hash uint32) {
	for _, pool := range s.pools {
		hash ^= crc32.ChecksumIEEE(fmt.Append(nil, pool.UID, pool.Generation))
	}
	return hash
}

// registrationLimit is nil if any of the pool's credentials may register.
func (s *scopeSync) registrationLimit(ctx context.Context, pool *v1alpha1.RunnerPool) error {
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
