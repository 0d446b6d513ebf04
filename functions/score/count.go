package score

import (
	"context"
	"errors"
	"fmt"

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
const maxWritesPerPass = 256

// errLookAgain ends a pass whose view is out of date, by its own writes or by another scorer's.
var errLookAgain = errors.New("the pool changed during its count")

// count runs the counting rule on a pool and carries it out. One count serves all who asked meanwhile.
// With store, the counts go into the pool's status now and not later.
func (s *Scorer) count(ctx context.Context, ref events.Ref, store bool) error {
	if store {
		s.memo(ref).storeDue.Store(true)
	}
	// A count is about the whole pool, whichever job or runner brought it on.
	return s.counts.Do(logs.With(ctx, "pool", ref.String(), "job", "", "runner", ""), ref, func(ctx context.Context) error {
		for {
			if err := s.pass(ctx, ref); !errors.Is(err, errLookAgain) {
				return err
			}
		}
	})
}

func (s *Scorer) pass(ctx context.Context, ref events.Ref) error {
	if err := errors.Join(ctx.Err(), s.view.catchUp(ctx)); err != nil {
		return err
	}
	m := s.memo(ref)
	m.changed.Store(false)
	if err := s.restoreLost(ctx, m); err != nil {
		return err
	}
	p := plan.For(s.view, ref, s.Clock.Now())
	if p.Drained() {
		return s.release(ctx, p.Pool)
	}
	if err := s.adopt(ctx, &p, m); err != nil {
		return s.writeFailed(ctx, p.Pool, err)
	}
	if p.Binding {
		if err := s.storeStatus(ctx, &p, m); err != nil {
			return err
		}
	}
	s.noteRoom(ref, &p, m)
	// Nothing is retired or moved on a view that creating has shown to be out of date.
	if err := s.create(ctx, &p, m); err != nil {
		return s.writeFailed(ctx, p.Pool, err)
	}
	err := errors.Join(s.retire(ctx, ref, &p), s.spill(ctx, &p), s.remind(ctx, ref, &p, m))
	if err != nil {
		return err
	}
	s.inspect(ctx, p.Inspect, m)
	return s.finishPass(ctx, ref, &p, m)
}

func (s *Scorer) finishPass(ctx context.Context, ref events.Ref, p *plan.Plan, m *memo) error {
	if p.Pool == nil && len(p.Overflow) == 0 {
		s.forget(ref)
	}
	stale := !p.Binding && p.StatusDiffers()
	if m.storeDue.Swap(false) && stale {
		if err := s.storeStatus(ctx, p, m); err != nil {
			m.storeDue.Store(true)
			return err
		}
		stale = false
	}
	s.setStale(ref, m, stale)
	return nil
}

func runnerRef(pool *placement.Pool, name string) events.Ref {
	return events.Ref{Namespace: pool.Namespace, Name: name}
}

func (s *Scorer) create(ctx context.Context, p *plan.Plan, m *memo) error {
	m.behind.Store(false)
	if len(p.Create) == 0 {
		return nil
	}
	if len(p.Create) > maxWritesPerPass {
		if err := s.Emit(ctx, events.PoolDue, record.PoolRef(p.Pool.RunnerPool)); err != nil {
			return err
		}
		m.behind.Store(true)
	}
	revision := runnerpod.Revision(p.Pool.RunnerPool)
	var taken guarded[string]
	err := batch.Each(ctx, parallelWrites, p.Create[:min(len(p.Create), maxWritesPerPass)], func(name string) error {
		runner := &record.Runner{
			ObjectMeta: metav1.ObjectMeta{Namespace: p.Pool.Namespace, Name: name},
			Pool:       p.Pool.Name, Phase: v1alpha1.RunnerRequested, Revision: revision, RequestedAt: s.Clock.Now(),
		}
		stored, err := s.Kube.CreateRunner(ctx, runner)
		if apierrors.IsAlreadyExists(err) {
			taken.swap(name)
			return nil
		}
		if err != nil {
			// The record may exist all the same.
			m.unsent.Store(name, events.RunnerRequested)
			return fmt.Errorf("creating runner %s: %w", name, err)
		}
		s.view.runners[stored.Namespace].Expect(stored.ResourceVersion)
		logging.FromContext(ctx).Infow("requested a runner", "runner", name)
		return s.announce(ctx, events.RunnerRequested, stored)
	})
	if err != nil || taken.get() == "" {
		return err
	}
	return s.rereadRunner(ctx, runnerRef(p.Pool, taken.get()))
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
		s.view.runners[ref.Namespace].Expect(runner.ResourceVersion)
	}
	return errLookAgain
}

// restoreLost puts back, as Retiring, the records that were deleted while they held a slot.
// Their pods may be running jobs, and their numbers must not be issued again.
func (s *Scorer) restoreLost(ctx context.Context, m *memo) error {
	var result error
	for name, value := range m.lost.Range {
		runner := *value.(*record.Runner)
		runner.ObjectMeta = metav1.ObjectMeta{Namespace: runner.Namespace, Name: runner.Name}
		runner.Retire(record.RecordLost, "its record was deleted", s.Clock.Now())
		stored, err := s.Kube.CreateRunner(ctx, &runner)
		switch {
		case err == nil:
			s.view.runners[stored.Namespace].Expect(stored.ResourceVersion)
			result = errLookAgain
		case !apierrors.IsAlreadyExists(err) && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err):
			return fmt.Errorf("restoring runner %s: %w", runner.Name, err)
		}
		// Forbidden and NotFound mean that the namespace is going; the registration must go all the same.
		m.lost.Delete(name)
		if err := s.announce(ctx, events.RunnerRetired, &runner); err != nil {
			return err
		}
	}
	return result
}
