package overview

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/quota"
	"startline.dev/startline/pkg/core/record"
)

// Quota sums up one RunnerQuota, as score last stored it.
type Quota struct {
	Name    string                 `json:"name"`
	Limits  corev1.ResourceList    `json:"limits"`
	Used    corev1.ResourceList    `json:"used"`
	Usage   string                 `json:"usage"`
	Waiting int32                  `json:"waiting"`
	Next    string                 `json:"next,omitempty"`
	Shares  []v1alpha1.ShareStatus `json:"shares"`
}

// SummariseQuotas sums up the quotas that one of the pools is under.
func SummariseQuotas(objects []*v1alpha1.RunnerQuota, pools []*v1alpha1.RunnerPool) (quotas []Quota) {
	for _, object := range objects {
		q, status := quota.Prepare(object), object.Status
		if slices.ContainsFunc(pools, func(pool *v1alpha1.RunnerPool) bool { return q.ShareOf(record.PoolRef(pool).String()) >= 0 }) {
			quotas = append(quotas, Quota{q.Name, q.Spec.Limits, status.Used, status.Usage, status.Waiting, status.Next, status.Shares})
		}
	}
	return quotas
}

// DescribeUse reads like "cpu 92/100, runners 46/30".
func DescribeUse(share v1alpha1.ShareStatus) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(share.Used)) {
		used, fair := share.Used[name], share.Fair[name]
		parts = append(parts, fmt.Sprintf("%s %s/%s", name, used.String(), fair.String()))
	}
	return strings.Join(parts, ", ")
}
