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

// writeStatus succeeds only if the pool is still as it was counted, so that of several scorers that
// want the same step, one takes it.
func (s *Scorer) writeStatus(ctx context.Context, counted *placement.Pool, status v1alpha1.RunnerPoolStatus) error {
	pool := *counted.RunnerPool
	pool.Status = status
	stored, err := s.Kube.Pools(pool.Namespace).UpdateStatus(ctx, &pool, metav1.UpdateOptions{})
	return s.poolWritten(ctx, counted, stored, err)
}

// storeStatus writes a plan's status, and the Kubernetes Events about what it changes.
func (s *Scorer) storeStatus(ctx context.Context, p *plan.Plan, state *poolState) error {
	if err := s.writeStatus(ctx, p.Pool, p.Status); err != nil {
		return err
	}
	before := p.Pool.Status
	if before.Target != p.Status.Target && state.targetEvents.AllowN(s.Clock.Now(), 1) {
		s.publish(ctx, p.Pool, corev1.EventTypeNormal, "TargetChanged", fmt.Sprintf("%d to %d: %s", before.Target, p.Status.Target, p.Status.TargetReason))
	}
	if kind, reason, message := readinessEvent(&before, &p.Status); kind != "" {
		if kind == corev1.EventTypeWarning {
			logging.FromContext(ctx).Warnw("the pool is not ready", "reason", reason, "message", message)
		}
		s.publish(ctx, p.Pool, kind, reason, message)
	}
	return nil
}

// readinessEvent is the Kubernetes Event for a change of status. Its kind is empty if there is none.
func readinessEvent(from, to *v1alpha1.RunnerPoolStatus) (kind, reason, message string) {
	before, after := meta.FindStatusCondition(from.Conditions, v1alpha1.ConditionReady), meta.FindStatusCondition(to.Conditions, v1alpha1.ConditionReady)
	switch {
	case after == nil || before != nil && before.Reason == after.Reason:
	case after.Status == metav1.ConditionFalse:
		return corev1.EventTypeWarning, after.Reason, after.Message
	case before != nil && before.Status == metav1.ConditionFalse:
		return corev1.EventTypeNormal, "Recovered", "the pool can start runners again"
	}
	return "", "", ""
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
