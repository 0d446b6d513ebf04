package placement

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// revisitAfter is how long a job that every pool has left untaken stays in each of them in turn.
const revisitAfter = 10 * time.Minute

// Move sends a queued job to another pool.
type Move struct {
	Job *v1alpha1.WorkflowJob
	To  *Pool
	// UntakenIn is set if the job moves because its pool's runners left it untaken. It is the job's new list.
	UntakenIn []string
	// Swap is true if the job takes the place of one that a runner of its pool took from the other.
	Swap bool
}

// MaySwapIn tells whether a queued job of another pool may be left to this pool's runners.
func (p *Pool) MaySwapIn(job *v1alpha1.WorkflowJob) bool {
	return job.Spec.ScaleSetJob == "" && p.Fit(&job.Spec) == Fits && !slices.Contains(job.Status.UntakenIn, p.Key())
}

// Mover finds other pools for the jobs of one pool, and gives none of them more than it has room for.
type Mover struct {
	from   *Pool
	others []*Pool
	room   Room
	left   map[*Pool]int
	// fitting is by kind of job. A burst has thousands of jobs but few kinds, and an install may have hundreds of pools.
	fitting map[string][]*Pool
}

// NewMover moves jobs away from a pool, which is nil if it is gone.
func NewMover(from *Pool, pools []*Pool, room Room) *Mover {
	others := slices.DeleteFunc(slices.Clone(pools), func(pool *Pool) bool { return from != nil && pool.Key() == from.Key() })
	return &Mover{from: from, others: others, room: room, left: map[*Pool]int{}, fitting: map[string][]*Pool{}}
}

// Spill moves the jobs that the pool has no runner for. A job never goes back to a pool that it
// spilled from, unless the one it is in can never serve it: waiting there would strand it.
func (m *Mover) Spill(jobs []*v1alpha1.WorkflowJob) (moves []Move) {
	for _, job := range jobs {
		to := m.take(job, func(pool *Pool) bool {
			return !slices.Contains(job.Status.LeftPools, pool.Key()) || m.from == nil || !m.from.open() || m.from.Fit(&job.Spec) != Fits
		})
		if to != nil {
			moves = append(moves, Move{Job: job, To: to})
		}
	}
	return moves
}

// PassOn moves the jobs that the pool's idle runners leave untaken, since they may be meant for another
// runner group. A job that has been everywhere keeps going round, slowly: GitHub may release it at any
// time, and only one of the pools may be allowed to run it.
func (m *Mover) PassOn(jobs []*v1alpha1.WorkflowJob, now time.Time) (moves []Move) {
	for _, job := range jobs {
		tried := job.Status.UntakenIn
		to := m.take(job, func(pool *Pool) bool { return !slices.Contains(tried, pool.Key()) })
		for i := 0; to == nil && i < len(tried) && now.Sub(record.ArrivedAt(job)) >= revisitAfter; i++ {
			to = m.take(job, func(pool *Pool) bool { return pool.Key() == tried[i] })
		}
		if to == nil {
			continue
		}
		tried = withLast(tried, m.from.Key())
		// GitHub will most likely hold the job there too, so a held matrix is not worth a runner for each job again.
		if m.from.sameGroup(to) {
			tried = withLast(tried, to.Key())
		}
		moves = append(moves, Move{Job: job, To: to, UntakenIn: tried})
	}
	return moves
}

// take uses up one place in the best pool that fits the job, is allowed and has room.
func (m *Mover) take(job *v1alpha1.WorkflowJob, allowed func(*Pool) bool) *Pool {
	if len(m.others) == 0 {
		return nil
	}
	kind := fmt.Sprintf("%s %s %q", job.Spec.Host, job.Spec.Repository, job.Spec.Labels)
	if _, known := m.fitting[kind]; !known {
		m.fitting[kind] = Fitting(m.others, &job.Spec)
	}
	for _, pool := range m.fitting[kind] {
		// A scale set that can run the job needs no record of it.
		if !pool.TakesWebhooks() || !allowed(pool) {
			continue
		}
		if _, known := m.left[pool]; !known {
			m.left[pool] = m.room(pool)
		}
		if m.left[pool] > 0 {
			m.left[pool]--
			return pool
		}
	}
	return nil
}

// sameGroup tells whether the runners of both pools are sure to be in one runner group.
func (p *Pool) sameGroup(other *Pool) bool {
	return p.Scope == other.Scope && strings.EqualFold(p.Spec.GitHub.RunnerGroup, other.Spec.GitHub.RunnerGroup) &&
		len(p.Spec.Repositories)+len(other.Spec.Repositories) == 0
}

func withLast(keys []string, last string) []string {
	return append(slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key == last }), last)
}

// Apply gives the job's record as it is after the move.
func (m Move) Apply(now time.Time) *v1alpha1.WorkflowJob {
	job := m.Job.DeepCopy()
	// A swap keeps the time of arrival, or a job that neither pool may run would never count as untaken.
	if m.Swap {
		job.Status.Pool = m.To.Key()
		return job
	}
	if m.UntakenIn != nil {
		job.Status.UntakenIn = m.UntakenIn
	} else if job.Status.Pool != "" && !slices.Contains(job.Status.LeftPools, job.Status.Pool) {
		job.Status.LeftPools = append(job.Status.LeftPools, job.Status.Pool)
	}
	job.Status.Pool, job.Status.MovedAt = m.To.Key(), new(metav1.NewMicroTime(now))
	return job
}
