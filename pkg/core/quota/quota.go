// Package quota shares the room of RunnerQuotas among pools. Allocate says who should have it, and Issue
// turns that into grants, which keep the limit whatever the views of those who act on them. Neither does I/O.
package quota

import (
	"fmt"
	"maps"
	"math"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// Quota is a RunnerQuota prepared for counting.
type Quota struct {
	*v1alpha1.RunnerQuota
	// resources are the limited ones. Every vector of this quota is in their order.
	resources []corev1.ResourceName
	limits    vector
	// reserves has a vector for each share. If they sum to more than a limit, they are cut in proportion.
	reserves []vector
	// overReserved are the resources for which that happened.
	overReserved []corev1.ResourceName
}

type vector []int64

// Prepare readies a quota for counting.
func Prepare(object *v1alpha1.RunnerQuota) *Quota {
	q := &Quota{RunnerQuota: object, resources: slices.Sorted(maps.Keys(object.Spec.Limits))}
	q.limits = q.vector(amountsOf(object.Spec.Limits, maxLimit))
	for _, share := range object.Spec.Shares {
		q.reserves = append(q.reserves, q.vector(amountsOf(share.Reserved, maxLimit)))
	}
	for r, limit := range q.limits {
		if sum := q.reserved(r); sum > limit {
			q.overReserved = append(q.overReserved, q.resources[r])
			for _, reserve := range q.reserves {
				reserve[r] = int64(float64(reserve[r]) / float64(sum) * float64(limit))
			}
		}
	}
	return q
}

func (q *Quota) vector(amounts Amounts) vector {
	v := make(vector, len(q.resources))
	for r, name := range q.resources {
		v[r] = amounts[name]
	}
	return v
}

func (q *Quota) amounts(v vector) Amounts {
	amounts := make(Amounts, len(v))
	for r, name := range q.resources {
		amounts[name] = v[r]
	}
	return amounts
}

func (q *Quota) reserved(r int) (sum int64) {
	for _, reserve := range q.reserves {
		sum += reserve[r]
	}
	return sum
}

func (q *Quota) weight(share int) float64 {
	if weight := q.Spec.Shares[share].Weight; weight != nil && *weight > 0 {
		return float64(*weight)
	}
	return 1
}

// Matches tells whether a share's pattern fits a pool's NAMESPACE/NAME.
func Matches(pattern, pool string) bool {
	matched, err := path.Match(pattern, pool)
	return matched && err == nil
}

// ShareOf is the index of the share that a pool belongs to, or -1.
func (q *Quota) ShareOf(pool string) int {
	return slices.IndexFunc(q.Spec.Shares, func(share v1alpha1.Share) bool {
		return slices.ContainsFunc(share.Pools, func(pattern string) bool { return Matches(pattern, pool) })
	})
}

// Covering lists the quotas that a pool is under.
func Covering(quotas []*Quota, pool string) (covering []*Quota) {
	for _, q := range quotas {
		if q.ShareOf(pool) >= 0 {
			covering = append(covering, q)
		}
	}
	return covering
}

// Warnings say what is amiss in a quota that still works.
func (q *Quota) Warnings() (warnings []string) {
	for _, name := range q.overReserved {
		limit := q.Spec.Limits[name]
		warnings = append(warnings, fmt.Sprintf("the shares reserve more %s than the limit of %s, so each reserve is cut in proportion", name, limit.String()))
	}
	return warnings
}

// Most is how many runners of one cost the quotas could ever give a pool. If that is none, it says why.
func Most(quotas []*Quota, pool string, cost Amounts) (most int, why string) {
	most = math.MaxInt32
	for _, q := range quotas {
		share := q.ShareOf(pool)
		for r, name := range q.resources {
			if share < 0 || cost[name] == 0 {
				continue
			}
			room := q.limits[r] - q.reserved(r) + q.reserves[share][r]
			if most = int(min(int64(most), room/cost[name])); most == 0 {
				return 0, fmt.Sprintf("one runner needs %s %s, and the RunnerQuota %s leaves its share %s at most %s",
					name, quantity(name, cost[name]), q.Name, q.Spec.Shares[share].Name, quantity(name, room))
			}
		}
	}
	return most, ""
}
