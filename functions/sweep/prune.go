package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/functions/sweep/resync"
	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/core/usage"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/batch"
)

const (
	// settled is longer than any view lags, so that no scorer can still want a number under an old floor.
	settled = 10 * time.Minute
	// A pool keeps the records of its latest failed runners for a day.
	failureKept     = 24 * time.Hour
	maxFailuresKept = 100
	// uncountedKept is how long the records of a runner and its job wait for a place in the history of usage.
	uncountedKept = 24 * time.Hour
	// doneJobKept makes a late copy of a job's first event change nothing.
	doneJobKept = 15 * time.Minute
	// GitHub ends a job after a day in the queue, or five days of running.
	queuedJobKept  = 25 * time.Hour
	startedJobKept = 6 * 24 * time.Hour
)

func (s *Sweeper) prune(ctx context.Context, records record.Snapshot, findings resync.Findings, counted *usage.Journal, histories plan.Histories) error {
	now := s.Clock.Now()
	uncounted, needed := map[string]bool{}, map[events.Ref]bool{}
	byPrefix := map[string][]*record.Runner{}
	for _, runner := range records.Runners {
		byPrefix[runner.Prefix()] = append(byPrefix[runner.Prefix()], runner)
		if !counted.Has(runner) && now.Sub(runner.FinishedAt) < uncountedKept {
			uncounted[runner.Name], needed[runner.Ref()] = true, true
		}
	}
	for _, ref := range findings.Orphans {
		needed[ref] = true
	}
	var errs []error
	for _, pool := range records.Pools {
		runners := byPrefix[record.Prefix(pool)]
		delete(byPrefix, record.Prefix(pool))
		if floorSettled(pool, now) {
			errs = append(errs, s.prunePool(ctx, pool, runners, expiredRunners(pool, runners, needed, now)))
		}
	}
	for _, runners := range byPrefix {
		errs = append(errs, s.deleteRunners(ctx, expiredRunners(nil, runners, needed, now)))
	}
	unannounced := map[string]bool{}
	for _, job := range counted.Unannounced(records, now) {
		unannounced[job.Name] = now.Sub(job.Status.DoneAt.Time) < uncountedKept
	}
	jobs := slices.DeleteFunc(expiredJobs(records, now), func(job *v1alpha1.WorkflowJob) bool {
		return uncounted[job.Status.Runner] || unannounced[job.Name] || leadsElsewhere(job, histories, now)
	})
	errs = append(errs, batch.Each(ctx, parallel, jobs, func(job *v1alpha1.WorkflowJob) error { return s.deleteJob(ctx, job) }))
	return errors.Join(errs...)
}

func floorSettled(pool *v1alpha1.RunnerPool, now time.Time) bool {
	since := pool.CreationTimestamp
	if pool.Status.FloorSince != nil {
		since = *pool.Status.FloorSince
	}
	return now.Sub(since.Time) >= settled
}

// prunePool raises the floor only once all under it is deleted, since that starts another ten minutes.
func (s *Sweeper) prunePool(ctx context.Context, pool *v1alpha1.RunnerPool, runners, expired []*record.Runner) error {
	if err := s.deleteRunners(ctx, expired); err != nil {
		return err
	}
	floor := scaling.LowestUnused(pool, runners)
	return s.Kube.ChangePoolStatus(ctx, pool, func(current *v1alpha1.RunnerPool) bool {
		moves := floor > max(current.Status.Floor, 1)
		current.Status.Floor, current.Status.FloorSince = floor, new(metav1.NewTime(s.Clock.Now()))
		return moves
	})
}

func (s *Sweeper) deleteRunners(ctx context.Context, runners []*record.Runner) error {
	return batch.Each(ctx, parallel, runners, func(runner *record.Runner) error {
		if err := kube.IgnoreNotFound(s.Kube.Runners(runner.Namespace).Delete(ctx, runner.Name, kube.DeleteUnchanged(runner))); err != nil {
			return fmt.Errorf("deleting runner %s: %w", runner.Name, err)
		}
		return nil
	})
}

// expiredRunners picks the tombstones of one pool, which is nil if it has vanished, that have served their purpose.
func expiredRunners(pool *v1alpha1.RunnerPool, runners []*record.Runner, needed map[events.Ref]bool, now time.Time) []*record.Runner {
	finished := slices.DeleteFunc(slices.Clone(runners), (*record.Runner).Live)
	slices.SortFunc(finished, func(a, b *record.Runner) int { return b.FinishedAt.Compare(a.FinishedAt) })
	var expired []*record.Runner
	failures := 0
	for _, runner := range finished {
		age := now.Sub(runner.FinishedAt)
		if runner.Failed() {
			failures++
		}
		switch {
		case age < settled, needed[runner.Ref()], runner.Leftover && age < leftoverRetry, runner.Rerun == record.RerunPending:
		case pool != nil && runner.Number() >= pool.Status.Floor:
		case pool != nil && runner.Failed() && age < failureKept && failures <= maxFailuresKept:
		default:
			expired = append(expired, runner)
		}
	}
	return expired
}

func expiredJobs(records record.Snapshot, now time.Time) []*v1alpha1.WorkflowJob {
	pools, live := map[string]*v1alpha1.RunnerPool{}, map[string]bool{}
	for _, pool := range records.Pools {
		pools[record.PoolRef(pool).String()] = pool
	}
	for _, runner := range records.Runners {
		// A re-run needs the job's record to find its run.
		live[runner.Name] = runner.Live() || runner.Rerun == record.RerunPending
	}
	return slices.DeleteFunc(slices.Clone(records.Jobs), func(job *v1alpha1.WorkflowJob) bool {
		age := now.Sub(record.QueuedAt(job))
		switch {
		case live[job.Status.Runner]:
			return true
		case job.Status.DoneAt != nil:
			return now.Sub(job.Status.DoneAt.Time) < doneJobKept
		case pools[job.Status.Pool] == nil:
			// Should a pool for it appear, the search finds the job again.
			return age < settled
		case job.Phase() == v1alpha1.JobQueued:
			return age < queuedJobKept
		case job.Spec.ScaleSetJob != "" && runsNothing(pools[job.Status.Pool]):
			// It ran on another system's runner, such as ARC's, and the entry about its end never came.
			return age < doneJobKept
		default:
			return age < startedJobKept
		}
	})
}

func runsNothing(pool *v1alpha1.RunnerPool) bool {
	demand := pool.Status.Demand
	return demand == nil || demand.ID != pool.ScaleSetID() || demand.Latest.RunningJobs == 0
}
