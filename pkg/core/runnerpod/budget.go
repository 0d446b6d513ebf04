package runnerpod

import (
	"math"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// BudgetName names a pool's PodDisruptionBudget.
func BudgetName(pool *v1alpha1.RunnerPool) string { return "startline-" + pool.Name }

// DisruptionBudget refuses the eviction of every running pod of a pool, or is nil if the pool allows that.
// It covers idle runners too, since one can get a job between any check and its eviction.
func DisruptionBudget(pool *v1alpha1.RunnerPool) *policyv1.PodDisruptionBudget {
	if pool.Spec.AllowEviction {
		return nil
	}
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pool.Namespace, Name: BudgetName(pool), Labels: map[string]string{v1alpha1.LabelPool: pool.Name},
			// The anchor outlasts the pods, whereas a foreground delete of the pool would take the budget at once.
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: record.Prefix(pool), UID: pool.Status.Anchor}},
		},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.LabelDisruptionBudget: pool.Name}},
			// maxUnavailable and percentages work only for pods whose owner has a scale subresource.
			MinAvailable: new(intstr.FromInt32(math.MaxInt32)),
		},
	}
}
