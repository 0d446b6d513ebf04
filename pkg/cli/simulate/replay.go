package simulate

import (
	"container/heap"
	"context"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/forecast"
	"startline.dev/startline/pkg/core/quota"
)

// patience is how long jobs wait while nothing runs before they count as never served.
// It outlasts a weekly schedule.
const patience = 8 * 24 * time.Hour

// sweepInterval is how often a forecast learns, as it does in a cluster.
const sweepInterval = time.Minute

// replay is some pools in a world with no faults and no delay but a runner's start-up.
type replay struct {
	trace   Trace
	needs   needs
	startup time.Duration
	pools   []*pool
	quotas  []*quota.Quota
	// route gives the pool for a job's label, or nil if the job runs elsewhere.
	route func(label string) *pool

	now time.Time
	// nextSweep is zero unless a pool has a forecast.
	nextSweep time.Time
	// nextRoot indexes needs.roots.
	nextRoot int
	agenda   agenda
	// heard are the jobs that a forecast may still need to know.
	heard []*forecast.Job
	// lastActive is when a job last arrived or ended.
	lastActive time.Time
}

// job is a job of the trace that has arrived.
type job struct {
	forecast.Job
	index int
	pool  *pool
	// due is when the job ends, or starts if it still waits elsewhere.
	due time.Time
	// record is made when the counting rule first needs it.
	record *v1alpha1.WorkflowJob
}

// agenda is a heap of the jobs that are due at a known time.
type agenda []*job

func (a agenda) Len() int { return len(a) }
func (a agenda) Less(i, j int) bool {
	return a[i].due.Before(a[j].due) || a[i].due.Equal(a[j].due) && a[i].index < a[j].index
}
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(j any)   { *a = append(*a, j.(*job)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

func newReplay(specs []*v1alpha1.RunnerPool, trace Trace, needs needs, startup time.Duration) *replay {
	r := &replay{trace: trace, needs: needs, startup: startup, lastActive: trace.Start}
	for _, spec := range specs {
		p := startPool(r, spec)
		if r.pools = append(r.pools, p); p.history != nil {
			r.nextSweep = trace.Start.Truncate(sweepInterval).Add(sweepInterval)
		}
	}
	return r
}

// runWhile handles one moment after another, as long as there is one that is wanted.
func (r *replay) runWhile(ctx context.Context, wanted func(next time.Time) bool) error {
	for next := r.nextMoment(); !next.IsZero() && wanted(next); next = r.nextMoment() {
		if err := ctx.Err(); err != nil {
			return err
		}
		r.now = next
		r.advanceJobs()
		for _, p := range r.pools {
			p.assignJobs()
		}
		if r.now.Equal(r.nextSweep) {
			r.sweep()
		}
		r.countPools()
	}
	return nil
}

// unfinished tells whether a job may still run at a later moment.
func (r *replay) unfinished(next time.Time) bool {
	return r.nextRoot < len(r.needs.roots) || len(r.agenda) > 0 ||
		next.Sub(r.lastActive) < patience && slices.ContainsFunc(r.pools, func(p *pool) bool { return len(p.queue) > 0 })
}

func (r *replay) nextMoment() time.Time {
	next := earliest(r.nextSweep, r.nextArrival())
	if len(r.agenda) > 0 {
		next = earliest(next, r.agenda[0].due)
	}
	for _, p := range r.pools {
		next = earliest(next, p.nextMoment())
	}
	return next
}

// earliest ignores a zero time, which means "never".
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (r *replay) nextArrival() time.Time {
	if r.nextRoot == len(r.needs.roots) {
		return time.Time{}
	}
	return r.trace.Start.Add(r.trace.Jobs[r.needs.roots[r.nextRoot]].Arrival)
}

func (r *replay) advanceJobs() {
	for at := r.nextArrival(); !at.IsZero() && !at.After(r.now); at = r.nextArrival() {
		r.arrive(r.needs.roots[r.nextRoot])
		r.nextRoot++
	}
	for len(r.agenda) > 0 && !r.agenda[0].due.After(r.now) {
		j := heap.Pop(&r.agenda).(*job)
		if j.StartedAt.IsZero() {
			r.start(j)
			continue
		}
		j.DoneAt, r.lastActive = r.now, r.now
		if j.pool != nil {
			j.pool.busy--
		}
		for _, follower := range r.needs.followers[j.index] {
			r.arrive(follower)
		}
	}
}

func (r *replay) arrive(index int) {
	row := &r.trace.Jobs[index]
	j := &job{Job: forecast.Job{QueuedAt: r.now}, index: index, pool: r.route(row.Label)}
	r.lastActive = r.now
	if j.pool != nil {
		j.Pool, j.pool.queue = j.pool.key, append(j.pool.queue, j)
	} else {
		j.due = r.now.Add(row.Wait)
		heap.Push(&r.agenda, j)
	}
	if r.nextSweep.IsZero() {
		return
	}
	if row.Name != "" {
		j.Run, j.Name, j.Kind = row.Run, row.Name, forecast.KindOf(&v1alpha1.WorkflowJobSpec{Name: row.Name})
	}
	r.heard = append(r.heard, &j.Job)
}

func (r *replay) start(j *job) {
	j.StartedAt, j.due, j.record = r.now, r.now.Add(r.trace.Jobs[j.index].Duration), nil
	heap.Push(&r.agenda, j)
}

// sweep lets the forecasts learn. It then drops the jobs that can teach no more, and those in a queue so
// long that they would make every count slow.
func (r *replay) sweep() {
	for _, p := range r.pools {
		p.learn()
	}
	learned, backlog := r.now.Add(-2*forecast.Settle), r.now.Add(-time.Hour)
	r.heard = slices.DeleteFunc(r.heard, func(j *forecast.Job) bool {
		over := j.DoneAt
		if j.Run == 0 {
			over = j.StartedAt
		}
		return !over.IsZero() && over.Before(learned) || j.StartedAt.IsZero() && j.QueuedAt.Before(backlog)
	})
	r.nextSweep = r.now.Add(sweepInterval)
}
