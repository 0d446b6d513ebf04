package score

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/core/text"
)

const maxRefusalBytes = 600

// writeFailed puts a lasting failure to write a pool's finalizer, anchor or records in its status, where
// the counting rule sees it. It then gives errStale, and else the error as it came.
func (s *Scorer) writeFailed(ctx context.Context, pool *placement.Pool, err error) error {
	if pool == nil || pool.Status.Scaling.Refusal != nil || !errors.As(err, new(*apierrors.StatusError)) {
		return err
	}
	state := s.state(record.PoolRef(pool.RunnerPool))
	since := cmp.Or(state.failingSince.Load(), new(s.Clock.Now()))
	if podstate.RefusalOf(err) == "" && s.Clock.Since(*since) < scaling.TransientGrace {
		state.failingSince.Store(since)
		return err
	}
	state.failingSince.Store(nil)
	if refusal := s.tryWrites(ctx, pool); refusal != nil {
		return s.storeRefusal(ctx, pool, refusal)
	}
	return err
}

// retryRefused finds out whether a refusal is over. A pool whose jobs went elsewhere has no other way to.
func (s *Scorer) retryRefused(ctx context.Context, pool *placement.Pool, state *poolState) error {
	if s.Clock.Since(state.refusedAt) < scaling.TransientGrace/2 {
		return nil
	}
	refusal := s.tryWrites(ctx, pool)
	if refusal != nil {
		state.refusedAt = s.Clock.Now()
		if *refusal == *pool.Status.Scaling.Refusal {
			return nil
		}
	}
	return s.storeRefusal(ctx, pool, refusal)
}

// tryWrites tries each kind of write that a runner needs from score, and gives the first that fails.
// All but the anchor's are dry runs.
func (s *Scorer) tryWrites(ctx context.Context, pool *placement.Pool) *v1alpha1.Problem {
	dryRun := []string{metav1.DryRunAll}
	runner := &record.Runner{
		ObjectMeta: metav1.ObjectMeta{Name: record.TicketName(record.Prefix(pool.RunnerPool), 0)},
		Pool:       pool.Name, Phase: v1alpha1.RunnerRequested, RequestedAt: s.Clock.Now(),
	}
	job := &v1alpha1.WorkflowJob{}
	record.Advance(job, record.JobUpdate{Phase: v1alpha1.JobQueued, Job: v1alpha1.WorkflowJobSpec{Host: "dry-run", ID: 1, Repository: "dry/run"}}, s.Clock.Now())
	for _, write := range []struct {
		what string
		try  func() error
	}{
		{"the pool's finalizer", func() error {
			_, err := s.Kube.SetFinalizers(ctx, pool.RunnerPool, withFinalizer(pool), dryRun...)
			return err
		}},
		{"the ConfigMap that owns the pool's pods", func() error {
			_, err := s.ensureAnchor(ctx, pool)
			return err
		}},
		{"the runners' records", func() error {
			_, err := s.Kube.Runners(pool.Namespace).Create(ctx, runner.Object(), metav1.CreateOptions{DryRun: dryRun})
			return err
		}},
		{"the jobs' records", func() error {
			_, err := s.Kube.Jobs(s.SystemNamespace).Create(ctx, job, metav1.CreateOptions{DryRun: dryRun})
			return err
		}},
	} {
		if err := write.try(); err != nil && !errors.Is(err, errStale) && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			return &v1alpha1.Problem{
				Reason: scaling.ReasonWriteRefused, Cause: text.Truncate(fmt.Sprintf("the API server refuses %s: %v", write.what, err), maxRefusalBytes),
				Fix: "Exempt startline's objects from that admission policy or quota, or repair the webhook.",
			}
		}
	}
	return nil
}

func (s *Scorer) storeRefusal(ctx context.Context, pool *placement.Pool, refusal *v1alpha1.Problem) error {
	status := pool.Status
	status.Scaling.Refusal = refusal
	return cmp.Or(s.writeStatus(ctx, pool, status), errStale)
}
