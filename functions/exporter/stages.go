package exporter

import (
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// stages are the parts of a job's wait, in order.
var stages = [...]string{"request", "register", "schedule", "start", "assign"}

// splitWait divides a known wait at the milestones of the runner that took the job, so that the parts
// add up to it. What the runner had done before the job came, or did alongside an earlier stage, takes no time.
func splitWait(job *v1alpha1.WorkflowJob, runner *record.Runner) (parts [len(stages)]time.Duration) {
	queued, started, _ := record.Times(job)
	total, _ := record.Wait(job)
	running := runner.RunningAt
	if running.IsZero() {
		// The news of the job overtook that of the pod.
		running = started
	}
	var passed time.Duration
	for i, milestone := range [...]time.Time{runner.RequestedAt, runner.RegisteredAt, runner.ScheduledAt, running, started} {
		reached := min(max(milestone.Sub(queued), passed), total)
		parts[i], passed = reached-passed, reached
	}
	return parts
}
