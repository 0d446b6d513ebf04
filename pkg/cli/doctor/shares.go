package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/quota"
	"startline.dev/startline/pkg/core/text"
)

// readQuotas looks in all namespaces if it may, because a quota in the wrong one is silently ignored.
func (g *gatherer) readQuotas(ctx context.Context) {
	if g.Quotas, g.QuotasErr = g.cluster.Kube.ListQuotas(ctx, ""); apierrors.IsForbidden(g.QuotasErr) {
		g.Quotas, g.QuotasErr = g.cluster.Kube.ListQuotas(ctx, g.SystemNamespace)
	}
	g.PoolsOf = g.cluster.Namespace
}

// checkShares says nothing in an install with no RunnerQuota.
func (f *Facts) checkShares() []Finding {
	found := findings{check: Shares}
	if apierrors.IsNotFound(f.QuotasErr) || found.unread("", "the RunnerQuotas", f.QuotasErr) {
		return found.list
	}
	for _, object := range f.Quotas {
		q, before := quota.Prepare(object), len(found.list)
		if q.Namespace != f.SystemNamespace {
			if slices.Contains(f.RunnerNamespaces, q.Namespace) {
				found.add(Failure, q.Namespace+"/"+q.Name, "This RunnerQuota limits nothing, because it is not in the system namespace.", "Move it to "+f.SystemNamespace+".")
			}
			continue
		}
		if q.Status.ObservedGeneration == 0 && f.Now.Sub(q.CreationTimestamp.Time) >= podstate.Slow {
			found.add(Failure, q.Name, "startline has never seen it.", "Check that score runs, and that the ApiServerSource quotas exists.")
		}
		for _, warning := range q.Warnings() {
			found.add(Warning, q.Name, "In this quota, "+text.Sentence(warning), "Lower the reserves, or raise the limit.")
		}
		f.checkPatterns(&found, q)
		for _, pool := range f.PoolChecks {
			if _, why := quota.Most([]*quota.Quota{q}, pool.Key(), pool.Cost()); why != "" {
				found.add(Failure, q.Name, fmt.Sprintf("Pool %s can never start a runner: %s.", pool.Key(), why), "Lower the pool's requests, or raise the limit.")
			}
		}
		if len(found.list) == before {
			found.add(OK, q.Name, "Every pattern has a pool, and every pool's runner fits.", "")
		}
	}
	return found.list
}

func (f *Facts) checkPatterns(found *findings, q *quota.Quota) {
	for i, share := range q.Spec.Shares {
		for _, pattern := range share.Pools {
			matches := func(pool *PoolCheck) bool { return quota.Matches(pattern, pool.Key()) }
			switch it := fmt.Sprintf("The pattern %q of share %s", pattern, share.Name); {
			case f.PoolsOf != "" && !strings.HasPrefix(pattern, f.PoolsOf+"/"):
				// The pools that it may match were not read.
			case !slices.ContainsFunc(f.PoolChecks, matches):
				found.add(Warning, q.Name, it+" matches no pool.", "Correct it: a pattern is NAMESPACE/NAME, in which * stands for any characters.")
			case !slices.ContainsFunc(f.PoolChecks, func(pool *PoolCheck) bool { return matches(pool) && q.ShareOf(pool.Key()) == i }):
				found.add(Warning, q.Name, it+" matches only pools that an earlier share has.", "The first match wins: put narrow patterns first.")
			}
		}
	}
}
