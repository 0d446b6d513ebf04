package score

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/github/webhook"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/bus"
	"startline.dev/startline/pkg/runtime/logs"
)

// Job handles a workflow_job webhook.
func (s *Scorer) Job(ctx context.Context, payload webhook.Payload) error {
	if payload.Gated() {
		return nil
	}
	news, err := payload.JobUpdate()
	if err != nil {
		return bus.Bad("%v", err)
	}
	if payload.EventType() != bus.Received(ctx).Type {
		return bus.Bad("the payload's action is %s, which is not what the type says", payload.Action)
	}
	return s.Update(ctx, news)
}

// Update records one fact about a job, and counts the pools that it concerns. All demand comes this way.
func (s *Scorer) Update(ctx context.Context, news record.JobUpdate) error {
	if err := news.Clean(); err != nil {
		return bus.Bad("%v", err)
	}
	ctx = logs.About(ctx, "job", news.Name())
	if err := s.Synced(ctx); err != nil {
		return err
	}
	pool, ours := s.likelyPool(news)
	// A pool that was created a moment ago may not have come through the watch yet.
	if !ours && news.Phase == v1alpha1.JobQueued && bus.Sleep(ctx, s.Clock, debounce) {
		pool, ours = s.likelyPool(news)
	}
	if !ours {
		return ctx.Err()
	}
	leave, recordOnly, err := s.admission.enter(ctx, pool)
	if err != nil {
		return err
	}
	defer leave()
	return s.recordAndCount(ctx, news, recordOnly)
}

// likelyPool names the pool in whose queue an event waits. It reports false for the jobs of other
// runners, which may be most, so that they cost no write.
func (s *Scorer) likelyPool(news record.JobUpdate) (key string, ours bool) {
	if job := s.cache.jobs.Get(news.Name()); job != nil {
		return job.Status.Pool, true
	}
	if pool := s.issuer(news.Runner); pool != nil {
		return pool.Key(), true
	}
	if fitting := placement.Fitting(s.cache.Pools(), &news.Job); len(fitting) > 0 {
		return fitting[0].Key(), true
	}
	return "", s.cache.runner(news.Runner) != nil
}

// issuer is the pool that a runner's name comes from, or nil.
func (s *Scorer) issuer(runner string) *placement.Pool {
	if !record.IsTicket(runner) {
		return nil
	}
	prefix, _ := record.SplitTicket(runner)
	for _, pool := range s.cache.Pools() {
		if record.Prefix(pool.RunnerPool) == prefix {
			return pool
		}
	}
	return nil
}

func (s *Scorer) recordAndCount(ctx context.Context, news record.JobUpdate, recordOnly bool) error {
	job, err := s.recordJob(ctx, news)
	if job == nil {
		return err
	}
	s.cache.jobs.Expect(job.ResourceVersion)
	ctx = logs.About(ctx, "pool", job.Status.Pool, "runner", news.Runner)
	runner, err := s.claimRunner(ctx, job, news)
	if err != nil {
		return err
	}
	for _, ref := range s.cache.concerned(job) {
		// Other events are open or under way then, whose counts will include this job.
		if recordOnly {
			s.recount(ref)
		} else if err := s.count(ctx, ref, false); err != nil {
			return err
		}
	}
	if runner != nil && runner.Phase == v1alpha1.RunnerBusy && news.Phase == v1alpha1.JobStarted && runner.Job == job.Name {
		return s.Kube.AnnotatePod(ctx, runner.Ref(), map[string]string{
			"startline.dev/repository": job.Spec.Repository,
			"startline.dev/workflow":   job.Spec.Workflow,
			"startline.dev/job":        job.Spec.Name,
			"startline.dev/job-url":    job.Spec.URL,
		})
	}
	return nil
}

// recordJob gives the job's record with the news in it. It trusts the watch only to guess which
// write to try first: sweep may just have deleted the record.
func (s *Scorer) recordJob(ctx context.Context, news record.JobUpdate) (*v1alpha1.WorkflowJob, error) {
	client := s.Kube.Jobs(s.SystemNamespace)
	job, fresh := s.cache.jobs.Get(news.Name()).DeepCopy(), false
	for {
		stored, err := s.writeJob(ctx, job, news)
		switch {
		case stored != nil:
			logging.FromContext(logs.With(ctx, "pool", stored.Status.Pool, "runner", stored.Status.Runner)).Infow("recorded a job", "phase", stored.Phase())
			return stored, nil
		case err == nil && (fresh || job == nil):
			return job, nil
		case err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && (job == nil || !apierrors.IsNotFound(err)):
			return nil, fmt.Errorf("recording the job: %w", err)
		}
		if job, err = kube.Find(ctx, client, news.Name()); err != nil {
			return nil, fmt.Errorf("reading the job's record: %w", err)
		}
		fresh = true
	}
}

// writeJob gives nil if there was nothing to write. job is nil if there is no record.
func (s *Scorer) writeJob(ctx context.Context, job *v1alpha1.WorkflowJob, news record.JobUpdate) (stored *v1alpha1.WorkflowJob, err error) {
	if job != nil {
		if !record.Advance(job, news, s.Clock.Now()) {
			return nil, nil
		}
		stored, err = s.Kube.UpdateJob(ctx, job)
	} else {
		if job, err = s.newJob(news); job == nil {
			return nil, err
		}
		stored, err = s.Kube.Jobs(s.SystemNamespace).Create(ctx, job, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			// The event fails all the same, so that it is tried again.
			_ = s.writeFailed(ctx, s.cache.Pool(record.ParseRef(job.Status.Pool)), err)
		}
	}
	if err != nil {
		return nil, err
	}
	return stored, nil
}

// newJob gives nil for a queued job that no pool fits any more.
func (s *Scorer) newJob(news record.JobUpdate) (*v1alpha1.WorkflowJob, error) {
	job := &v1alpha1.WorkflowJob{ObjectMeta: metav1.ObjectMeta{Namespace: s.SystemNamespace}}
	record.Advance(job, news, s.Clock.Now())
	if news.Phase != v1alpha1.JobQueued {
		if pool := s.issuer(news.Runner); pool != nil {
			job.Status.Pool = pool.Key()
		}
		return job, nil
	}
	if s.cache.queued.Len() >= s.maxQueuedJobs {
		return nil, fmt.Errorf("%d jobs are queued already, which is MAX_QUEUED_JOBS; sweep will find this one later", s.maxQueuedJobs)
	}
	pool := placement.Choose(s.cache.Pools(), &news.Job, s.roomIn)
	if pool == nil {
		return nil, nil
	}
	job.Status.Pool = pool.Key()
	return job, nil
}

// claimRunner notes the job on the runner that the news names, and gives that runner if it is ours.
func (s *Scorer) claimRunner(ctx context.Context, job *v1alpha1.WorkflowJob, news record.JobUpdate) (*record.Runner, error) {
	runner := s.cache.runner(news.Runner)
	if pool := s.issuer(news.Runner); runner == nil && pool != nil {
		var err error
		if runner, err = s.Kube.FindRunner(ctx, runnerRef(pool, news.Runner)); err != nil {
			return nil, err
		}
	}
	if runner == nil {
		return nil, nil
	}
	return s.changeRunner(ctx, runner, func(r *record.Runner) bool { return r.Take(job, s.Clock.Now()) })
}

func (s *Scorer) changeRunner(ctx context.Context, runner *record.Runner, change func(*record.Runner) bool) (*record.Runner, error) {
	changed, err := s.Kube.ChangeRunner(ctx, runner, change)
	if err != nil {
		return nil, fmt.Errorf("updating the runner's record: %w", err)
	}
	if changed != nil {
		s.cache.runners[changed.Namespace].Expect(changed.ResourceVersion)
	}
	return changed, nil
}
