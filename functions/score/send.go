package score

import (
	"context"
	"errors"
	"fmt"

	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

// announce tells provision or reap about a runner. A failure is remembered for the next count, which
// would otherwise see the record and take the work for done.
func (s *Scorer) announce(ctx context.Context, eventType string, runner *record.Runner) error {
	err := s.Emit(ctx, eventType, runner.Ref())
	if err != nil {
		s.state(runner.PoolRef()).unsent.Store(runner.Name, eventType)
	}
	return err
}

// sendFollowUps sends the events that follow from a count without any write.
func (s *Scorer) sendFollowUps(ctx context.Context, ref events.Ref, p *plan.Plan, state *poolState) error {
	timer := func() error { return s.Emit(ctx, events.PoolTimer, events.Timer{Ref: ref, At: p.NextAt}) }
	return errors.Join(s.resend(ctx, ref, state), s.probe(ctx, p, state), s.askAccess(ctx, p, state), s.timers.Ensure(ref.String(), p.NextAt, timer))
}

func (s *Scorer) resend(ctx context.Context, pool events.Ref, state *poolState) error {
	for name, eventType := range state.unsent.Range {
		if err := s.Emit(ctx, eventType.(string), events.Ref{Namespace: pool.Namespace, Name: name.(string)}); err != nil {
			return err
		}
		state.unsent.CompareAndDelete(name, eventType)
	}
	return nil
}

// probe asks provision again for one runner that it was refused. When that one gets through, the
// next is the probe, and is tried at once.
func (s *Scorer) probe(ctx context.Context, p *plan.Plan, state *poolState) error {
	due := state.probeDue.Swap(false)
	if p.Probe == nil {
		return nil
	}
	attempt := p.Probe.Name + " " + inputVersion(p.Pool)
	if !due && state.probed == attempt {
		return nil
	}
	state.probed = attempt
	return s.announce(ctx, events.RunnerRequested, p.Probe)
}

// askAccess has provision check a new spec's credentials and runner group, which score cannot read.
func (s *Scorer) askAccess(ctx context.Context, p *plan.Plan, state *poolState) error {
	if p.Pool == nil || p.Pool.DeletionTimestamp != nil {
		return nil
	}
	spec := fmt.Sprint(p.Pool.UID, " ", p.Pool.Generation)
	if access := p.Pool.Status.Access; state.accessAskedOf == spec || access != nil && access.ObservedGeneration == p.Pool.Generation {
		return nil
	}
	err := s.Emit(ctx, events.AccessDue, record.PoolRef(p.Pool.RunnerPool))
	if err == nil {
		state.accessAskedOf = spec
	}
	return err
}
