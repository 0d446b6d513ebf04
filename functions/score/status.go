package score

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/text"
)

// storeStatus writes the status if the pool is still as it was counted, so that of several scorers
// that want the same step, one takes it.
func (s *Scorer) storeStatus(ctx context.Context, p *plan.Plan, m *memo) error {
	pool := *p.Pool.RunnerPool
	pool.Status = p.Status
	stored, err := s.Kube.Pools(pool.Namespace).UpdateStatus(ctx, &pool, metav1.UpdateOptions{})
	if err != nil {
		return s.poolWriteFailed(ctx, p.Pool, err)
	}
	s.view.pools[pool.Namespace].Expect(stored.ResourceVersion)
	now := s.Clock.Now()
	m.storedAt.swap(now)
	before := p.Pool.Status
	if before.Target != p.Status.Target && m.targetEvents.AllowN(now, 1) {
		s.publish(ctx, p.Pool, corev1.EventTypeNormal, "TargetChanged", fmt.Sprintf("%d to %d: %s", before.Target, p.Status.Target, p.Status.TargetReason))
	}
	s.publishReadiness(ctx, p.Pool, meta.FindStatusCondition(before.Conditions, v1alpha1.ConditionReady), meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionReady))
	return nil
}

func (s *Scorer) publishReadiness(ctx context.Context, pool *placement.Pool, before, after *metav1.Condition) {
	switch {
	case after == nil || before != nil && before.Reason == after.Reason:
	case after.Status == metav1.ConditionFalse:
		logging.FromContext(ctx).Warnw("the pool is not ready", "reason", after.Reason, "message", after.Message)
		s.publish(ctx, pool, corev1.EventTypeWarning, after.Reason, after.Message)
	case before != nil && before.Status == metav1.ConditionFalse:
		s.publish(ctx, pool, corev1.EventTypeNormal, "Recovered", "the pool can start runners again")
	}
}

// publish writes a Kubernetes Event before the handler answers; client-go's recorder would write it
// later, when the process may be gone. A failure is not worth a retry.
func (s *Scorer) publish(ctx context.Context, pool *placement.Pool, kind, reason, message string) {
	now := metav1.NewTime(s.Clock.Now())
	_, err := s.Kube.Events(pool.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: pool.Name + "-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: "RunnerPool", Namespace: pool.Namespace, Name: pool.Name, UID: pool.UID,
		},
		Type: kind, Reason: reason, Message: text.Truncate(message, 1024),
		Source: corev1.EventSource{Component: "startline"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if err != nil {
		logging.FromContext(ctx).Debugw("an Event was not written", "reason", reason, "error", err)
	}
}
