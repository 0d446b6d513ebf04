package sweep

import (
	"context"
	"errors"
	"sync"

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
	var mu sync.Mutex
	var announced []usage.Runner
	err := batch.Each(ctx, parallel, history.Due(usage.Join(records.Runners, records.Jobs), now), func(r usage.Runner) error {
		if job := r.Finished(); job != nil {
			if err := bus.EmitWithID(ctx, s.Sink, string(r.UID), events.JobFinished, job); err != nil {
				return err
			}
		}
		mu.Lock()
		defer mu.Unlock()
		announced = append(announced, r)
		return nil
	})
	if len(announced) == 0 {
		return err
	}
	before := history.Journal
	history.Count(announced, records.Runners, now)
	if saveErr := history.Save(ctx); saveErr != nil {
		history.Journal = before
		return errors.Join(err, saveErr)
	}
	return errors.Join(err, history.Flush(ctx, now), history.Damage)
}
