package plan

import (
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/forecast"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/events"
)

// Histories are what the pools' forecasts have learned. They are shared, and must not be changed.
type Histories map[events.Ref]*forecast.History

// LedBy lists the pools in which the end of such a job has queued others.
func (h Histories) LedBy(job *v1alpha1.WorkflowJobSpec) (pools []events.Ref) {
	if len(h) == 0 {
		return nil
	}
	kind := forecast.KindOf(job)
	for ref, history := range h {
		if history.Leads(kind) {
			pools = append(pools, ref)
		}
	}
	return pools
}

// Heard reads job records for a forecast. It may change the slice.
func Heard(view View, jobs []*v1alpha1.WorkflowJob) []*forecast.Job {
	return forecast.Jobs(slices.DeleteFunc(jobs, func(job *v1alpha1.WorkflowJob) bool {
		// A webhook's job that a scale set counts has a second record, from the set's own message.
		pool := view.Pool(record.ParseRef(job.Status.Pool))
		return job.Spec.ScaleSetJob == "" && pool != nil && !pool.TakesWebhooks()
	}))
}

// withForecast adds what a pool's forecast reads: its history, and the jobs of any pool that may yet have followers.
func (p *Plan) withForecast(in scaling.Input, view View) scaling.Input {
	if !scaling.Forecasts(in.Pool) || p.crowded {
		return in
	}
	if in.History = view.Histories()[p.ref]; in.History != nil && len(in.History.Leaders) > 0 {
		in.Heard = Heard(view, slices.DeleteFunc(view.Jobs(), func(job *v1alpha1.WorkflowJob) bool {
			return job.Status.DoneAt != nil && in.Now.Sub(job.Status.DoneAt.Time) > time.Minute
		}))
	}
	return in
}

// crowded tells whether a job of another pool waits for the ResourceQuota of this pool's namespace.
func crowded(view View, ref events.Ref) bool {
	return slices.ContainsFunc(view.Pools(), func(pool *placement.Pool) bool {
		other := record.PoolRef(pool.RunnerPool)
		return other.Namespace == ref.Namespace && other != ref && len(view.QueuedJobs(other)) > 0 &&
			slices.ContainsFunc(view.Runners(other), func(r *record.Runner) bool { return r.Waiting == record.QuotaExceeded })
	})
}
