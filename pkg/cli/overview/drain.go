package overview

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/kube"
)

// SetPaused changes spec.paused and nothing else.
func (c *Cluster) SetPaused(ctx context.Context, pool *v1alpha1.RunnerPool, paused bool) error {
	patch := `{"spec":{"paused":null}}`
	if paused {
		patch = `{"spec":{"paused":true}}`
	}
	_, err := c.Kube.Pools(pool.Namespace).Patch(ctx, pool.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

// ErrResumed means that a drain will not end, since someone has undone the pause.
var ErrResumed = errors.New("was resumed")

// Drain is how far a paused pool is from having no runners.
type Drain struct {
	// Noticed is true once score has seen the pause, and so creates no more runners.
	Noticed     bool
	Busy, Other int
}

// Done tells whether the pool is empty, and will stay so.
func (d Drain) Done() bool { return d.Noticed && d.Busy+d.Other == 0 }

// Drain reads the pool before its runners, so that none is missed that was created before the pause was noticed.
func (c *Cluster) Drain(ctx context.Context, pool *v1alpha1.RunnerPool) (Drain, error) {
	current, err := kube.Find(ctx, c.Kube.Pools(pool.Namespace), pool.Name)
	if err != nil {
		return Drain{}, err
	}
	if current != nil && !current.Spec.Paused {
		return Drain{}, fmt.Errorf("pool %s %w", pool.Name, ErrResumed)
	}
	drain := Drain{Noticed: current == nil || current.Status.ObservedGeneration == current.Generation}
	live := fmt.Sprintf("%s=%s,%s!=%s", v1alpha1.LabelPool, pool.Name, v1alpha1.LabelPhase, v1alpha1.RunnerFinished)
	runners, err := c.Kube.ListRunners(ctx, pool.Namespace, live)
	for _, runner := range runners {
		if runner.Phase == v1alpha1.RunnerBusy {
			drain.Busy++
		} else {
			drain.Other++
		}
	}
	return drain, err
}
