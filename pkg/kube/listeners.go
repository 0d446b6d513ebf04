package kube

import (
	"context"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/listening"
)

// ListenerLeases reads listen's Leases by name. It makes no call unless one of the pools is a scale set.
func (c *Client) ListenerLeases(ctx context.Context, namespace string, pools []*v1alpha1.RunnerPool) (map[string]*coordinationv1.Lease, error) {
	leases := map[string]*coordinationv1.Lease{}
	if !slices.ContainsFunc(pools, func(pool *v1alpha1.RunnerPool) bool { return pool.ScaleSetName() != "" }) {
		return leases, nil
	}
	return leases, Each(ctx, c.Leases(namespace), listening.Selector, func(lease *coordinationv1.Lease) { leases[lease.Name] = lease })
}
