package provision

import (
	"context"
	"errors"
	"slices"
	"time"

	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/bus"
	"startline.dev/startline/pkg/runtime/logs"
)

// groupPatience is how long a deleted pool waits for GitHub to remove its group. After that, sweep sees to it.
const groupPatience = 5 * time.Minute

// AccessDue tells score, through the status, whether a new or changed pool can register runners.
// For a deleted pool, it removes the runner group that startline made.
func (p *Provisioner) AccessDue(ctx context.Context, ref events.Ref) error {
	if err := bus.CheckRef(ref, p.RunnerNamespaces); err != nil {
		return err
	}
	ctx = logs.About(ctx, "pool", ref.String())
	pool, err := kube.Find(ctx, p.Kube.Pools(ref.Namespace), ref.Name)
	switch {
	case pool == nil:
		return err
	case pool.DeletionTimestamp != nil:
		return p.removeGroup(ctx, pool)
	case pool.Status.Access == nil || pool.Status.Access.ObservedGeneration != pool.Generation:
		return p.check(ctx, pool)
	}
	return nil
}

// removeGroup deletes a drained pool's own group, and lets the pool go.
func (p *Provisioner) removeGroup(ctx context.Context, pool *v1alpha1.RunnerPool) error {
	// A scale set leaves the group first.
	if pool.Status.OwnGroup == "" || pool.Status.ScaleSet != nil {
		return nil
	}
	runners, err := p.Kube.ListRunners(ctx, pool.Namespace, v1alpha1.LabelPool+"="+pool.Name)
	if err != nil || slices.ContainsFunc(runners, func(r *record.Runner) bool { return r.Live() && r.Prefix() == record.Prefix(pool) }) {
		return err
	}
	gone, err := p.runnersOf(pool).RemoveGroup(ctx, github.TargetOf(pool), pool.Status.OwnGroup)
	if err != nil && !errors.As(err, new(*github.AccessError)) && p.Clock.Since(pool.DeletionTimestamp.Time) < groupPatience {
		if github.Skippable(err) {
			// sweep asks again after the rate limit.
			return nil
		}
		return err
	}
	if !gone {
		logging.FromContext(ctx).Warnw("a deleted pool's runner group is left to sweep", "group", pool.Status.OwnGroup, "error", err)
	}
	return p.clients.ForgetOwnGroup(ctx, pool, pool.Status.OwnGroup)
}

func (p *Provisioner) check(ctx context.Context, pool *v1alpha1.RunnerPool) error {
	access, err := p.runnersOf(pool).Check(ctx, pool)
	if err != nil {
		return err
	}
	return p.Kube.StoreAccess(ctx, pool, access)
}

// publishLimit shows in a pool's status when GitHub will let work resume.
func (p *Provisioner) publishLimit(ctx context.Context, pool *v1alpha1.RunnerPool) {
	if access := pool.Status.Access; access == nil || access.RateLimitedUntil == nil || !access.RateLimitedUntil.After(p.Clock.Now()) {
		p.publishAccess(ctx, pool)
	}
}

// publishAccess is worth no retry: sweep stores the same within a minute.
func (p *Provisioner) publishAccess(ctx context.Context, pool *v1alpha1.RunnerPool) {
	if err := p.checks.Do(ctx, record.PoolRef(pool), func(ctx context.Context) error { return p.check(ctx, pool) }); err != nil {
		logging.FromContext(logs.With(ctx, "pool", record.PoolRef(pool).String())).Warnw("the pool's status is left to sweep", "error", err)
	}
}
