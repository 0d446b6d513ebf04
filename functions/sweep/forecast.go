package sweep

import (
	"context"
	"errors"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/forecast"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/kube"
)

// learn adds what has happened to the history of each pool that forecasts, and deletes those of other pools.
// readAt is from before the records were read, so that nothing up to it can be missing from them.
func (s *Sweeper) learn(ctx context.Context, records record.Snapshot, readAt time.Time) (plan.Histories, error) {
	stored, err := s.Kube.ListForecasts(ctx, s.SystemNamespace)
	if err != nil {
		return nil, err
	}
	histories := plan.Histories{}
	var jobs []*forecast.Job
	var index *plan.Index
	var errs []error
	for _, pool := range records.Pools {
		if !scaling.Forecasts(pool) {
			continue
		}
		if index == nil {
			index = plan.NewIndex(records)
			jobs = plan.Heard(index, index.Jobs())
		}
		ref := record.PoolRef(pool)
		f := stored[ref]
		if f == nil {
			f = &kube.Forecast{Pool: ref, History: &forecast.History{}}
		}
		if histories[ref] = f.History; f.Learn(ref.String(), jobs, index.Runners(ref), readAt) {
			errs = append(errs, s.Kube.PutForecast(ctx, s.SystemNamespace, f))
		}
	}
	for ref, f := range stored {
		if histories[ref] == nil {
			errs = append(errs, kube.IgnoreNotFound(s.Kube.ConfigMaps(s.SystemNamespace).Delete(ctx, f.Name, kube.DeleteUnchanged(f))))
		}
	}
	return histories, errors.Join(errs...)
}

// leadsElsewhere tells whether a job that no pool counts still runs, and is expected to queue jobs in one.
func leadsElsewhere(job *v1alpha1.WorkflowJob, histories plan.Histories, now time.Time) bool {
	return job.Phase() == v1alpha1.JobStarted && now.Sub(record.QueuedAt(job)) < queuedJobKept && len(histories.LedBy(&job.Spec)) > 0
}
