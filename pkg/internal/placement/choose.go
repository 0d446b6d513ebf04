package placement

import (
	"cmp"
	"fmt"
	"slices"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/internal/record"
)

// Room tells how many more jobs a pool can take now: none if it is full, failing, paused or deleted.
type Room func(*Pool) int

// Fitting lists the pools that can serve a job, best first: the highest priority, then the fewest
// extra labels, then the name.
func Fitting(pools []*Pool, job *v1alpha1.WorkflowJobSpec) []*Pool {
	var fitting []*Pool
	for _, pool := range pools {
		if pool.Fit(job) == Fits {
			fitting = append(fitting, pool)
		}
	}
	slices.SortFunc(fitting, func(a, b *Pool) int {
		return cmp.Or(
			cmp.Compare(b.Spec.Priority, a.Spec.Priority),
			cmp.Compare(len(a.labels), len(b.labels)),
			cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Namespace, b.Namespace),
		)
	})
	return fitting
}

// Choose picks the pool for a new job: the best that has room, else the best that is open, else the best.
// It is nil if no pool fits.
func Choose(pools []*Pool, job *v1alpha1.WorkflowJobSpec, room Room) *Pool {
	fitting := Fitting(pools, job)
	if len(fitting) == 0 {
		return nil
	}
	if len(fitting) > 1 {
		for _, wanted := range []func(*Pool) bool{func(p *Pool) bool { return room(p) > 0 }, (*Pool).open} {
			if i := slices.IndexFunc(fitting, wanted); i >= 0 {
				return fitting[i]
			}
		}
	}
	return fitting[0]
}

func (p *Pool) open() bool { return !p.Spec.Paused && p.DeletionTimestamp == nil }

// Key is the pool's name as a job's status holds it.
func (p *Pool) Key() string { return record.PoolRef(p.RunnerPool).String() }

// Move sends a queued job to another pool.
type Move struct {
	Job *v1alpha1.WorkflowJob
	To  *Pool
}

// Spill finds a pool with room for each job that its own pool, from, has no runner for. from is nil if
// it is gone. A job never goes back to a pool that it left, unless the one it is in can never serve
// it: waiting there would strand it.
func Spill(from *Pool, jobs []*v1alpha1.WorkflowJob, pools []*Pool, room Room) []Move {
	var others []*Pool
	left := map[*Pool]int{}
	roomIn := func(pool *Pool) int {
		if _, known := left[pool]; !known {
			left[pool] = room(pool)
		}
		return left[pool]
	}
	for _, pool := range pools {
		if from == nil || pool.Key() != from.Key() {
			others = append(others, pool)
		}
	}
	if len(others) == 0 {
		return nil
	}
	var moves []Move
	// A burst has thousands of jobs but few kinds, and an install may have hundreds of pools.
	fitting := map[string][]*Pool{}
	for _, job := range jobs {
		kind := fmt.Sprintf("%s %s %q", job.Spec.Host, job.Spec.Repository, job.Spec.Labels)
		if _, known := fitting[kind]; !known {
			fitting[kind] = Fitting(others, &job.Spec)
		}
		stranded := from == nil || !from.open() || from.Fit(&job.Spec) != Fits
		for _, pool := range fitting[kind] {
			if (stranded || !slices.Contains(job.Status.LeftPools, pool.Key())) && roomIn(pool) > 0 {
				left[pool]--
				moves = append(moves, Move{Job: job, To: pool})
				break
			}
		}
	}
	return moves
}

// Apply gives the job's record as it is after the move.
func (m Move) Apply() *v1alpha1.WorkflowJob {
	job := m.Job.DeepCopy()
	if job.Status.Pool != "" && !slices.Contains(job.Status.LeftPools, job.Status.Pool) {
		job.Status.LeftPools = append(job.Status.LeftPools, job.Status.Pool)
	}
	job.Status.Pool = m.To.Key()
	return job
}
