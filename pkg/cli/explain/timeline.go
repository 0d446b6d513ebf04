package explain

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/github/webhook"
)

func (q *joinedJob) timeline() []Stage {
	started, ended := Stage{Name: "started"}, Stage{Name: "ended", Detail: q.conclusion()}
	// GitHub's own times come first. The records say when startline heard, which is late without webhooks.
	if q.GitHub != nil && q.GitHub.Status != webhook.Queued {
		if ended.At = q.GitHub.CompletedAt.Time; q.GitHub.RunnerName != "" {
			started.At = q.GitHub.StartedAt.Time
		}
	}
	if q.Record != nil {
		_, recordStarted, recordEnded := record.Times(q.Record)
		started.At, ended.At = cmp.Or(started.At, recordStarted), cmp.Or(ended.At, recordEnded)
	}
	if q.runner != nil && q.state != webhook.Queued {
		started.At, ended.At = cmp.Or(started.At, q.runner.BusyAt), cmp.Or(ended.At, q.runner.ExitedAt)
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
	if assigned(&q.Record.Spec) {
		stage.Detail += " (GitHub assigned it to the scale set)"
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
	if r.RefusedFor != "" && !pod.At.IsZero() {
		pod.At, pod.Detail = r.RefusedUntil, fmt.Sprintf("%s, after %s of %s", pod.Detail, duration.HumanDuration(r.RefusedUntil.Sub(r.RequestedAt)), r.RefusedFor)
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
