package score

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/runtime/batch"
)

// room is what a pool's last count said about taking more jobs.
type room struct {
	jobs int
	// overflowing is true if the pool has jobs that another should take.
	overflowing bool
	// version is the pool's inputVersion.
	version string
}

// gainedOn tells whether the pool may take a job that it would not have taken before.
func (r room) gainedOn(before room) bool {
	return r.jobs > 0 && (r.jobs > before.jobs || r.version != before.version)
}

// inputVersion changes with all that a count reads from a pool and does not write itself.
func inputVersion(pool *placement.Pool) string {
	if pool == nil {
		return ""
	}
	access, _ := json.Marshal([]any{pool.Status.Access, pool.Status.ScaleSet})
	return fmt.Sprintf("%s %d %t %d %s", pool.UID, pool.Generation, pool.DeletionTimestamp != nil, len(pool.Finalizers), access)
}

// roomIn may be a moment out of date. A pool that is given too many jobs spills them.
func (s *Scorer) roomIn(pool *placement.Pool) int {
	ref := record.PoolRef(pool.RunnerPool)
	// Planning for each job of a long queue would be quadratic.
	if last := s.state(ref).room.Load(); last != nil && last.overflowing && last.jobs == 0 {
		return 0
	}
	return plan.For(&s.cache, ref, s.Clock.Now()).Room
}

// noteRoom has the pools counted again whose jobs may move here, when this one has gained room.
func (s *Scorer) noteRoom(ref events.Ref, p *plan.Plan, state *poolState) {
	now := room{jobs: p.Room, overflowing: len(p.Overflow)+len(p.Untaken) > 0, version: inputVersion(p.Pool)}
	if !now.gainedOn(*cmp.Or(state.room.Swap(&now), &room{})) {
		return
	}
	for _, other := range s.cache.queued.Keys() {
		if other == ref || s.cache.pools[other.Namespace] == nil {
			continue
		}
		if last := s.state(other).room.Load(); last == nil || last.overflowing {
			s.recount(other)
		}
	}
}

// spill moves the jobs that this pool has no runner for. The change brings a count of the other pool.
func (s *Scorer) spill(ctx context.Context, p *plan.Plan) error {
	moves := p.Moves(&s.cache, s.roomIn)
	return batch.Each(ctx, parallelWrites, moves[:min(len(moves), maxWritesPerPass)], func(move placement.Move) error {
		job, err := s.Kube.UpdateJob(ctx, move.Apply(s.Clock.Now()))
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("moving job %s: %w", move.Job.Name, err)
		}
		s.cache.jobs.Expect(job.ResourceVersion)
		s.recount(record.PoolRef(move.To.RunnerPool))
		logging.FromContext(ctx).Infow("moved a job", "job", job.Name, "to", job.Status.Pool)
		return nil
	})
}
