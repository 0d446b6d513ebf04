package plan

import (
	"maps"
	"slices"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/quota"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

// Index is a View of a snapshot.
type Index struct {
	pools     []*placement.Pool
	named     map[events.Ref]*placement.Pool
	runners   map[events.Ref][]*record.Runner
	queued    map[events.Ref][]*v1alpha1.WorkflowJob
	taken     map[string][]*v1alpha1.WorkflowJob
	jobs      []*v1alpha1.WorkflowJob
	histories Histories
	quotas    []*quota.Quota
}

// NewIndex indexes a snapshot.
func NewIndex(snapshot record.Snapshot) *Index {
	s := &Index{
		jobs:    snapshot.Jobs,
		named:   map[events.Ref]*placement.Pool{},
		runners: map[events.Ref][]*record.Runner{},
		queued:  map[events.Ref][]*v1alpha1.WorkflowJob{},
		taken:   map[string][]*v1alpha1.WorkflowJob{},
	}
	for _, object := range snapshot.Quotas {
		s.quotas = append(s.quotas, quota.Prepare(object))
	}
	for _, pool := range snapshot.Pools {
		prepared := placement.Prepare(pool)
		s.pools, s.named[record.PoolRef(pool)] = append(s.pools, prepared), prepared
	}
	for _, runner := range snapshot.Runners {
		s.mention(runner.PoolRef())
		s.runners[runner.PoolRef()] = append(s.runners[runner.PoolRef()], runner)
	}
	for _, job := range snapshot.Jobs {
		if ref := QueuedIn(job); ref != (events.Ref{}) {
			s.mention(ref)
			s.queued[ref] = append(s.queued[ref], job)
		} else if prefix := TakenBy(job); prefix != "" {
			s.taken[prefix] = append(s.taken[prefix], job)
		}
	}
	return s
}

func (s *Index) mention(ref events.Ref) {
	if _, known := s.named[ref]; !known {
		s.named[ref] = nil
	}
}

// Names lists every pool, and every vanished one that a runner or a queued job still names.
func (s *Index) Names() []events.Ref { return slices.Collect(maps.Keys(s.named)) }

// Quotas implements View.
func (s *Index) Quotas() []*quota.Quota { return s.quotas }

// Pools implements View.
func (s *Index) Pools() []*placement.Pool { return s.pools }

// Pool implements View.
func (s *Index) Pool(ref events.Ref) *placement.Pool { return s.named[ref] }

// Runners implements View.
func (s *Index) Runners(ref events.Ref) []*record.Runner { return s.runners[ref] }

// QueuedJobs implements View.
func (s *Index) QueuedJobs(ref events.Ref) []*v1alpha1.WorkflowJob { return s.queued[ref] }

// TakenJobs implements View.
func (s *Index) TakenJobs(prefix string) []*v1alpha1.WorkflowJob { return s.taken[prefix] }

// WithHistories gives the index the forecasts' histories. Without them, a forecast is plain queue depth.
func (s *Index) WithHistories(histories Histories) *Index {
	s.histories = histories
	return s
}

// Histories implements View.
func (s *Index) Histories() Histories { return s.histories }

// Jobs implements View.
func (s *Index) Jobs() []*v1alpha1.WorkflowJob { return slices.Clone(s.jobs) }
