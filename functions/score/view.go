package score

import (
	"context"
	"slices"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime"
)

// queuedGroup holds every queued job. It can be neither a pool's key nor a prefix.
const queuedGroup = "*"

// view is a plan.View kept current by watches. A LIST for each event would make a burst quadratic.
type view struct {
	*runtime.Deps
	jobs    *kube.Cache[*v1alpha1.WorkflowJob, *v1alpha1.WorkflowJob]
	pools   map[string]*kube.Cache[*v1alpha1.RunnerPool, *placement.Pool]
	runners map[string]*kube.Cache[*v1alpha1.EphemeralRunner, *record.Runner]
	all     []follower
}

// follower is a mirror of any kind.
type follower interface {
	WaitFor(ctx context.Context, version string) error
	CatchUp(context.Context) error
}

func newView(in *runtime.Deps) *view {
	v := &view{
		Deps:    in,
		jobs:    &kube.Cache[*v1alpha1.WorkflowJob, *v1alpha1.WorkflowJob]{},
		pools:   map[string]*kube.Cache[*v1alpha1.RunnerPool, *placement.Pool]{},
		runners: map[string]*kube.Cache[*v1alpha1.EphemeralRunner, *record.Runner]{},
	}
	v.jobs.Parse = func(job *v1alpha1.WorkflowJob) *v1alpha1.WorkflowJob { return job }
	v.jobs.Groups = func(job *v1alpha1.WorkflowJob) []string {
		if job.Phase() == v1alpha1.JobQueued {
			return []string{plan.JobGroup(job), queuedGroup}
		}
		return []string{plan.JobGroup(job)}
	}
	for _, namespace := range in.RunnerNamespaces {
		pools, runners := &kube.Cache[*v1alpha1.RunnerPool, *placement.Pool]{}, &kube.Cache[*v1alpha1.EphemeralRunner, *record.Runner]{}
		pools.Parse, runners.Parse = placement.Prepare, record.ParseRunner
		runners.Groups = func(runner *record.Runner) []string { return []string{runner.Pool} }
		v.pools[namespace], v.runners[namespace] = pools, runners
		v.all = append(v.all, pools, runners)
	}
	v.all = append(v.all, v.jobs)
	return v
}

// follow starts the watches. changed hears of each pool that a change concerns, and lost of each
// record that vanishes while it holds a slot.
func (v *view) follow(changed func(events.Ref), lost func(*record.Runner)) {
	v.jobs.Changed = func(before, after *v1alpha1.WorkflowJob) {
		for _, ref := range v.concerned(before, after) {
			changed(ref)
		}
	}
	v.Go(func(ctx context.Context) { kube.Follow(ctx, v.jobs, v.Kube.Jobs(v.SystemNamespace), "") })
	for _, namespace := range v.RunnerNamespaces {
		pools, runners := v.pools[namespace], v.runners[namespace]
		pools.Changed = func(before, after *placement.Pool) {
			if after == nil {
				changed(record.PoolRef(before.RunnerPool))
			} else if before == nil || before.Status.Floor != after.Status.Floor || inputVersion(before) != inputVersion(after) {
				changed(record.PoolRef(after.RunnerPool))
			}
		}
		runners.Changed = func(before, after *record.Runner) {
			if after != nil {
				changed(after.PoolRef())
			} else if before.Live() {
				lost(before)
				changed(before.PoolRef())
			}
		}
		v.Go(func(ctx context.Context) { kube.Follow(ctx, pools, v.Kube.Pools(namespace), "") })
		v.Go(func(ctx context.Context) { kube.Follow(ctx, runners, v.Kube.Runners(namespace), "") })
	}
}

// concerned lists the pools whose counts depend on the given versions of a job, which may be nil.
func (v *view) concerned(jobs ...*v1alpha1.WorkflowJob) []events.Ref {
	var refs []events.Ref
	add := func(ref events.Ref) {
		if v.pools[ref.Namespace] != nil && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	for _, job := range jobs {
		if job == nil {
			continue
		}
		add(record.ParseRef(job.Status.Pool))
		if runner := v.runner(job.Status.Runner); runner != nil {
			add(runner.PoolRef())
		}
	}
	return refs
}

// catchUp waits until the watches show this process's own writes.
func (v *view) catchUp(ctx context.Context) error { return v.await(ctx, follower.CatchUp) }

// listed waits only for the first listing of everything.
func (v *view) listed(ctx context.Context) error {
	return v.await(ctx, func(f follower, ctx context.Context) error { return f.WaitFor(ctx, "") })
}

func (v *view) await(ctx context.Context, wait func(follower, context.Context) error) error {
	for _, f := range v.all {
		if err := wait(f, ctx); err != nil {
			return err
		}
	}
	return nil
}

// runner finds a runner by name alone, which is all that GitHub tells.
func (v *view) runner(name string) *record.Runner {
	for _, runners := range v.runners {
		if runner := runners.Get(name); runner != nil {
			return runner
		}
	}
	return nil
}

func (v *view) Pools() []*placement.Pool {
	var all []*placement.Pool
	for _, pools := range v.pools {
		all = append(all, pools.All()...)
	}
	return all
}

func (v *view) Pool(ref events.Ref) *placement.Pool { return v.pools[ref.Namespace].Get(ref.Name) }

func (v *view) Runners(ref events.Ref) []*record.Runner {
	return v.runners[ref.Namespace].Group(ref.Name)
}

func (v *view) Jobs(group string) []*v1alpha1.WorkflowJob { return v.jobs.Group(group) }
