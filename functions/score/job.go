package score

import (
	"cmp"
	"context"
	"fmt"
	"slices"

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
	update, err := payload.JobUpdate()
	if err != nil {
		return bus.Bad("%v", err)
	}
	if payload.EventType() != bus.Received(ctx).Type {
		return bus.Bad("the payload's action is %s, which is not what the type says", payload.Action)
	}
	return s.Update(ctx, update)
}

// Update records one fact about a job, and counts the pools that it concerns. All demand comes this way.
func (s *Scorer) Update(ctx context.Context, update record.JobUpdate) error {
	if err := update.Clean(); err != nil {
		return bus.Bad("%v", err)
	}
	ctx = logs.About(ctx, "job", update.Name())
	if err := s.Synced(ctx); err != nil {
		return err
	}
	pool, ours := s.likelyPool(update)
	// A pool that was created a moment ago may not have come through the watch yet.
	if !ours && update.Phase == v1alpha1.JobQueued && bus.Sleep(ctx, s.Clock, debounce) {
		pool, ours = s.likelyPool(update)
	}
	s.noteUnmatched(ctx, update, ours)
	if !ours && !s.leads(update) {
		return s.noteEndedElsewhere(ctx, update)
	}
	leave, recordOnly, err := s.admission.enter(ctx, pool)
	if err != nil {
		return err
	}
	defer leave()
	return s.recordAndCount(ctx, update, recordOnly)
}

// likelyPool names the pool in whose queue an event waits. It reports false for the jobs of other
// runners, which may be most, and for those that only a scale set can run, so that they cost no write.
func (s *Scorer) likelyPool(update record.JobUpdate) (key string, ours bool) {
	if job := s.cache.jobs.Get(update.Name()); job != nil {
		return job.Status.Pool, true
	}
	issuer := s.issuer(update.Runner)
	if issuer != nil && issuer.ScaleSetName() == "" {
		return issuer.Key(), true
	}
	if fitting := placement.Fitting(s.cache.Pools(), &update.Job); slices.ContainsFunc(fitting, (*placement.Pool).TakesWebhooks) {
		return fitting[0].Key(), true
	}
	return "", issuer == nil && s.cache.runner(update.Runner) != nil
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

func (s *Scorer) recordAndCount(ctx context.Context, update record.JobUpdate, recordOnly bool) error {
	job, err := s.changeJob(ctx, update.Name(), func(job *v1alpha1.WorkflowJob) (bool, error) { return s.advance(job, update) })
	if job == nil || err != nil {
		return err
	}
	ctx = logs.About(ctx, "pool", job.Status.Pool, "runner", update.Runner)
	var runner *record.Runner
	// A scale set's runner gets its job from the set's messages, which name it by another id.
	if pool := s.issuer(update.Runner); pool == nil || pool.ScaleSetName() == "" {
		if runner, err = s.claimRunner(ctx, job, update.Runner); err != nil {
			return err
		}
	}
	for _, ref := range s.cache.concerned(job) {
		if recordOnly {
			s.recount(ref)
		} else if err := s.count(ctx, ref, false); err != nil {
			return err
		}
	}
	if update.Phase != v1alpha1.JobStarted {
		return nil
	}
	return s.annotatePod(ctx, runner, job)
}

// annotatePod shows a job on the pod that runs it. The runner may be nil.
func (s *Scorer) annotatePod(ctx context.Context, runner *record.Runner, job *v1alpha1.WorkflowJob) error {
	if runner != nil && runner.Phase == v1alpha1.RunnerBusy && runner.Job == job.Name {
		return s.Kube.AnnotatePod(ctx, runner.Ref(), map[string]string{
			"startline.dev/repository": job.Spec.Repository,
			"startline.dev/workflow":   job.Spec.Workflow,
			"startline.dev/job":        job.Spec.Name,
			"startline.dev/job-url":    job.Spec.URL,
		})
	}
	return nil
}

// changeJob applies change to a job's record, which is blank if there is none, and stores it if change
// reports a difference. It gives nil if there is still no record. The cache only tells it which write
// to try first, because sweep may just have deleted the record.
func (s *Scorer) changeJob(ctx context.Context, name string, change func(*v1alpha1.WorkflowJob) (bool, error)) (*v1alpha1.WorkflowJob, error) {
	client := s.Kube.Jobs(s.SystemNamespace)
	for known, fresh := s.cache.jobs.Get(name), false; ; fresh = true {
		job := cmp.Or(known.DeepCopy(), &v1alpha1.WorkflowJob{})
		changed, err := change(job)
		var stored *v1alpha1.WorkflowJob
		switch {
		case err != nil, !changed && (fresh || known == nil):
			return known, err
		case changed && known != nil:
			stored, err = s.Kube.UpdateJob(ctx, job)
		case changed:
			stored, err = client.Create(ctx, job, metav1.CreateOptions{})
		}
		if changed && err == nil {
			logging.FromContext(logs.With(ctx, "pool", job.Status.Pool, "runner", job.Status.Runner)).Infow("recorded a job", "phase", job.Phase())
			s.cache.jobs.Expect(stored.ResourceVersion)
			return stored, nil
		}
		if changed && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && (known == nil || !apierrors.IsNotFound(err)) {
			// The event fails whatever comes of this, so that it is tried again.
			_ = s.writeFailed(ctx, s.cache.Pool(record.ParseRef(job.Status.Pool)), err)
			return nil, fmt.Errorf("recording the job: %w", err)
		}
		if known, err = kube.Find(ctx, client, name); err != nil {
			return nil, fmt.Errorf("reading the job's record: %w", err)
		}
		if known != nil {
			s.cache.jobs.Expect(known.ResourceVersion)
		}
	}
}

// advance applies an update to a record, and gives a new one its pool. A queued job that no pool fits gets no record.
func (s *Scorer) advance(job *v1alpha1.WorkflowJob, update record.JobUpdate) (bool, error) {
	isNew, pool := job.Phase() == "", s.issuer(update.Runner)
	if isNew && update.Phase == v1alpha1.JobQueued {
		if s.cache.queued.Len() >= s.maxQueuedJobs {
			return false, fmt.Errorf("%d jobs are queued already, which is MAX_QUEUED_JOBS; sweep will find this one later", s.maxQueuedJobs)
		}
		if pool = placement.Choose(s.cache.Pools(), &update.Job, s.roomIn); pool == nil {
			return false, nil
		}
	}
	if isNew && pool != nil {
		job.Status.Pool = pool.Key()
	}
	return record.Advance(job, update, s.Clock.Now()), nil
}

// claimRunner notes the job on the runner of that name, and gives that runner if it is ours.
func (s *Scorer) claimRunner(ctx context.Context, job *v1alpha1.WorkflowJob, name string) (*record.Runner, error) {
	runner := s.cache.runner(name)
	if pool := s.issuer(name); runner == nil && pool != nil {
		var err error
		if runner, err = s.Kube.FindRunner(ctx, runnerRef(pool, name)); err != nil {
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
