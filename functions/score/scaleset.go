package score

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/demand"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/batch"
	"startline.dev/startline/pkg/runtime/bus"
	"startline.dev/startline/pkg/runtime/logs"
)

const (
	// maxEntries is twenty times what GitHub puts in a message.
	maxEntries = 1000
	// maxSkew keeps a message from the future from hiding the true statistics for long.
	maxSkew = time.Minute
	// maxPostponement is how long the records of assigned jobs give way to their runners.
	maxPostponement = time.Minute
)

// Message handles one message of a scale set. Runners follow from its statistics, so the jobs that it
// assigns are recorded last, when their runners have been provisioned.
func (s *Scorer) Message(ctx context.Context, message events.Message) error {
	if err := errors.Join(bus.CheckRef(message.Ref, s.RunnerNamespaces), checkMessage(message, s.Clock.Now())); err != nil {
		return err
	}
	ctx = logs.About(ctx, "pool", message.String())
	pool, err := s.poolOfSet(ctx, message)
	if pool == nil || pool.ScaleSetName() == "" {
		return err
	}
	var expected, assigned, others []demand.Update
	for _, update := range demand.Updates(message, pool.Scope) {
		switch {
		case update.Assigned && s.expectsAfter(message.Ref, update.Job.RunID):
			expected = append(expected, update)
		case update.Phase == v1alpha1.JobQueued:
			assigned = append(assigned, update)
		default:
			others = append(others, update)
		}
	}
	// Only its record shows that an expected job has come. On the statistics alone it would get a second runner.
	if err := s.recordEntries(ctx, expected); err != nil {
		return err
	}
	state := s.state(message.Ref)
	state.messages.Store(&message, nil)
	defer state.messages.Delete(&message)
	err = errors.Join(s.recordEntries(ctx, others), s.count(ctx, message.Ref, false))
	if len(assigned) == 0 {
		return err
	}
	if err == nil && !s.awaitProvisioning(ctx, state) && s.Clock.Since(message.At) < maxPostponement {
		// Handling a message twice changes nothing, so this is how the rest of it gets more time.
		return s.Emit(ctx, events.ScaleSetMessage, message)
	}
	return errors.Join(err, s.recordEntries(ctx, assigned), s.count(ctx, message.Ref, false))
}

func checkMessage(message events.Message, now time.Time) error {
	switch {
	case message.ScaleSetID <= 0:
		return bus.Bad("scaleSetId must be a positive number")
	case message.At.IsZero() || message.At.Sub(now) > maxSkew:
		return bus.Bad("at is missing, or over a minute ahead of this clock")
	case len(message.Entries) > maxEntries:
		return bus.Bad("the message has %d entries; the limit is %d", len(message.Entries), maxEntries)
	}
	return nil
}

// poolOfSet is nil if there is no such pool. listen stores a set's id before it sends any message of
// that set, so a cache that shows another id may be behind.
func (s *Scorer) poolOfSet(ctx context.Context, message events.Message) (*placement.Pool, error) {
	if err := s.Synced(ctx); err != nil {
		return nil, err
	}
	if pool := s.cache.Pool(message.Ref); pool != nil && pool.ScaleSetID() == message.ScaleSetID {
		return pool, nil
	}
	pool, err := kube.Find(ctx, s.Kube.Pools(message.Namespace), message.Name)
	if pool == nil {
		return nil, err
	}
	s.cache.pools[pool.Namespace].Expect(pool.ResourceVersion)
	return placement.Prepare(pool), nil
}

// plan adds to the cached pool the statistics of the messages that are being handled, so that one
// write stores them all, and the counts that follow from them.
func (s *Scorer) plan(ref events.Ref, state *poolState) plan.Plan {
	var messages []events.Message
	for message := range state.messages.Range {
		messages = append(messages, *message.(*events.Message))
	}
	return plan.After(messages, &s.cache, ref, s.Clock.Now())
}

// awaitProvisioning reports false if the event's time is half over, and runners are still on their way.
func (s *Scorer) awaitProvisioning(ctx context.Context, state *poolState) bool {
	ctx, cancel := bus.Leaving(ctx, countTime)
	defer cancel()
	for state.provisioning.Load() {
		select {
		case <-s.Closing:
			return true
		case <-ctx.Done():
			return false
		case <-s.Clock.After(debounce):
		}
	}
	return true
}

func (s *Scorer) recordEntries(ctx context.Context, updates []demand.Update) error {
	return batch.Each(ctx, admitted, updates, func(update demand.Update) error {
		leave, _, err := s.admission.enter(ctx, update.Pool)
		if err != nil {
			return err
		}
		defer leave()
		ctx := logs.With(ctx, "job", update.Name)
		job, err := s.changeJob(ctx, update.Name, func(job *v1alpha1.WorkflowJob) (bool, error) {
			// The statistics still count a job that gets no record.
			full := job.Phase() == "" && update.Phase == v1alpha1.JobQueued && s.cache.queued.Len() >= s.maxQueuedJobs
			return !full && demand.Advance(job, update), nil
		})
		if job == nil || err != nil || job.Status.Runner != update.Runner {
			return err
		}
		runner, err := s.claimRunner(ctx, job, update.Runner)
		if err != nil || update.Phase != v1alpha1.JobStarted {
			return err
		}
		return s.annotatePod(ctx, runner, job)
	})
}

// closeGone ends the records of a scale set's jobs that went with no entry to say so.
func (s *Scorer) closeGone(ctx context.Context, p *plan.Plan) error {
	return batch.Each(ctx, parallelWrites, p.Gone[:min(len(p.Gone), maxWritesPerPass)], func(job *v1alpha1.WorkflowJob) error {
		job = job.DeepCopy()
		demand.Close(job, s.Clock.Now())
		stored, err := s.Kube.UpdateJob(ctx, job)
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("closing job %s: %w", job.Name, err)
		}
		s.cache.jobs.Expect(stored.ResourceVersion)
		logging.FromContext(ctx).Infow("closed the record of a job that is gone", "job", job.Name)
		return nil
	})
}
