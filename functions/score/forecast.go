package score

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/forecast"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
)

// maxEndedElsewhere bounds the jobs that are remembered for forecast.Settle.
const maxEndedElsewhere = 2000

// forecasts is what score holds for the pools with the metric Forecast.
type forecasts struct {
	stored kube.Cache[*corev1.ConfigMap, *kube.Forecast]
	watch  sync.Once

	mu sync.Mutex
	// ended are the jobs that have just ended on other runners, oldest first. They are not stored, unless one
	// turns out to lead to a job of ours.
	ended []*v1alpha1.WorkflowJob
}

func (c *caches) Histories() plan.Histories {
	histories := plan.Histories{}
	for _, f := range c.forecasts.stored.All() {
		histories[f.Pool] = f.History
	}
	return histories
}

func (c *caches) Jobs() []*v1alpha1.WorkflowJob { return c.jobs.All() }

func (c *caches) anyForecasts() bool {
	return slices.ContainsFunc(c.Pools(), func(pool *placement.Pool) bool { return scaling.Forecasts(pool.RunnerPool) })
}

// syncForecasts waits for the histories. Their watch starts only once a pool needs it.
func (s *Scorer) syncForecasts(ctx context.Context) error {
	if !s.cache.anyForecasts() {
		return nil
	}
	stored := &s.cache.forecasts.stored
	s.cache.forecasts.watch.Do(func() {
		stored.Parse, stored.Changed = kube.ParseForecast, func(_, after *kube.Forecast) {
			if after != nil && s.cache.pools[after.Pool.Namespace] != nil {
				s.recount(after.Pool)
			}
		}
		s.Go(func(ctx context.Context) {
			kube.Follow(ctx, stored, s.Kube.ConfigMaps(s.SystemNamespace), kube.LabelForecast)
		})
	})
	return stored.WaitFor(ctx, "")
}

// recountForecasts lets the forecasts of a namespace give way to a job that waits for its ResourceQuota.
func (s *Scorer) recountForecasts(namespace string) {
	for ref := range s.cache.Histories() {
		if ref.Namespace == namespace {
			s.recount(ref)
		}
	}
}

// leads tells whether a job that runs elsewhere needs a record, because a forecast waits for its end.
func (s *Scorer) leads(update record.JobUpdate) bool {
	return update.Phase != v1alpha1.JobQueued && s.issuer(update.Runner) == nil && len(s.cache.Histories().LedBy(&update.Job)) > 0
}

// noteEndedElsewhere remembers a job that has ended on another's runner, in case one of ours follows it.
func (s *Scorer) noteEndedElsewhere(ctx context.Context, update record.JobUpdate) error {
	if update.Phase != v1alpha1.JobDone || update.Ran() <= 0 || update.Job.RunID == 0 || s.issuer(update.Runner) != nil || !s.cache.anyForecasts() {
		return ctx.Err()
	}
	now, f := s.Clock.Now(), &s.cache.forecasts
	job := &v1alpha1.WorkflowJob{}
	record.Advance(job, update, now)
	job.Status.StartedAt = new(metav1.NewMicroTime(now.Add(-update.Ran())))
	f.mu.Lock()
	f.ended = append(f.ended[max(len(f.ended)+1-maxEndedElsewhere, 0):], job)
	f.mu.Unlock()
	// The follower's webhook may have come first.
	if err := s.cache.jobs.CatchUp(ctx); err != nil {
		return err
	}
	s.recordLeaders(ctx)
	return nil
}

// recordLeaders stores the remembered jobs that a job just queued may have waited for, so that sweep learns them.
// It goes by the records, because another replica may have heard of that job.
func (s *Scorer) recordLeaders(ctx context.Context) {
	s.recordEnded(ctx, func(job *v1alpha1.WorkflowJob) bool {
		return slices.ContainsFunc(s.cache.byRun.Get(job.Spec.RunID), func(follower *v1alpha1.WorkflowJob) bool {
			return follower.Spec.Host == job.Spec.Host && s.inForecastingPool(follower) &&
				forecast.Follows(record.QueuedAt(follower), job.Status.StartedAt.Time, job.Status.DoneAt.Time)
		})
	})
}

// recordLikelyLeaders is for a process that stops, and so will not hear of followers. It stores the remembered
// jobs of the workflows that have lately used a pool with a forecast.
func (s *Scorer) recordLikelyLeaders(ctx context.Context) {
	type workflow struct{ host, repository, name string }
	used := map[workflow]bool{}
	for _, job := range s.cache.jobs.All() {
		if key := (workflow{job.Spec.Host, job.Spec.Repository, job.Spec.Workflow}); s.inForecastingPool(job) {
			if job.Spec.ScaleSetJob != "" {
				// A scale set names a workflow by its file, and a webhook by its title.
				key.name = ""
			}
			used[key] = true
		}
	}
	s.recordEnded(ctx, func(job *v1alpha1.WorkflowJob) bool {
		return used[workflow{job.Spec.Host, job.Spec.Repository, job.Spec.Workflow}] || used[workflow{job.Spec.Host, job.Spec.Repository, ""}]
	})
}

func (s *Scorer) inForecastingPool(job *v1alpha1.WorkflowJob) bool {
	pool := s.cache.Pool(record.ParseRef(job.Status.Pool))
	return pool != nil && scaling.Forecasts(pool.RunnerPool)
}

// recordEnded stores and forgets the remembered jobs that lead, and forgets those that are too old to.
func (s *Scorer) recordEnded(ctx context.Context, leads func(*v1alpha1.WorkflowJob) bool) {
	var leaders []*v1alpha1.WorkflowJob
	f := &s.cache.forecasts
	f.mu.Lock()
	f.ended = slices.DeleteFunc(f.ended, func(job *v1alpha1.WorkflowJob) bool {
		if s.Clock.Since(job.Status.DoneAt.Time) > forecast.Settle {
			return true
		}
		if !leads(job) {
			return false
		}
		leaders = append(leaders, job)
		return true
	})
	f.mu.Unlock()
	for _, job := range leaders {
		if _, err := s.Kube.Jobs(s.SystemNamespace).Create(ctx, job, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			logging.FromContext(ctx).Warnw("the forecast will have to learn from a later run", "error", err)
		}
	}
}

// expectsAfter tells whether a pool's forecast may hold runners for jobs of a run.
func (s *Scorer) expectsAfter(pool events.Ref, run int64) bool {
	stored := s.cache.forecasts.stored.Get(kube.ForecastName(pool))
	return stored != nil && slices.ContainsFunc(s.cache.byRun.Get(run), func(job *v1alpha1.WorkflowJob) bool { return stored.Leads(forecast.KindOf(&job.Spec)) })
}
