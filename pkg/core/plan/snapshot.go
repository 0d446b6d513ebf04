package plan

import (
	"maps"
	"slices"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

// Snapshot is a View of objects that were listed once.
type Snapshot struct {
	pools   []*placement.Pool
	named   map[events.Ref]*placement.Pool
	runners map[events.Ref][]*record.Runner
	jobs    map[string][]*v1alpha1.WorkflowJob
}

// NewSnapshot indexes the objects.
func NewSnapshot(pools []*v1alpha1.RunnerPool, runners []*record.Runner, jobs []*v1alpha1.WorkflowJob) *Snapshot {
	s := &Snapshot{
		named:   map[events.Ref]*placement.Pool{},
		runners: map[events.Ref][]*record.Runner{},
		jobs:    map[string][]*v1alpha1.WorkflowJob{},
	}
	for _, pool := range pools {
		prepared := placement.Prepare(pool)
		s.pools, s.named[record.PoolRef(pool)] = append(s.pools, prepared), prepared
	}
	for _, runner := range runners {
		s.mention(runner.PoolRef())
		s.runners[runner.PoolRef()] = append(s.runners[runner.PoolRef()], runner)
	}
	for _, job := range jobs {
		if job.Phase() == v1alpha1.JobQueued {
			s.mention(record.ParseRef(job.Status.Pool))
		}
		s.jobs[JobGroup(job)] = append(s.jobs[JobGroup(job)], job)
	}
	return s
}

func (s *Snapshot) mention(ref events.Ref) {
	if _, known := s.named[ref]; !known {
		s.named[ref] = nil
	}
}

// Names lists every pool, and every vanished one that a runner or a queued job still names.
func (s *Snapshot) Names() []events.Ref { return slices.Collect(maps.Keys(s.named)) }

// Pools implements View.
func (s *Snapshot) Pools() []*placement.Pool { return s.pools }

// Pool implements View.
func (s *Snapshot) Pool(ref events.Ref) *placement.Pool { return s.named[ref] }

// Runners implements View.
func (s *Snapshot) Runners(ref events.Ref) []*record.Runner { return s.runners[ref] }

// Jobs implements View.
func (s *Snapshot) Jobs(group string) []*v1alpha1.WorkflowJob { return s.jobs[group] }
