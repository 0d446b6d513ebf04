package score

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/batch"
	"startline.dev/startline/pkg/runtime/logs"
)

// retire decides again on what the API server has: jobs and runners come on separate watches, so a
// surplus may be an illusion.
func (s *Scorer) retire(ctx context.Context, ref events.Ref, p *plan.Plan) error {
	if len(p.Retire) == 0 {
		return nil
	}
	current, err := s.readUncached(ctx, ref)
	if err != nil {
		return fmt.Errorf("confirming a surplus: %w", err)
	}
	confirmed := p.Again(current, s.Clock.Now())
	if confirmed.Binding && confirmed.Status.Target < p.Status.Target {
		// The surplus rests on a step that has not been stored.
		s.recount(ref)
		return nil
	}
	return batch.Each(ctx, parallelWrites, confirmed.Retire, func(r scaling.Retirement) error { return s.retireOne(ctx, r) })
}

// readUncached reads runners before jobs, so that a job that starts in between is seen with its runner.
// Finished and Done records, which are most, stay as the watches have them.
func (s *Scorer) readUncached(ctx context.Context, ref events.Ref) (plan.View, error) {
	var pools []*v1alpha1.RunnerPool
	if pool, err := kube.Find(ctx, s.Kube.Pools(ref.Namespace), ref.Name); err != nil {
		return nil, err
	} else if pool != nil {
		pools = append(pools, pool)
	}
	runners, err := s.Kube.ListRunners(ctx, ref.Namespace, fmt.Sprintf("%s=%s,%s!=%s", v1alpha1.LabelPool, ref.Name, v1alpha1.LabelPhase, v1alpha1.RunnerFinished))
	if err != nil {
		return nil, err
	}
	runners, err = complete(runners, s.cache.Runners(ref), (*record.Runner).Live, func(r *record.Runner) (*record.Runner, error) {
		return s.Kube.FindRunner(ctx, r.Ref())
	})
	if err != nil {
		return nil, err
	}
	jobs, err := s.Kube.ListJobs(ctx, s.SystemNamespace, v1alpha1.LabelPhase+"!="+string(v1alpha1.JobDone))
	if err != nil {
		return nil, err
	}
	open := func(job *v1alpha1.WorkflowJob) bool { return job.Phase() != v1alpha1.JobDone }
	jobs, err = complete(jobs, s.cache.jobs.All(), open, func(job *v1alpha1.WorkflowJob) (*v1alpha1.WorkflowJob, error) {
		return kube.Find(ctx, s.Kube.Jobs(s.SystemNamespace), job.Name)
	})
	return plan.NewIndex(record.Snapshot{Pools: pools, Runners: runners, Jobs: jobs}).WithHistories(s.cache.Histories()), err
}

// complete adds to a listing of open records the watched ones that it lacks. One that the watch still
// shows open has just been closed, and is read again.
func complete[T any, P interface {
	*T
	metav1.Object
}](listed, watched []P, open func(P) bool, reread func(P) (P, error)) ([]P, error) {
	known := make(map[string]bool, len(listed))
	for _, item := range listed {
		known[item.GetName()] = true
	}
	for _, item := range watched {
		if known[item.GetName()] {
			continue
		}
		known[item.GetName()] = true
		if open(item) {
			var err error
			if item, err = reread(item); err != nil {
				return nil, err
			}
		}
		if item != nil {
			listed = append(listed, item)
		}
	}
	return listed, nil
}

// retireOne leaves a runner alone whose record has changed; the change brings another count.
func (s *Scorer) retireOne(ctx context.Context, r scaling.Retirement) error {
	runner := *r.Runner
	runner.Retire(r.Reason, r.Message, s.Clock.Now())
	stored, err := s.Kube.UpdateRunner(ctx, &runner)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		s.state(runner.PoolRef()).unsent.Store(runner.Name, events.RunnerRetired)
		return fmt.Errorf("retiring runner %s: %w", runner.Name, err)
	}
	s.cache.runners[stored.Namespace].Expect(stored.ResourceVersion)
	logging.FromContext(logs.With(ctx, "job", runner.Job, "runner", runner.Name)).Infow("retired a runner", "reason", r.Reason)
	return s.announce(ctx, events.RunnerRetired, stored)
}
