package score

import (
	"context"

	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
)

// noteUnmatched lists a queued job that no pool fits in a pool's status, and takes it off the list at
// any other news of it. Additions are rationed, since another system may serve thousands of such jobs.
// A failure is worth no retry: the list is a sample, and its entries expire.
func (s *Scorer) noteUnmatched(ctx context.Context, update record.JobUpdate, ours bool) {
	pool, change := s.listing(&update.Job), placement.WithoutUnmatched
	if !ours && update.Phase == v1alpha1.JobQueued {
		pool = placement.ReporterOf(s.cache.Pools(), &update.Job)
		change = func(list []v1alpha1.UnmatchedJob, job *v1alpha1.WorkflowJobSpec) []v1alpha1.UnmatchedJob {
			if longer := placement.WithUnmatched(list, job, s.Clock.Now()); len(longer) > len(list) && s.unmatchedWrites.AllowN(s.Clock.Now(), 1) {
				return longer
			}
			return list
		}
	}
	if pool == nil {
		return
	}
	err := s.Kube.ChangePoolStatus(ctx, pool.RunnerPool, func(current *v1alpha1.RunnerPool) bool {
		before := current.Status.UnmatchedJobs
		current.Status.UnmatchedJobs = change(before, &update.Job)
		return len(current.Status.UnmatchedJobs) != len(before)
	})
	if err != nil {
		logging.FromContext(ctx).Debugw("the list of unmatched jobs was not changed", "error", err)
	}
}

// listing is the pool that lists a job as unmatched, or nil.
func (s *Scorer) listing(job *v1alpha1.WorkflowJobSpec) *placement.Pool {
	for _, pool := range s.cache.Pools() {
		if list := pool.Status.UnmatchedJobs; len(placement.WithoutUnmatched(list, job)) < len(list) {
			return pool
		}
	}
	return nil
}
