package explain

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/github/webhook"
)

func (q *joinedJob) timeline() []Stage {
	started, ended := Stage{Name: "started"}, Stage{Name: "ended", Detail: q.conclusion()}
	if q.runner != nil && q.state != webhook.Queued {
		started.At, ended.At = q.runner.BusyAt, q.runner.ExitedAt
	}
	if q.GitHub != nil && q.GitHub.RunnerName != "" && q.GitHub.Status != webhook.Queued {
		started.At = cmp.Or(started.At, q.GitHub.StartedAt)
	}
	if q.GitHub != nil {
		ended.At = cmp.Or(ended.At, q.GitHub.CompletedAt)
	}
	if q.Record != nil && q.Record.Status.StartedAt != nil && started.At.IsZero() {
		started.At = q.Record.Status.StartedAt.Time
	}
	if q.Record != nil && q.Record.Status.DoneAt != nil && ended.At.IsZero() {
		ended.At = q.Record.Status.DoneAt.Time
	}
	stages := []Stage{{Name: "queued", At: q.queuedAt(), Detail: strings.Join(q.Spec.Labels, ", ")}, q.chosen()}
	stages = append(stages, q.runnerStages(started.At)...)
	if q.state != webhook.Completed {
		return append(stages, started)
	}
	return append(stages, started, ended)
}

func (q *joinedJob) chosen() Stage {
	stage := Stage{Name: "pool chosen"}
	if q.Record == nil || q.Record.Status.Pool == "" {
		return stage
	}
	status := q.Record.Status
	if stage.Detail = status.Pool; status.QueuedAt != nil {
		stage.At = status.QueuedAt.Time
	}
	if len(status.LeftPools) > 0 {
		stage.Detail += ", after " + strings.Join(status.LeftPools, " and ")
	}
	if len(status.UntakenIn) > 0 {
		stage.Detail += ", untaken in " + strings.Join(status.UntakenIn, " and ")
	}
	if status.Recovered {
		stage.Detail += " (found by sweep: no webhook arrived)"
	}
	return stage
}

// runnerStages go by the record, which outlives the pod, but lacks the node while the pod starts.
func (q *joinedJob) runnerStages(started time.Time) []Stage {
	pod, node, online := Stage{Name: "pod"}, Stage{Name: "node"}, Stage{Name: "online"}
	r := q.runner
	if r == nil {
		return []Stage{pod, node, online}
	}
	live := q.Pods[r.Ref()]
	if live != nil || r.Phase != v1alpha1.RunnerRequested {
		pod.At, pod.Detail = r.RequestedAt, r.Name
		if q.state == webhook.Queued {
			pod.Detail += " (next in line)"
		}
	}
	node.At, node.Detail = r.ScheduledAt, r.Node
	if live != nil && r.Node == "" && live.Spec.NodeName != "" {
		node.Detail = live.Spec.NodeName
		for _, condition := range live.Status.Conditions {
			if condition.Type == corev1.PodScheduled {
				node.At = condition.LastTransitionTime.Time
			}
		}
	}
	// GitHub does not say when a runner connected. The container's start is the nearest that is known.
	if q.Online[r.Ref()] || !r.OnlineAt.IsZero() || !started.IsZero() {
		online.At = cmp.Or(r.RunningAt, r.OnlineAt, started)
	}
	return []Stage{pod, node, online}
}
