package record

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// FormatRequests gives the stored form of a pod's requests, as in "cpu=2,memory=4Gi".
func FormatRequests(requests corev1.ResourceList) string {
	var pairs []string
	for name, quantity := range requests {
		pairs = append(pairs, string(name)+"="+quantity.String())
	}
	slices.Sort(pairs)
	return strings.Join(pairs, ",")
}

// Requested is what the runner's pod requests. An entry that cannot be read counts as absent.
func (r *Runner) Requested() corev1.ResourceList {
	requests := corev1.ResourceList{}
	for pair := range strings.SplitSeq(r.Requests, ",") {
		name, amount, _ := strings.Cut(pair, "=")
		if quantity, err := resource.ParseQuantity(amount); err == nil {
			requests[corev1.ResourceName(name)] = quantity
		}
	}
	return requests
}
