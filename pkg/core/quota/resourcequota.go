package quota

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Charge is what one pod adds to a ResourceQuota, under every name that the quota may use for it.
func Charge(requests, limits corev1.ResourceList) Amounts {
	charge := Amounts{corev1.ResourcePods: 1000, "count/pods": 1000}
	for name, amount := range requests {
		charge[name], charge[corev1.DefaultResourceRequestsPrefix+name] = amount.MilliValue(), amount.MilliValue()
	}
	for name, amount := range limits {
		charge["limits."+name] = amount.MilliValue()
	}
	return charge
}

// Refusal says which of a namespace's ResourceQuotas has no room for the sum of some charges, or is empty.
// One with scopes is left to the API server, since it may not apply to these pods.
func Refusal(quotas []corev1.ResourceQuota, charges Amounts) string {
	for _, q := range quotas {
		if len(q.Spec.Scopes) > 0 || q.Spec.ScopeSelector != nil {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(q.Spec.Hard)) {
			hard, used := q.Spec.Hard[name], q.Status.Used[name]
			if charges[name] > 0 && used.AsApproximateFloat64()*1000+float64(charges[name]) > hard.AsApproximateFloat64()*1000+0.5 {
				return fmt.Sprintf("the ResourceQuota %s has used %s of %s %s, and must keep room for the pods of the runners' jobs", q.Name, used.String(), hard.String(), name)
			}
		}
	}
	return ""
}
