package scaling

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/core/text"
)

// Reasons of a pool's conditions. Ready may also have that of Status.Access, or a record.Reason.
const (
	ReasonReady           = "Ready"
	ReasonChecking        = "Checking"
	ReasonPaused          = "Paused"
	ReasonDeleting        = "Deleting"
	ReasonInvalidTemplate = "InvalidTemplate"
	ReasonInvalidPolicy   = "InvalidPolicy"
	ReasonWriteRefused    = "WriteRefused"
	ReasonRateLimited     = "RateLimited"
)

const maxCauseBytes = 800

// unmatchedKept is how long GitHub keeps a job queued.
const unmatchedKept = 24 * time.Hour

func (c *count) report() {
	c.Status.UnmatchedJobs = slices.DeleteFunc(c.Status.UnmatchedJobs, func(job v1alpha1.UnmatchedJob) bool { return c.due(job.Since.Add(unmatchedKept)) })
	c.Status.ObservedGeneration, c.Status.Target = c.Pool.Generation, int32(c.target)
	if p := c.readinessProblem(); p == nil {
		c.Status.Problem = nil
		c.setCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, ReasonReady, "The pool can start runners.")
	} else {
		status := metav1.ConditionFalse
		if p.Reason == ReasonChecking {
			status = metav1.ConditionUnknown
		}
		p.Cause = text.Truncate(p.Cause, maxCauseBytes)
		c.Status.Problem = p
		c.setCondition(v1alpha1.ConditionReady, status, p.Reason, p.Message())
	}
	warning := runnerpod.Warning(c.Pool)
	if r := longestWaiting(c.runners.free, c.outOfNodes); r != nil {
		warning = new(problem(r.Waiting, "no node takes the runners' pods: "+r.Message))
	}
	if warning != nil {
		c.setCondition(v1alpha1.ConditionWarning, metav1.ConditionTrue, warning.Reason, warning.Message())
	} else {
		meta.RemoveStatusCondition(&c.Status.Conditions, v1alpha1.ConditionWarning)
	}
	c.Binding = c.binding(&c.Pool.Status, &c.Status)
}

// readinessProblem is the most direct reason for which the pool is not ready, or nil.
func (c *count) readinessProblem() *v1alpha1.Problem {
	access := c.Status.Access
	switch {
	case c.deleted():
		return &v1alpha1.Problem{Reason: ReasonDeleting, Cause: "The pool is deleted, and goes when its running jobs have finished."}
	case c.closed():
		return &v1alpha1.Problem{Reason: ReasonPaused, Cause: "The pool starts no runner until spec.paused is false."}
	case c.trouble != nil:
		return &c.trouble.Problem
	case c.set != nil && c.Status.ScaleSet.Problem != nil:
		return new(*c.Status.ScaleSet.Problem)
	case c.policyErr != nil:
		return &v1alpha1.Problem{Reason: ReasonInvalidPolicy, Cause: c.policyErr.Error(), Fix: "Until it is corrected, the pool scales without that entry."}
	case access == nil:
		return &v1alpha1.Problem{Reason: ReasonChecking, Cause: "The pool's credentials have not been checked yet."}
	case access.RateLimitedUntil != nil && !c.due(access.RateLimitedUntil.Time):
		return &v1alpha1.Problem{
			Reason: ReasonRateLimited, Cause: "GitHub's rate limit is spent; work resumes at " + access.RateLimitedUntil.UTC().Format(time.RFC3339),
			Fix: "More credentials in spec.github.credentials share the load.",
		}
	}
	return nil
}

func (c *count) setCondition(kind string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&c.Status.Conditions, metav1.Condition{
		Type:               kind,
		Status:             status,
		Reason:             reason,
		Message:            message,
		ObservedGeneration: c.Pool.Generation,
		LastTransitionTime: metav1.NewTime(c.Now.Truncate(time.Second)),
	})
}

// binding tells whether a later count would act differently for not seeing the change.
func (c *count) binding(before, after *v1alpha1.RunnerPoolStatus) bool {
	a, b := before.Scaling, after.Scaling
	return before.ObservedGeneration != after.ObservedGeneration ||
		before.Capacity != after.Capacity || !equality.Semantic.DeepEqual(before.Demand, after.Demand) ||
		c.stepped() && before.Target != after.Target ||
		!a.LastStepAt.Equal(b.LastStepAt) || !a.HeldUpTo.Equal(b.HeldUpTo) || !a.ForgivenUpTo.Equal(b.ForgivenUpTo) ||
		!slices.EqualFunc(before.Conditions, after.Conditions, func(a, b metav1.Condition) bool {
			return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason
		})
}
