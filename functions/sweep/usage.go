package sweep

import (
	"context"
	"errors"
	"sync"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/usage"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/batch"
	"startline.dev/startline/pkg/runtime/bus"
)

// countUsage adds the runners that have finished to the history, which must have been read before the records.
// A job's event is sent before the job is counted, so a crash can repeat the event but not lose it.
func (s *Sweeper) countUsage(ctx context.Context, history *kube.Usage, records record.Snapshot) error {
	now := s.Clock.Now()
	if err := history.Flush(ctx, now); err != nil {
		return err
	}
	runners, err := announce(ctx, history.Due(usage.Join(records.Runners, records.Jobs), now), func(r usage.Runner) error {
		if job := r.Finished(); job != nil {
			return bus.EmitWithID(ctx, s.Sink, string(r.UID), events.JobFinished, job)
		}
		return nil
	})
	cancelled, cancelledErr := announce(ctx, history.Unannounced(records, now), func(job *v1alpha1.WorkflowJob) error {
		return bus.EmitWithID(ctx, s.Sink, job.Name, events.JobFinished, usage.Cancelled(job))
	})
	if err = errors.Join(err, cancelledErr); len(runners)+len(cancelled) == 0 {
		return err
	}
	before := history.Journal
	history.Count(runners, records.Runners, now)
	history.Announce(cancelled, records.Jobs)
	if saveErr := history.Save(ctx); saveErr != nil {
		history.Journal = before
		return errors.Join(err, saveErr)
	}
	return errors.Join(err, history.Flush(ctx, now), history.Damage)
}

// announce gives the items that were sent.
func announce[T any](ctx context.Context, items []T, send func(T) error) (sent []T, err error) {
	var mu sync.Mutex
	err = batch.Each(ctx, parallel, items, func(item T) error {
		if err := send(item); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		sent = append(sent, item)
		return nil
	})
	return sent, err
}
