package score

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/runtime/batch"
)

// smallPool is the number of records up to which a pool is cheap enough to count for every job.
const smallPool = 128

// inputVersion changes with all that a count reads from a pool and does not write itself.
func inputVersion(pool *placement.Pool) string {
	if pool == nil {
		return ""
	}
	access, _ := json.Marshal(pool.Status.Access)
	return fmt.Sprintf("%s %d %t %d %s", pool.UID, pool.Generation, pool.DeletionTimestamp != nil, len(pool.Finalizers), access)
}

// roomIn may be a moment out of date. A pool that is given too many jobs spills them.
func (s *Scorer) roomIn(pool *placement.Pool) int {
	ref := record.PoolRef(pool.RunnerPool)
	large := s.view.runners[ref.Namespace].GroupSize(ref.Name)+s.view.jobs.GroupSize(pool.Key()) > smallPool
	if last := s.memo(ref).room.get(); large && s.Clock.Since(last.at) < lull {
		return last.jobs
	}
	if large {
		s.recount(ref)
	}
	return plan.For(s.view, ref, s.Clock.Now()).Room
}

// noteRoom has the pools whose jobs may want it look again, when this one has gained room.
func (s *Scorer) noteRoom(ref events.Ref, p *plan.Plan, m *memo) {
	now := room{jobs: p.Room, overflowing: len(p.Overflow)+len(p.Untaken) > 0, version: inputVersion(p.Pool), at: s.Clock.Now()}
	before := m.room.swap(now)
	if now.jobs == 0 || now.jobs <= before.jobs && now.version == before.version {
		return
	}
	for _, group := range s.view.jobs.GroupNames() {
		other := record.ParseRef(group)
		if !strings.Contains(group, "/") || other == ref || s.view.pools[other.Namespace] == nil {
			continue
		}
		if last := s.memo(other).room.get(); last.overflowing || last.at.IsZero() {
			s.recount(other)
		}
	}
}

// spill moves the jobs that this pool has no runner for. The change brings a count of the other pool.
func (s *Scorer) spill(ctx context.Context, p *plan.Plan) error {
	moves := p.Moves(s.view, s.roomIn)
	return batch.Each(ctx, parallelWrites, moves[:min(len(moves), maxWritesPerPass)], func(move placement.Move) error {
		job, err := s.Kube.UpdateJob(ctx, move.Apply(s.Clock.Now()))
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("moving job %s: %w", move.Job.Name, err)
		}
		s.view.jobs.Expect(job.ResourceVersion)
		s.recount(record.PoolRef(move.To.RunnerPool))
		logging.FromContext(ctx).Infow("moved a job", "job", job.Name, "to", job.Status.Pool)
		return nil
	})
}
