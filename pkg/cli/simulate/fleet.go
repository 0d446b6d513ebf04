package simulate

import (
	"errors"
	"slices"
	"strings"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/quota"
	"startline.dev/startline/pkg/core/scaling"
)

// together is the replay of pools that share the trace and the room of some quotas.
func together(specs []*v1alpha1.RunnerPool, trace Trace, needs needs, o Options) (*replay, error) {
	r := newReplay(specs, trace, needs, o.Startup)
	for _, object := range o.Quotas {
		r.quotas = append(r.quotas, quota.Prepare(object))
	}
	routes := map[string]*pool{}
	for _, job := range trace.Jobs {
		if _, known := routes[job.Label]; !known {
			routes[job.Label] = r.poolFor(job.Label)
		}
	}
	r.route = func(label string) *pool { return routes[label] }
	if !slices.ContainsFunc(trace.Jobs, func(job Job) bool { return routes[job.Label] != nil }) {
		return nil, errors.New("no job asks for one of the pools; under a quota, the trace's column label must hold a pool's name or its labels")
	}
	return r, nil
}

// poolFor takes a label as a pool's name, or else as labels that placement matches. A lone pool also gets the
// jobs that have none.
func (r *replay) poolFor(label string) *pool {
	var prepared []*placement.Pool
	for _, p := range r.pools {
		if strings.EqualFold(label, p.spec.Name) || strings.EqualFold(label, p.key) || label == "" && len(r.pools) == 1 {
			return p
		}
		prepared = append(prepared, placement.Prepare(p.spec))
	}
	fitting := placement.Fitting(prepared, &v1alpha1.WorkflowJobSpec{Host: "github.com", Repository: "trace/trace", Labels: splitLabels(label)})
	if len(fitting) == 0 {
		return nil
	}
	return r.pools[slices.Index(prepared, fitting[0])]
}

// countPools shares the quotas out and counts every pool. A runner that is retired is gone at once, so its
// room is shared out again.
func (r *replay) countPools() {
	for again := true; again; {
		allowances := r.share()
		again = false
		for _, p := range r.pools {
			again = p.count(allowances[p]) && len(r.quotas) > 0 || again
		}
	}
}

// share gives the allowances of the pools that are under a quota. With one view and no lag, it needs no grants.
func (r *replay) share() map[*pool]*scaling.Allowance {
	if len(r.quotas) == 0 {
		return nil
	}
	allowances, needs := map[*pool]*scaling.Allowance{}, map[*pool]scaling.Need{}
	var claims []*quota.Claim
	for _, p := range r.pools {
		if len(quota.Covering(r.quotas, p.key)) == 0 {
			continue
		}
		allowances[p] = scaling.Unshared(quota.Most(r.quotas, p.key, p.cost))
		need := scaling.Decide(p.input(allowances[p])).Need
		claim := &quota.Claim{Pool: p.key, Cost: p.cost, Used: quota.Amounts{}, Queued: need.Queued, Standby: need.Standby, Since: need.Since}
		if claim.Since.Before(p.requestedAt) {
			claim.Since = p.requestedAt
		}
		for name, n := range p.cost {
			claim.Used[name] = n * int64(p.busy+len(p.free))
		}
		claim.Spare = slices.Repeat([]quota.Amounts{p.cost}, len(need.Spare))
		claims, needs[p] = append(claims, claim), need
	}
	allocation := quota.Allocate(r.quotas, claims)
	for p, allowance := range allowances {
		allowance.Follow(allocation.Decision(p.key), needs[p])
	}
	return allowances
}
