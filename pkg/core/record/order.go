package record

import (
	"cmp"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// LeastReadyFirst orders a pool's runners that have no job by how far they are from taking one.
// Ties go to the highest ticket, so that all scorers agree.
func LeastReadyFirst(a, b *Runner) int {
	// Names in a pool differ only in their number.
	return cmp.Or(cmp.Compare(a.readiness(), b.readiness()), cmp.Compare(len(b.Name), len(a.Name)), cmp.Compare(b.Name, a.Name))
}

func (r *Runner) readiness() int {
	switch {
	case r.Phase == v1alpha1.RunnerRequested && r.Waiting != "":
		return 0
	case r.Phase == v1alpha1.RunnerRequested:
		return 1
	case r.Phase == v1alpha1.RunnerStarting && r.Waiting != "":
		return 2
	case r.Phase == v1alpha1.RunnerStarting:
		return 3
	case !r.OfflineSince.IsZero():
		return 4
	case !r.Listening():
		return 5
	}
	return 6
}

// Listening tells whether the runner is idle and GitHub last listed it as online.
func (r *Runner) Listening() bool {
	return r.Phase == v1alpha1.RunnerIdle && !r.OnlineAt.IsZero() && r.OfflineSince.IsZero()
}

// OldestFirst orders jobs by when they were queued.
func OldestFirst(a, b *v1alpha1.WorkflowJob) int {
	if order := QueuedAt(a).Compare(QueuedAt(b)); order != 0 {
		return order
	}
	return cmp.Compare(a.Name, b.Name)
}

// ArrivedAt is when a queued job came to the pool that it is in.
func ArrivedAt(job *v1alpha1.WorkflowJob) time.Time {
	if job.Status.MovedAt != nil {
		return job.Status.MovedAt.Time
	}
	return QueuedAt(job)
}
