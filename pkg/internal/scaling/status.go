package scaling

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/internal/runnerpod"
	"startline.dev/startline/pkg/internal/text"
)

// Reasons of a pool's conditions. Ready may also have that of Status.Access, or a record.Reason.
const (
	ReasonReady           = "Ready"
	ReasonChecking        = "Checking"
	ReasonPaused          = "Paused"
	ReasonDeleting        = "Deleting"
	ReasonInvalidTemplate = "InvalidTemplate"
	ReasonInvalidPolicy   = "InvalidPolicy"
	ReasonRateLimited     = "RateLimited"
	ReasonSlowScheduling  = "SlowNodeScaling"
)

const maxConditionBytes = 1024

func (c *count) report() {
	c.Status.ObservedGeneration, c.Status.Target = c.Pool.Generation, int32(c.target)
	status, reason, message := c.ready()
	c.setCondition(v1alpha1.ConditionReady, status, reason, message)
	if warning := runnerpod.Warning(c.Pool); warning != "" {
		c.setCondition(v1alpha1.ConditionWarning, metav1.ConditionTrue, ReasonSlowScheduling, warning)
	} else {
		meta.RemoveStatusCondition(&c.Status.Conditions, v1alpha1.ConditionWarning)
	}
	c.Binding = c.binding(&c.Pool.Status, &c.Status)
}

func (c *count) ready() (status metav1.ConditionStatus, reason, message string) {
	access := c.Status.Access
	switch {
	case c.deleted():
		return metav1.ConditionFalse, ReasonDeleting, "The pool is deleted, and goes when its running jobs have finished."
	case c.closed():
		return metav1.ConditionFalse, ReasonPaused, "The pool starts no runner until spec.paused is false."
	case c.trouble != nil:
		return metav1.ConditionFalse, c.trouble.reason, c.trouble.message
	case c.policyErr != nil:
		return metav1.ConditionFalse, ReasonInvalidPolicy, c.policyErr.Error() + ". Until it is corrected, the pool scales without that entry."
	case access == nil:
		return metav1.ConditionUnknown, ReasonChecking, "The pool's credentials have not been checked yet."
	case access.RateLimitedUntil != nil && !c.due(access.RateLimitedUntil.Time):
		return metav1.ConditionFalse, ReasonRateLimited,
			"GitHub's rate limit is spent; work resumes at " + access.RateLimitedUntil.UTC().Format(time.RFC3339) + ". More credentials in spec.github.credentials share the load."
	}
	return metav1.ConditionTrue, ReasonReady, "The pool can start runners."
}

func (c *count) setCondition(kind string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&c.Status.Conditions, metav1.Condition{
		Type:               kind,
		Status:             status,
		Reason:             reason,
		Message:            text.Truncate(message, maxConditionBytes),
		ObservedGeneration: c.Pool.Generation,
		LastTransitionTime: metav1.NewTime(c.Now.Truncate(time.Second)),
	})
}

// binding tells whether a later count would act differently for not seeing the change.
func (c *count) binding(before, after *v1alpha1.RunnerPoolStatus) bool {
	a, b := before.Scaling, after.Scaling
	return before.ObservedGeneration != after.ObservedGeneration ||
		c.stepped() && before.Target != after.Target ||
		!a.LastStepAt.Equal(b.LastStepAt) || !a.HeldUpTo.Equal(b.HeldUpTo) || !a.ForgivenUpTo.Equal(b.ForgivenUpTo) ||
		!slices.EqualFunc(before.Conditions, after.Conditions, func(a, b metav1.Condition) bool {
			return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason
		})
}
