package plan

import (
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/forecast"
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

// withForecast adds what a pool's forecast reads: its history, and the jobs of any pool that may yet have followers.
func withForecast(in scaling.Input, view View) scaling.Input {
	if !scaling.Forecasts(in.Pool) {
		return in
	}
	if in.History = view.Histories()[record.PoolRef(in.Pool)]; in.History != nil && len(in.History.Leaders) > 0 {
		in.Heard = forecast.Jobs(slices.DeleteFunc(view.Jobs(), func(job *v1alpha1.WorkflowJob) bool {
			return job.Status.DoneAt != nil && in.Now.Sub(job.Status.DoneAt.Time) > time.Minute
		}))
	}
	return in
}
