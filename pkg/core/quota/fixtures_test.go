package quota

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

const (
	runners = v1alpha1.ResourceRunners
	cpu     = corev1.ResourceCPU
	gpu     = corev1.ResourceName("nvidia.com/gpu")
)

var start = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

func newQuota(name string, limits Amounts, shares ...v1alpha1.Share) *Quota {
	return Prepare(&v1alpha1.RunnerQuota{
		ObjectMeta: metav1.ObjectMeta{Name: name, Generation: 1}, Spec: v1alpha1.RunnerQuotaSpec{Limits: limits.list(), Shares: shares},
	})
}

// share covers the namespace of its name.
func share(name string, priority, weight int32, reserved Amounts) v1alpha1.Share {
	return v1alpha1.Share{Name: name, Pools: []string{name + "/*"}, Priority: priority, Weight: &weight, Reserved: reserved.list()}
}

func times(n int, cost Amounts) Amounts {
	sum := Amounts{}
	for range n {
		sum.Add(cost)
	}
	return sum
}
