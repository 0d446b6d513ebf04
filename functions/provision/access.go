package provision

import (
	"context"
	"slices"

	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/runtime/batch"
	"startline.dev/startline/pkg/runtime/logs"
)

// checkNewSpecs tells score, through their status, whether new or changed pools can register runners.
func (p *Provisioner) checkNewSpecs(ctx context.Context, pools []*v1alpha1.RunnerPool) error {
	unchecked := slices.DeleteFunc(pools, func(pool *v1alpha1.RunnerPool) bool {
		return pool.Status.Access != nil && pool.Status.Access.ObservedGeneration == pool.Generation
	})
	return batch.Each(ctx, 8, unchecked, func(pool *v1alpha1.RunnerPool) error { return p.check(ctx, pool) })
}

func (p *Provisioner) check(ctx context.Context, pool *v1alpha1.RunnerPool) error {
	access, err := p.clients.Check(ctx, pool)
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
