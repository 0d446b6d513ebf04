package score

import (
	"context"
	"errors"
	"fmt"

	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

// announce tells provision or reap about a runner. If that fails the next count tries again, because
// the record is written and so that count will not think of it.
func (s *Scorer) announce(ctx context.Context, eventType string, runner *record.Runner) error {
	err := s.Emit(ctx, eventType, runner.Ref())
	if err != nil {
		s.memo(runner.PoolRef()).unsent.Store(runner.Name, eventType)
	}
	return err
}

// remind sends the events that follow from a count without any write.
func (s *Scorer) remind(ctx context.Context, ref events.Ref, p *plan.Plan, m *memo) error {
	timer := func() error { return s.Emit(ctx, events.PoolTimer, events.Timer{Ref: ref, At: p.NextAt}) }
	return errors.Join(s.resend(ctx, ref, m), s.probe(ctx, p, m), s.askAccess(ctx, p, m), s.timers.Ensure(ref.String(), p.NextAt, timer))
}

func (s *Scorer) resend(ctx context.Context, pool events.Ref, m *memo) error {
	for name, eventType := range m.unsent.Range {
		if err := s.Emit(ctx, eventType.(string), events.Ref{Namespace: pool.Namespace, Name: name.(string)}); err != nil {
			return err
		}
		m.unsent.CompareAndDelete(name, eventType)
	}
	return nil
}

// probe asks provision again for one runner that it was refused. When that one gets through, the
// next is the probe, and is tried at once.
func (s *Scorer) probe(ctx context.Context, p *plan.Plan, m *memo) error {
	due := m.probeDue.Swap(false)
	if p.Probe == nil {
		return nil
	}
	attempt := p.Probe.Name + " " + inputVersion(p.Pool)
	if !due && m.probed == attempt {
		return nil
	}
	m.probed = attempt
	return s.announce(ctx, events.RunnerRequested, p.Probe)
}

// askAccess has provision check a new spec's credentials and runner group, which score cannot read.
func (s *Scorer) askAccess(ctx context.Context, p *plan.Plan, m *memo) error {
	if p.Pool == nil || p.Pool.DeletionTimestamp != nil {
		return nil
	}
	spec := fmt.Sprint(p.Pool.UID, " ", p.Pool.Generation)
	if access := p.Pool.Status.Access; m.accessAskedOf == spec || access != nil && access.ObservedGeneration == p.Pool.Generation {
		return nil
	}
	err := s.Emit(ctx, events.AccessDue, record.PoolRef(p.Pool.RunnerPool))
	if err == nil {
		m.accessAskedOf = spec
	}
	return err
}
