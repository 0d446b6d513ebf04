package score

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
)

// anchorTTL is how long an anchor is taken to exist. Pods of a deleted one are collected at once.
const anchorTTL = 30 * time.Second

// adopt gives a pool its finalizer and then its anchor, before any ticket. The anchor owns the pods
// because a foreground delete of their owner removes them at once, whatever its finalizers.
func (s *Scorer) adopt(ctx context.Context, p *plan.Plan, state *poolState) error {
	pool := p.Pool
	if pool == nil || pool.DeletionTimestamp != nil {
		return nil
	}
	if pool.Status.Scaling.Refusal != nil {
		return s.retryRefused(ctx, pool, state)
	}
	if !slices.Contains(pool.Finalizers, plan.Finalizer) {
		patched, err := s.Kube.SetFinalizers(ctx, pool.RunnerPool, withFinalizer(pool))
		return cmp.Or(s.poolWritten(ctx, pool, patched, err), errStale)
	}
	trusted := state.anchor == pool.Status.Anchor && s.Clock.Since(state.anchorSeenAt) < anchorTTL
	edited := pool.Generation != pool.Status.ObservedGeneration
	if pool.Status.Anchor != "" && !edited && (len(p.Create) == 0 || trusted) {
		return nil
	}
	uid, err := s.ensureAnchor(ctx, pool)
	if err != nil {
		return fmt.Errorf("making the pool's anchor: %w", err)
	}
	state.anchor, state.anchorSeenAt = uid, s.Clock.Now()
	if uid != pool.Status.Anchor {
		p.Status.Anchor, p.Binding = uid, true
	}
	if edited || uid != pool.Status.Anchor {
		anchored := *pool.RunnerPool
		anchored.Status.Anchor = uid
		// A pool works without its budget, so a failure holds no runner back.
		if err := s.Kube.SyncDisruptionBudget(ctx, &anchored); err != nil {
			logging.FromContext(ctx).Warnw("a PodDisruptionBudget is left to sweep", "error", err)
		}
	}
	return nil
}

func withFinalizer(pool *placement.Pool) []string {
	if slices.Contains(pool.Finalizers, plan.Finalizer) {
		return pool.Finalizers
	}
	return append(slices.Clone(pool.Finalizers), plan.Finalizer)
}

func (s *Scorer) ensureAnchor(ctx context.Context, pool *placement.Pool) (types.UID, error) {
	client, name := s.Kube.ConfigMaps(pool.Namespace), record.Prefix(pool.RunnerPool)
	anchor, err := kube.Find(ctx, client, name)
	if anchor == nil && err == nil {
		anchor, err = client.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.LabelPool: pool.Name}},
			Data:       map[string]string{"README": "This owns the pool's runner pods. Deleting it kills their jobs."},
		}, metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		return "", errStale
	}
	if err != nil {
		return "", err
	}
	return anchor.UID, nil
}

// removeFinalizer lets a deleted pool go once the API server shows no runner and no pod of it.
// Forbidden means that the namespace is being deleted, which takes its roles first and all else with it.
func (s *Scorer) removeFinalizer(ctx context.Context, pool *placement.Pool) error {
	selector, prefix := v1alpha1.LabelPool+"="+pool.Name, record.Prefix(pool.RunnerPool)
	runners, err := s.Kube.ListRunners(ctx, pool.Namespace, selector)
	if err != nil {
		return err
	}
	runners = slices.DeleteFunc(runners, func(r *record.Runner) bool { return r.Prefix() != prefix })
	if slices.ContainsFunc(runners, (*record.Runner).Live) {
		return nil
	}
	var unrecorded string
	err = kube.Each(ctx, s.Kube.Pods(pool.Namespace), selector, func(pod *corev1.Pod) {
		if owner := metav1.GetControllerOf(pod); owner != nil && owner.Name == prefix && pod.DeletionTimestamp == nil {
			unrecorded = pod.Name
		}
	})
	if unrecorded != "" {
		return s.Emit(ctx, events.RunnerRetired, runnerRef(pool, unrecorded))
	}
	if err == nil && pool.Status.OwnGroup != "" {
		// provision removes the group and clears the field, which brings another count.
		return s.Emit(ctx, events.AccessDue, record.PoolRef(pool.RunnerPool))
	}
	if err == nil {
		err = kube.IgnoreNotFound(s.Kube.ConfigMaps(pool.Namespace).Delete(ctx, prefix, metav1.DeleteOptions{}))
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("removing the pool's anchor: %w", err)
	}
	s.reportLeftovers(ctx, pool, runners)
	patched, err := s.Kube.SetFinalizers(ctx, pool.RunnerPool, slices.DeleteFunc(slices.Clone(pool.Finalizers), func(f string) bool { return f == plan.Finalizer }))
	s.state(record.PoolRef(pool.RunnerPool)).staleSince.Store(nil)
	return kube.IgnoreNotFound(s.poolWritten(ctx, pool, patched, err))
}

func (s *Scorer) reportLeftovers(ctx context.Context, pool *placement.Pool, runners []*record.Runner) {
	var names []string
	for _, runner := range runners {
		if runner.Leftover {
			names = append(names, runner.Name)
		}
	}
	if len(names) > 0 {
		message := fmt.Sprintf("%d registrations could not be removed from %s; GitHub drops them after a day offline: %s",
			len(names), pool.Spec.GitHub.URL, strings.Join(names, ", "))
		logging.FromContext(ctx).Warn(message)
		s.publish(ctx, pool, corev1.EventTypeWarning, "RegistrationsLeft", message)
	}
}

// poolWritten makes the next pass wait for a write to a pool, or for the one that it lost to.
func (s *Scorer) poolWritten(ctx context.Context, pool *placement.Pool, stored *v1alpha1.RunnerPool, err error) (result error) {
	if apierrors.IsConflict(err) {
		result = errStale
		stored, err = s.Kube.Pools(pool.Namespace).Get(ctx, pool.Name, metav1.GetOptions{})
	}
	if err != nil {
		return fmt.Errorf("updating the pool: %w", err)
	}
	s.cache.pools[pool.Namespace].Expect(stored.ResourceVersion)
	return result
}
