package kube

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/runnerpod"
)

// SyncDisruptionBudget creates, corrects or deletes the PodDisruptionBudget of a pool that has its anchor.
func (c *Client) SyncDisruptionBudget(ctx context.Context, pool *v1alpha1.RunnerPool) error {
	client, want := c.DisruptionBudgets(pool.Namespace), runnerpod.DisruptionBudget(pool)
	have, err := Find(ctx, client, runnerpod.BudgetName(pool))
	switch {
	case err != nil, have == nil && want == nil:
	case have == nil:
		_, err = client.Create(ctx, want, metav1.CreateOptions{})
	case have.Labels[v1alpha1.LabelPool] != pool.Name:
		// Somebody else made it.
	case want == nil:
		err = IgnoreNotFound(client.Delete(ctx, have.Name, DeleteUnchanged(have)))
	case !equality.Semantic.DeepDerivative(want.Spec, have.Spec) || !equality.Semantic.DeepEqual(want.OwnerReferences, have.OwnerReferences):
		have.Spec, have.OwnerReferences = want.Spec, want.OwnerReferences
		_, err = client.Update(ctx, have, metav1.UpdateOptions{})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("the PodDisruptionBudget of pool %s: %w", pool.Name, err)
	}
	return nil
}
