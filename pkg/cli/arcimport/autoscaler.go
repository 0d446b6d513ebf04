package arcimport

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const defaultScaleDownSeconds = 600

// readAutoscaler converts a HorizontalRunnerAutoscaler, and gives the Secret that it names, if any.
func (c *conversion) readAutoscaler(root *fields) (secretPath, secret string) {
	spec, pool := c.readObject(root), &c.pool.Spec
	spec.object("scaleTargetRef").ignore("kind", "name")
	spec.ignore("capacityReservations")

	minimum := ptr.Deref(take[*int32](spec, "minReplicas"), 0)
	if minimum < 0 {
		minimum = 1
		spec.note(Changed, "minReplicas", "a negative value counts as 1, as in ARC")
	}
	pool.MinTotalRunners = minimum
	c.setMaximum(spec, "maxReplicas", take[*int32](spec, "maxReplicas"))

	const delayKey = "scaleDownDelaySecondsAfterScaleOut"
	delay := time.Duration(ptr.Deref(take[*int32](spec, delayKey), defaultScaleDownSeconds)) * time.Second
	pool.ScaleDownDelay = &metav1.Duration{Duration: max(delay, 0)}
	spec.note(Changed, delayKey, "scaleDownDelay is %s for each runner from its own start, not for the pool from its last growth; lower it to free idle runners sooner", pool.ScaleDownDelay.Duration)

	webhook := readTriggers(spec)
	c.readMetrics(spec, webhook)
	// With no metric, ARC adds its reservations to the minimum, which makes that a number of spare runners.
	spares := webhook && len(pool.Metrics) == 0
	if spares && minimum > 0 {
		pool.MinRunners = minimum
		spec.note(Changed, "minReplicas", "is also minRunners, since ARC keeps that many on top of the jobs when it scales by webhook")
	}
	c.readOverrides(spec, spares)
	return secretOf(spec)
}

// readTriggers tells whether the autoscaler follows workflow_job webhooks.
func readTriggers(spec *fields) (webhook bool) {
	for _, trigger := range spec.objects("scaleUpTriggers") {
		trigger.drop("a job counts until it ends, however long that takes; nothing to do", "duration")
		trigger.drop("each job gets one runner; for spare ones, set minRunners", "amount")
		event := trigger.object("githubEvent")
		if event.unread["workflowJob"] != nil {
			webhook = true
			event.object("workflowJob")
		}
		for _, key := range []string{"checkRun", "pullRequest", "push"} {
			if event.raw(key) != nil {
				event.note(Dropped, key, "only workflow_job events scale a pool, and they cover every job; nothing to do")
			}
		}
	}
	return webhook
}
