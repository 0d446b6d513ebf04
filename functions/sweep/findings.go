package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"knative.dev/pkg/logging"

	"startline.dev/startline/functions/sweep/resync"
	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/batch"
	"startline.dev/startline/pkg/runtime/logs"
)

// apply acts on what GitHub said, and gives the records as they are afterwards.
func (s *Sweeper) apply(ctx context.Context, records record.Snapshot, findings resync.Findings) (record.Snapshot, error) {
	retracted := batch.Each(ctx, parallel, findings.Retract, func(job *v1alpha1.WorkflowJob) error {
		logging.FromContext(ctx).Infow("GitHub contradicts a job's record", "job", job.Name, "pool", job.Status.Pool, "phase", job.Phase())
		return s.deleteJob(ctx, job)
	})
	told := batch.Each(ctx, parallel, findings.Updates, func(news record.JobUpdate) error {
		logging.FromContext(logs.With(ctx, "job", news.Name(), "runner", news.Runner)).Infow("found news that no webhook brought", "phase", news.Phase)
		news.Recovered = true
		return s.Emit(ctx, events.JobUpdated, news)
	})
	for _, message := range findings.Overlooked {
		logging.FromContext(ctx).Infow("found queued jobs of which GitHub has not told a scale set", "pool", message.String(), "jobs", len(message.Entries))
		told = errors.Join(told, s.Emit(ctx, events.ScaleSetMessage, message))
	}
	gone := map[*v1alpha1.WorkflowJob]bool{}
	for _, job := range findings.Retract {
		gone[job] = true
	}
	records.Jobs = slices.DeleteFunc(slices.Clone(records.Jobs), func(job *v1alpha1.WorkflowJob) bool { return gone[job] })
	checked := batch.Each(ctx, parallel, records.Pools, func(pool *v1alpha1.RunnerPool) error {
		if access := findings.Access[record.PoolRef(pool)]; access != nil {
			return s.Kube.StoreAccess(ctx, pool, access)
		}
		return nil
	})
	orphans := batch.Each(ctx, parallel, findings.Orphans, func(ref events.Ref) error { return s.reapOrphan(ctx, ref) })
	var sighted error
	records.Runners, sighted = s.noteSightings(ctx, records.Runners, findings)
	return records, errors.Join(retracted, told, checked, orphans, sighted, s.remindOfSilent(ctx, records.Runners, findings.Updates))
}

func awaitsExit(runner *record.Runner) bool {
	return runner.Phase == v1alpha1.RunnerRetiring && !runner.RemovalAt.IsZero()
}

// remindOfSilent waits for GitHub's news, unlike other reminders: reap may now delete a running
// container, and must not get there before the news of its job.
func (s *Sweeper) remindOfSilent(ctx context.Context, runners []*record.Runner, news []record.JobUpdate) error {
	working := map[string]bool{}
	for _, update := range news {
		if update.Phase == v1alpha1.JobStarted {
			working[update.Runner] = true
		}
	}
	silent := slices.DeleteFunc(slices.Clone(runners), func(r *record.Runner) bool { return !awaitsExit(r) || working[r.Name] })
	return batch.Each(ctx, parallel, silent, func(r *record.Runner) error { return s.Emit(ctx, events.RunnerRetired, r.Ref()) })
}

// deleteJob leaves a record alone that has changed since it was judged.
func (s *Sweeper) deleteJob(ctx context.Context, job *v1alpha1.WorkflowJob) error {
	err := s.Kube.Jobs(job.Namespace).Delete(ctx, job.Name, kube.DeleteUnchanged(job))
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("deleting job %s: %w", job.Name, err)
	}
	return nil
}

// reapOrphan marks a tombstone first, because reap takes a Finished runner's registration for gone.
func (s *Sweeper) reapOrphan(ctx context.Context, ref events.Ref) error {
	if !s.serves(ref.Namespace) {
		return nil
	}
	runner, err := s.Kube.FindRunner(ctx, ref)
	if runner != nil {
		if runner.Live() {
			return nil
		}
		_, err = s.Kube.ChangeRunner(ctx, runner, func(r *record.Runner) bool {
			unmarked := !r.Leftover
			// The registration may be a second one under the same name.
			r.Leftover, r.GitHubID = true, 0
			return unmarked
		})
	}
	if err != nil {
		return err
	}
	return s.Emit(ctx, events.RunnerRetired, ref)
}

// noteSightings stores how GitHub lists each runner that should be able to take a job. The counting rule draws the conclusions.
func (s *Sweeper) noteSightings(ctx context.Context, runners []*record.Runner, findings resync.Findings) ([]*record.Runner, error) {
	unlisted := map[string]bool{}
	for _, runner := range findings.Unlisted {
		unlisted[runner.Name] = true
	}
	runners = slices.Clone(runners)
	var changed []int
	now := s.Clock.Now()
	for i, runner := range runners {
		next := *runner
		if registration, listed := findings.Registrations[runner.Name]; listed && next.Sight(registration.Online, registration.Busy, now) || unlisted[runner.Name] && miss(&next, now) {
			runners[i], changed = &next, append(changed, i)
		}
	}
	return runners, batch.Each(ctx, parallel, changed, func(i int) error {
		_, err := s.Kube.UpdateRunner(ctx, runners[i])
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return fmt.Errorf("updating runner %s: %w", runners[i].Name, err)
		}
		return nil
	})
}

func miss(r *record.Runner, now time.Time) bool {
	if !r.UnlistedAt.IsZero() {
		return false
	}
	r.UnlistedAt = now
	return true
}
