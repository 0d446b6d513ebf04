package provision

import (
	"context"
	"errors"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/bus"
)

// Two replicas that register the same runner spend GitHub's budget twice. So a runner is reserved
// for one delivery at a time. A new one is reserved for its own runner.requested, which costs
// no write. Any later delivery notes its reservation in the record first.

var errReserved = errors.New("another delivery has reserved this runner")

// reserve reports false if the runner needs no registration any more, and errReserved if another delivery has it.
func (p *Provisioner) reserve(ctx context.Context, c *candidate) (reserved bool, err error) {
	if reservedForItsEvent(c.runner, p.Clock.Now()) {
		return true, nil
	}
	if _, err := p.budget(ctx, c.pool); err != nil {
		return false, p.notRegistered(ctx, c, err)
	}
	runner, err := p.Kube.ChangeRunner(ctx, c.runner, func(r *record.Runner) bool {
		now := p.Clock.Now()
		if reserved = r.Phase == v1alpha1.RunnerRequested && !now.Before(r.ReservedUntil); reserved {
			r.ReservedUntil = now.Add(bus.HandlerTime)
		}
		return reserved
	})
	switch {
	case runner == nil || runner.Phase != v1alpha1.RunnerRequested:
		return false, err
	case !reserved:
		return false, errReserved
	}
	c.runner, c.reservedUntil = runner, runner.ReservedUntil
	return true, nil
}

// release ends this delivery's reservation, and so puts the runner in its credential's backlog.
func (p *Provisioner) release(ctx context.Context, c *candidate) error {
	runner, err := p.Kube.ChangeRunner(ctx, c.runner, func(r *record.Runner) bool {
		ours := r.Phase == v1alpha1.RunnerRequested && r.ReservedUntil.Sub(c.reservedUntil).Abs() < time.Millisecond
		if ours {
			// A time long past, so that it has passed by every replica's clock.
			r.ReservedUntil = r.RequestedAt.Add(-time.Hour)
		}
		return ours
	})
	if runner != nil {
		c.runner = runner
	}
	return err
}

// ShareBacklog has this replica spend its budget on the runners that any replica releases. Without a
// Broker, it would not hear of another's.
func (p *Provisioner) ShareBacklog() {
	for _, namespace := range p.RunnerNamespaces {
		p.Go(func(ctx context.Context) {
			requested := &kube.Cache[*v1alpha1.EphemeralRunner, *record.Runner]{Parse: record.ParseRunner, Changed: func(_, runner *record.Runner) {
				if inBacklog(runner, p.Clock.Now()) {
					p.serveSoon(ctx, p.pools[namespace].Get(runner.Pool))
				}
			}}
			kube.Follow(ctx, requested, p.Kube.Runners(namespace), v1alpha1.LabelPhase+"="+string(v1alpha1.RunnerRequested))
		})
	}
}
