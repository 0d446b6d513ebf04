package score

import (
	"context"
	"slices"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/quota"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
)

// caches is a plan.View that watches keep current. A LIST for each event would make a burst quadratic.
type caches struct {
	jobs      *kube.Cache[*v1alpha1.WorkflowJob, *v1alpha1.WorkflowJob]
	queued    *kube.Index[events.Ref, *v1alpha1.WorkflowJob]
	taken     *kube.Index[string, *v1alpha1.WorkflowJob]
	byRun     *kube.Index[int64, *v1alpha1.WorkflowJob]
	forecasts forecasts
	quotas    *kube.Cache[*v1alpha1.RunnerQuota, *quota.Quota]
	// These three have an entry for each runner namespace.
	pools         map[string]*kube.Cache[*v1alpha1.RunnerPool, *placement.Pool]
	runners       map[string]*kube.Cache[*v1alpha1.EphemeralRunner, *record.Runner]
	runnersByPool map[string]*kube.Index[string, *record.Runner]
	all           []anyCache
}

type anyCache interface {
	WaitFor(ctx context.Context, version string) error
	CatchUp(context.Context) error
}

// watch fills the scorer's caches, and has each pool counted again that a change concerns.
func (s *Scorer) watch() {
	c := &s.cache
	c.jobs = &kube.Cache[*v1alpha1.WorkflowJob, *v1alpha1.WorkflowJob]{
		Parse: func(job *v1alpha1.WorkflowJob) *v1alpha1.WorkflowJob { return job },
		Changed: func(before, after *v1alpha1.WorkflowJob) {
			for _, ref := range c.concerned(before, after) {
				s.recount(ref)
			}
		},
	}
	c.queued, c.taken, c.all = kube.NewIndex(c.jobs, plan.QueuedIn), kube.NewIndex(c.jobs, plan.TakenBy), []anyCache{c.jobs}
	c.byRun = kube.NewIndex(c.jobs, func(job *v1alpha1.WorkflowJob) int64 { return job.Spec.RunID })
	c.pools = map[string]*kube.Cache[*v1alpha1.RunnerPool, *placement.Pool]{}
	c.runners = map[string]*kube.Cache[*v1alpha1.EphemeralRunner, *record.Runner]{}
	c.runnersByPool = map[string]*kube.Index[string, *record.Runner]{}
	for _, namespace := range s.RunnerNamespaces {
		pools := &kube.Cache[*v1alpha1.RunnerPool, *placement.Pool]{Parse: placement.Prepare, Changed: s.poolWatched}
		runners := &kube.Cache[*v1alpha1.EphemeralRunner, *record.Runner]{Parse: record.ParseRunner, Changed: s.runnerWatched}
		c.pools[namespace], c.runners[namespace], c.all = pools, runners, append(c.all, pools, runners)
		c.runnersByPool[namespace] = kube.NewIndex(runners, func(r *record.Runner) string { return r.Pool })
	}
	c.quotas = &kube.Cache[*v1alpha1.RunnerQuota, *quota.Quota]{Parse: quota.Prepare, Changed: s.quotaWatched, Optional: true}
	c.all = append(c.all, c.quotas)
	// The watches start last, because a change to a job reads the other caches.
	s.Go(func(ctx context.Context) { kube.Follow(ctx, c.quotas, s.Kube.Quotas(s.SystemNamespace), "") })
	s.Go(func(ctx context.Context) { kube.Follow(ctx, c.jobs, s.Kube.Jobs(s.SystemNamespace), "") })
	for _, namespace := range s.RunnerNamespaces {
		s.Go(func(ctx context.Context) { kube.Follow(ctx, c.pools[namespace], s.Kube.Pools(namespace), "") })
		s.Go(func(ctx context.Context) { kube.Follow(ctx, c.runners[namespace], s.Kube.Runners(namespace), "") })
	}
}

func (s *Scorer) poolWatched(before, after *placement.Pool) {
	if after == nil {
		s.recount(record.PoolRef(before.RunnerPool))
	} else if before == nil || before.Status.Floor != after.Status.Floor || inputVersion(before) != inputVersion(after) {
		s.recount(record.PoolRef(after.RunnerPool))
	}
}

func (s *Scorer) runnerWatched(before, after *record.Runner) {
	if after != nil {
		s.recount(after.PoolRef())
		if after.Waiting == record.QuotaExceeded {
			s.recountForecasts(after.Namespace)
		}
	} else if before.Live() {
		s.state(before.PoolRef()).lost.Store(before.Name, before)
		s.recount(before.PoolRef())
	}
}

// concerned lists the pools whose counts depend on the given versions of a job, which may be nil.
func (c *caches) concerned(jobs ...*v1alpha1.WorkflowJob) []events.Ref {
	var refs []events.Ref
	add := func(ref events.Ref) {
		if c.pools[ref.Namespace] != nil && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	for _, job := range jobs {
		if job == nil {
			continue
		}
		add(record.ParseRef(job.Status.Pool))
		if runner := c.runner(job.Status.Runner); runner != nil {
			add(runner.PoolRef())
		}
		for _, ref := range c.Histories().LedBy(&job.Spec) {
			add(ref)
		}
	}
	return refs
}

// catchUp waits until the caches show this process's own writes.
func (c *caches) catchUp(ctx context.Context) error {
	for _, cache := range c.all {
		if err := cache.CatchUp(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Synced returns once the scorer has listed every object.
func (s *Scorer) Synced(ctx context.Context) error {
	for _, cache := range s.cache.all {
		if err := cache.WaitFor(ctx, ""); err != nil {
			return err
		}
	}
	return s.syncForecasts(ctx)
}

// runner finds a runner by name alone, which is all that GitHub tells.
func (c *caches) runner(name string) *record.Runner {
	for _, runners := range c.runners {
		if runner := runners.Get(name); runner != nil {
			return runner
		}
	}
	return nil
}

func (c *caches) Names() []events.Ref {
	var names []events.Ref
	for namespace, pools := range c.pools {
		own := c.runnersByPool[namespace].Keys()
		for _, pool := range pools.All() {
			own = append(own, pool.Name)
		}
		slices.Sort(own)
		for _, name := range slices.Compact(own) {
			names = append(names, events.Ref{Namespace: namespace, Name: name})
		}
	}
	return names
}

func (c *caches) Quotas() []*quota.Quota { return c.quotas.All() }

func (c *caches) Pools() []*placement.Pool {
	var all []*placement.Pool
	for _, pools := range c.pools {
		all = append(all, pools.All()...)
	}
	return all
}

func (c *caches) Pool(ref events.Ref) *placement.Pool {
	if pools := c.pools[ref.Namespace]; pools != nil {
		return pools.Get(ref.Name)
	}
	return nil
}

func (c *caches) Runners(ref events.Ref) []*record.Runner {
	return c.runnersByPool[ref.Namespace].Get(ref.Name)
}

func (c *caches) QueuedJobs(ref events.Ref) []*v1alpha1.WorkflowJob { return c.queued.Get(ref) }

func (c *caches) TakenJobs(prefix string) []*v1alpha1.WorkflowJob { return c.taken.Get(prefix) }
