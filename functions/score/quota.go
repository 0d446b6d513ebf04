package score

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/quota"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/batch"
)

// allQuotas stands in for a pool in the queue of counts, so that the quotas' figures are stored as lazily as a pool's.
var allQuotas = events.Ref{Name: "quotas"}

// quotaPass shares the quotas out when no pool's count does.
func (s *Scorer) quotaPass(ctx context.Context, state *poolState) error {
	sharing, store := plan.Share(&s.cache, s.Clock.Now()), state.storeDue.Load()
	if err := s.share(ctx, allQuotas, sharing, store); err != nil {
		return err
	}
	state.storeDue.Store(false)
	s.setStale(allQuotas, state, len(sharing.Writes(true)) > 0)
	for _, pool := range sharing.Misinformed() {
		s.recount(record.PoolRef(pool.RunnerPool))
	}
	return nil
}

// share makes a sharing take effect. Any write ends the pass, so that runners are only created under
// grants that the watch shows. The pool that is being counted needs no event.
func (s *Scorer) share(ctx context.Context, counted events.Ref, sharing *plan.Sharing, counts bool) error {
	if writes := sharing.Writes(counts); len(writes) > 0 {
		if err := s.confirmGone(ctx, sharing.Abandoned()); err != nil {
			return err
		}
		return s.storeQuotas(ctx, writes)
	}
	if err := s.void(ctx, sharing.Tombstones()); err != nil {
		return err
	}
	for ref, turn := range sharing.Turns() {
		state := s.state(ref)
		if told := state.turn.Load(); turn != (plan.Turn{}) && ref != counted && (told == nil || *told != turn) {
			if err := s.Emit(ctx, events.PoolDue, ref); err != nil {
				return err
			}
		}
		state.turn.Store(&turn)
	}
	return nil
}

// confirmGone ends the pass if a grant's pool exists after all, and only the watch does not show it yet.
func (s *Scorer) confirmGone(ctx context.Context, grants []v1alpha1.Grant) error {
	for _, grant := range grants {
		ref := record.ParseRef(grant.Pool)
		if s.cache.pools[ref.Namespace] == nil {
			continue
		}
		pool, err := kube.Find(ctx, s.Kube.Pools(ref.Namespace), ref.Name)
		if err != nil {
			return fmt.Errorf("reading pool %s: %w", ref, err)
		}
		if pool != nil && pool.UID == grant.UID {
			s.cache.pools[ref.Namespace].Expect(pool.ResourceVersion)
			return errStale
		}
	}
	return nil
}

func (s *Scorer) storeQuotas(ctx context.Context, quotas []*v1alpha1.RunnerQuota) error {
	client := s.Kube.Quotas(s.SystemNamespace)
	for _, q := range quotas {
		stored, err := client.UpdateStatus(ctx, q, metav1.UpdateOptions{})
		if apierrors.IsConflict(err) {
			stored, err = client.Get(ctx, q.Name, metav1.GetOptions{})
		}
		if err != nil {
			return fmt.Errorf("updating quota %s: %w", q.Name, err)
		}
		s.cache.quotas.Expect(stored.ResourceVersion)
	}
	return errStale
}

// void creates tombstones. A namespace that is being deleted refuses them, and runners too; its grants go
// with its pools.
func (s *Scorer) void(ctx context.Context, tombstones []*record.Runner) error {
	var stale atomic.Bool
	err := batch.Each(ctx, parallelWrites, tombstones[:min(len(tombstones), maxWritesPerPass)], func(tombstone *record.Runner) error {
		stored, err := s.Kube.CreateRunner(ctx, tombstone)
		if apierrors.IsAlreadyExists(err) {
			err = s.rereadRunner(ctx, tombstone.Ref())
		} else if err == nil {
			s.cache.runners[stored.Namespace].Expect(stored.ResourceVersion)
			err = errStale
		}
		if stale.CompareAndSwap(false, errors.Is(err, errStale)); errors.Is(err, errStale) || apierrors.IsForbidden(err) {
			return nil
		}
		return fmt.Errorf("taking back the number of %s: %w", tombstone.Name, err)
	})
	if err == nil && stale.Load() {
		return errStale
	}
	return err
}

// quotaWatched has every pool counted again whose quota is new, gone or has a new spec.
func (s *Scorer) quotaWatched(before, after *quota.Quota) {
	if before != nil && after != nil && before.UID == after.UID && before.Generation == after.Generation {
		// The count that gave the last waiting pools their grants goes on with its own pool alone.
		if !before.Settled() && after.Settled() {
			s.recount(allQuotas)
		}
		return
	}
	s.recount(allQuotas)
	versions := slices.DeleteFunc([]*quota.Quota{before, after}, func(q *quota.Quota) bool { return q == nil })
	for _, ref := range s.cache.Names() {
		if len(quota.Covering(versions, ref.String())) > 0 {
			s.recount(ref)
		}
	}
}

// quotaChanged counts every pool, since the event does not say which were under the quota before. The
// event of a status write wakes the pools whose turn it is, in case the writer did not live to do so.
func (s *Scorer) quotaChanged(ctx context.Context, name string) error {
	if q := s.cache.quotas.Get(name); q != nil && q.Status.ObservedGeneration == q.Generation {
		return s.count(ctx, allQuotas, false)
	}
	return batch.Each(ctx, parallelWrites, append(s.cache.Names(), allQuotas), func(ref events.Ref) error { return s.count(ctx, ref, false) })
}
