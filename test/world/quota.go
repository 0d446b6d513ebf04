package world

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// QuotaName is that of the quota that NewQuota makes.
const QuotaName = "fleet"

// Resources makes a list from pairs of a name and an amount.
func Resources(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for i := 0; i < len(pairs); i += 2 {
		list[corev1.ResourceName(pairs[i])] = resource.MustParse(pairs[i+1])
	}
	return list
}

// ShareFor is a share of the pools of its name, in any namespace.
func ShareFor(pool string) v1alpha1.Share {
	return v1alpha1.Share{Name: pool, Pools: []string{"*/" + pool}}
}

// NewQuota limits the number of runners. With no shares, it has one of all pools.
func (i *Install) NewQuota(runners int, shares ...v1alpha1.Share) *v1alpha1.RunnerQuota {
	if len(shares) == 0 {
		shares = []v1alpha1.Share{{Name: "all", Pools: []string{"*/*"}}}
	}
	return &v1alpha1.RunnerQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: i.SystemNamespace, Name: QuotaName},
		Spec:       v1alpha1.RunnerQuotaSpec{Limits: Resources("runners", fmt.Sprint(runners)), Shares: shares},
	}
}

// ReadQuota reads the quota that NewQuota makes.
func (i *Install) ReadQuota(ctx context.Context) (*v1alpha1.RunnerQuota, error) {
	quota := &v1alpha1.RunnerQuota{}
	return quota, i.Kube.Get(ctx, client.ObjectKey{Namespace: i.SystemNamespace, Name: QuotaName}, quota)
}

// Quota reads the quota that NewQuota makes, which must exist.
func (w *World) Quota() *v1alpha1.RunnerQuota {
	w.t.Helper()
	quota, err := w.ReadQuota(w.t.Context())
	w.Must(err)
	return quota
}

// CreateQuota creates a quota from NewQuota, and waits until score has shared it out.
func (w *World) CreateQuota(quota *v1alpha1.RunnerQuota) {
	w.t.Helper()
	w.Must(w.Kube.Create(w.t.Context(), quota))
	w.Eventually("score to share the quota out", func() bool { return w.Quota().Status.ObservedGeneration > 0 })
}

// SetLimits changes the limits of the quota that NewQuota makes.
func (w *World) SetLimits(limits corev1.ResourceList) {
	w.t.Helper()
	quota := w.Quota()
	patch := client.MergeFrom(quota.DeepCopy())
	quota.Spec.Limits = limits
	w.Must(w.Kube.Patch(w.t.Context(), quota, patch))
	w.Eventually("score to share the quota out", func() bool { return w.Quota().Status.ObservedGeneration >= quota.Generation })
}
