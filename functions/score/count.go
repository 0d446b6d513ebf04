package score

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/runtime/batch"
	"startline.dev/startline/pkg/runtime/logs"
)

// maxWritesPerPass keeps a pass short, so that a large change of target still heeds newer facts.
// The watch on its own writes brings the next pass.
const maxWritesPerPass = 256

// errStale ends a pass whose caches are behind a write, and starts another once they have caught up.
var errStale = errors.New("the pool changed during its count")

// count runs the counting rule on a pool and carries it out. One count serves all callers that arrived
// during the one before.
// With store, the counts go into the pool's status now and not later.
func (s *Scorer) count(ctx context.Context, ref events.Ref, store bool) error {
	if store {
		s.state(ref).storeDue.Store(true)
	}
	// A count is about the whole pool, whichever job or runner brought it on.
	return s.counts.Do(logs.With(ctx, "pool", ref.String(), "job", "", "runner", ""), ref, func(ctx context.Context) error {
		for {
			if err := s.pass(ctx, ref); !errors.Is(err, errStale) {
				return err
			}
		}
	})
}

func (s *Scorer) pass(ctx context.Context, ref events.Ref) error {
	if err := errors.Join(ctx.Err(), s.cache.catchUp(ctx), s.syncForecasts(ctx)); err != nil {
		return err
	}
	state := s.state(ref)
	state.changed.Store(false)
	if ref == allQuotas {
		return s.quotaPass(ctx, state)
	}
	if err := s.restoreLost(ctx, state); err != nil {
		return err
	}
	p := s.plan(ref, state)
	state.provisioning.Store(p.Provisioning())
	if p.Drained() {
		return s.removeFinalizer(ctx, p.Pool)
	}
	if err := s.noteJobPod(ctx, &p, state); err != nil {
		return s.writeFailed(ctx, p.Pool, err)
	}
	if err := s.adopt(ctx, &p, state); err != nil {
		return s.writeFailed(ctx, p.Pool, err)
	}
	if p.Binding {
		if err := s.storeStatus(ctx, &p, state); err != nil {
			return err
		}
	}
	if p.Sharing != nil {
		if err := s.share(ctx, ref, p.Sharing, false); err != nil {
			return err
		}
	}
	if p.Allowance() != nil {
		s.setStale(allQuotas, s.state(allQuotas), true)
	}
	s.noteRoom(ref, &p, state)
	// Nothing is retired or moved on a view that creating has shown to be out of date.
	if err := s.create(ctx, &p, state); err != nil {
		return s.writeFailed(ctx, p.Pool, err)
	}
	err := errors.Join(s.retire(ctx, ref, &p), s.spill(ctx, &p), s.closeGone(ctx, &p), s.sendFollowUps(ctx, ref, &p, state))
	if err != nil {
		return err
	}
	s.recordLeaders(ctx)
	s.inspect(ctx, p.Inspect, state)
	return s.finishPass(ctx, ref, &p, state)
}

func (s *Scorer) finishPass(ctx context.Context, ref events.Ref, p *plan.Plan, state *poolState) error {
	if p.Pool == nil && len(p.Overflow) == 0 {
		s.forget(ref)
	}
	stale := !p.Binding && p.StatusDiffers()
	if state.storeDue.Swap(false) && stale {
		if err := s.storeStatus(ctx, p, state); err != nil {
			state.storeDue.Store(true)
			return err
		}
		stale = false
	}
	s.setStale(ref, state, stale)
	return nil
}

func runnerRef(pool *placement.Pool, name string) events.Ref {
	return events.Ref{Namespace: pool.Namespace, Name: name}
}

func (s *Scorer) create(ctx context.Context, p *plan.Plan, state *poolState) error {
	if len(p.Create) == 0 {
		return nil
	}
	revision := runnerpod.Revision(p.Pool.RunnerPool)
	requests, _ := runnerpod.Usage(p.Pool.RunnerPool)
	var taken atomic.Pointer[string]
	err := batch.Each(ctx, parallelWrites, p.Create[:min(len(p.Create), maxWritesPerPass)], func(name string) error {
		runner := &record.Runner{
			ObjectMeta: metav1.ObjectMeta{Namespace: p.Pool.Namespace, Name: name},
			Pool:       p.Pool.Name, Phase: v1alpha1.RunnerRequested, Revision: revision, RequestedAt: s.Clock.Now(),
			Requests: record.FormatRequests(requests),
		}
		stored, err := s.Kube.CreateRunner(ctx, runner)
		if apierrors.IsAlreadyExists(err) {
			taken.Store(&name)
			return nil
		}
		if err != nil {
			// The record may exist all the same.
			state.unsent.Store(name, events.RunnerRequested)
			return fmt.Errorf("creating runner %s: %w", name, err)
		}
		s.cache.runners[stored.Namespace].Expect(stored.ResourceVersion)
		logging.FromContext(ctx).Infow("requested a runner", "runner", name)
		return s.announce(ctx, events.RunnerRequested, stored)
	})
	if err != nil || taken.Load() == nil {
		return err
	}
	return s.rereadRunner(ctx, runnerRef(p.Pool, *taken.Load()))
}

// rereadRunner makes the next pass wait for a record that another scorer wrote.
func (s *Scorer) rereadRunner(ctx context.Context, ref events.Ref) error {
	runner, err := s.Kube.FindRunner(ctx, ref)
	if err != nil {
		return err
	}
	if runner != nil {
		if runner.Pool == "" {
			return fmt.Errorf("the EphemeralRunner %s has lost its label %s; delete it", ref, v1alpha1.LabelPool)
		}
		s.cache.runners[ref.Namespace].Expect(runner.ResourceVersion)
	}
	return errStale
}

// restoreLost puts back the records that were deleted while they held a slot, before their numbers
// can be issued again.
func (s *Scorer) restoreLost(ctx context.Context, state *poolState) (result error) {
	for name, value := range state.lost.Range {
		runner := value.(*record.Runner)
		// Forbidden and NotFound mean that the namespace is being deleted. The registration must go all the same.
		if stored, err := s.Kube.RestoreRunner(ctx, *runner, s.Clock.Now()); err == nil {
			s.cache.runners[stored.Namespace].Expect(stored.ResourceVersion)
			result = errStale
		} else if !apierrors.IsAlreadyExists(err) && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			return err
		}
		state.lost.Delete(name)
		if err := s.announce(ctx, events.RunnerRetired, runner); err != nil {
			return err
		}
	}
	return result
}
