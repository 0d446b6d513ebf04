// Package overview reads an install's records for the operator's commands, and sums up its pools.
package overview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/manifests"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/kube"
)

// Cluster is where to read.
type Cluster struct {
	Kube            *kube.Client
	SystemNamespace string
	// Namespace is that of the pools. If it is empty, all are read, or else the default one.
	Namespace string
	// Narrowed is called if only the default namespace is read, for want of rights.
	Narrowed func(namespace string)
}

// Records is as much of a snapshot as the operator may read.
type Records struct {
	record.Snapshot
	// JobsHidden is true if the operator may not read the jobs, which are in the system namespace.
	JobsHidden bool
	// Listeners are listen's Leases, by name. ListenersErr is why they could not be read.
	Listeners    map[string]*coordinationv1.Lease
	ListenersErr error
	// Now is no earlier than any record, so that a slow clock on the operator's machine makes no age negative.
	Now time.Time
}

// Pools lists the pools, by namespace and name.
func (c *Cluster) Pools(ctx context.Context) ([]*v1alpha1.RunnerPool, error) {
	pools, err := c.Kube.ListPools(ctx, c.Namespace)
	if apierrors.IsForbidden(err) && c.Namespace == "" {
		c.Namespace = manifests.DefaultRunnerNamespace
		if pools, err = c.Kube.ListPools(ctx, c.Namespace); err == nil {
			c.Narrowed(c.Namespace)
		}
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, errors.New("this cluster has no RunnerPools: check --context, or install startline")
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("you may not list the RunnerPools in namespace %s; name yours with -n", c.Namespace)
	case err != nil:
		return nil, fmt.Errorf("reading the pools: %w", cmp.Or(errors.Unwrap(err), err))
	}
	slices.SortFunc(pools, func(a, b *v1alpha1.RunnerPool) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return pools, nil
}

// Read lists the pools, runners and jobs.
func (c *Cluster) Read(ctx context.Context, now time.Time) (*Records, error) {
	r := &Records{Now: now}
	var err error
	if r.Pools, err = c.Pools(ctx); err != nil {
		return nil, err
	}
	if r.Runners, err = c.Kube.ListRunners(ctx, c.Namespace, ""); err != nil {
		return nil, err
	}
	r.Jobs, err = c.Kube.ListJobs(ctx, c.SystemNamespace, "")
	if r.JobsHidden = apierrors.IsForbidden(err); err != nil && !r.JobsHidden {
		return nil, err
	}
	r.Listeners, r.ListenersErr = c.Kube.ListenerLeases(ctx, c.SystemNamespace, r.Pools)
	for _, runner := range r.Runners {
		r.NoEarlierThan(runner.RequestedAt, runner.WaitingSince, runner.RunningAt, runner.OnlineAt, runner.BusyAt, runner.RetiredAt)
	}
	for _, job := range r.Jobs {
		r.NoEarlierThan(record.QueuedAt(job))
	}
	return r, nil
}

// Quotas lists the RunnerQuotas, by name. It is empty if the operator may not read them, or their CRD is missing.
func (c *Cluster) Quotas(ctx context.Context) ([]*v1alpha1.RunnerQuota, error) {
	quotas, err := c.Kube.ListQuotas(ctx, c.SystemNamespace)
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	return quotas, err
}

// NoEarlierThan moves Now up to times that are known to have passed.
func (r *Records) NoEarlierThan(times ...time.Time) {
	r.Now = slices.MaxFunc(append(times, r.Now), time.Time.Compare)
}

// Find picks a pool by NAME or NAMESPACE/NAME.
func Find(pools []*v1alpha1.RunnerPool, name string) (*v1alpha1.RunnerPool, error) {
	var found *v1alpha1.RunnerPool
	var keys []string
	for _, pool := range pools {
		if key := record.PoolRef(pool).String(); strings.EqualFold(name, pool.Name) || strings.EqualFold(name, key) {
			found, keys = pool, append(keys, key)
		}
	}
	switch len(keys) {
	case 0:
		return nil, fmt.Errorf("there is no pool %q; `startline status` lists them", name)
	case 1:
		return found, nil
	}
	return nil, fmt.Errorf("%q may be %s; choose with -n", name, strings.Join(keys, " or "))
}
