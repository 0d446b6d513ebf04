package simulate

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
)

// patience is how long jobs wait in a pool where nothing runs before they count as never served.
// It outlasts a weekly schedule.
const patience = 8 * 24 * time.Hour

// Sample is a pool's state from one moment until the next sample.
type Sample struct {
	At                           time.Duration
	Queued, Starting, Idle, Busy int
	Target                       int
}

// Runners counts the runners in any phase.
func (s Sample) Runners() int { return s.Starting + s.Idle + s.Busy }

// Jobs counts the queued and the running jobs.
func (s Sample) Jobs() int { return s.Queued + s.Busy }

// replay is one pool in a world with no faults and no delay but a runner's start-up.
type replay struct {
	pool    *v1alpha1.RunnerPool
	trace   Trace
	startup time.Duration
	// ceiling is the highest maxRunners of any schedule.
	ceiling int

	now, nextCount time.Time
	runners        []*record.Runner
	// ends holds when each busy runner's job ends, and running its record.
	ends    map[*record.Runner]time.Time
	running map[*record.Runner]*v1alpha1.WorkflowJob
	queue   []*v1alpha1.WorkflowJob
	// lastActive is when a job last arrived or ran.
	lastActive time.Time

	waits   []time.Duration
	samples []Sample
}

// newReplay starts early enough for standby runners to be ready when the trace begins.
func newReplay(pool *v1alpha1.RunnerPool, trace Trace, startup time.Duration) *replay {
	pool = pool.DeepCopy()
	pool.UID, pool.Status, pool.DeletionTimestamp = "00000", v1alpha1.RunnerPoolStatus{}, nil
	// Every job of the trace is this pool's.
	pool.Spec.GitHub.URL, pool.Spec.Repositories = "https://github.com/trace", nil
	for i := range pool.Spec.Metrics {
		pool.Spec.Metrics[i].RepositoryNames = nil
	}
	r := &replay{
		pool: pool, trace: trace, startup: startup, nextCount: trace.Start.Add(-startup), lastActive: trace.Start,
		ends: map[*record.Runner]time.Time{}, running: map[*record.Runner]*v1alpha1.WorkflowJob{},
	}
	r.ceiling = scaling.Limits(&v1alpha1.RunnerPool{Spec: v1alpha1.RunnerPoolSpec{MaxRunners: pool.Spec.MaxRunners}}, trace.Start).MaxRunners
	for _, schedule := range pool.Spec.Schedules {
		if schedule.MaxRunners != nil {
			r.ceiling = max(r.ceiling, int(*schedule.MaxRunners))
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
		r.endJobs()
		r.queueArrivals()
		r.assignJobs()
		r.count()
	}
	return nil
}

// unfinished tells whether a job may still run at a later moment.
func (r *replay) unfinished(next time.Time) bool {
	return r.arrived() < len(r.trace.Jobs) || len(r.ends) > 0 || len(r.queue) > 0 && next.Sub(r.lastActive) < patience
}

func (r *replay) arrived() int { return len(r.waits) + len(r.queue) }

func (r *replay) nextMoment() time.Time {
	next := r.nextCount
	consider := func(at time.Time) {
		if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	if i := r.arrived(); i < len(r.trace.Jobs) {
		consider(r.trace.Start.Add(r.trace.Jobs[i].Arrival))
	}
	for _, runner := range r.runners {
		if runner.Pending() {
			consider(runner.RequestedAt.Add(r.startup))
		} else if end, busy := r.ends[runner]; busy {
			consider(end)
		}
	}
	return next
}

func (r *replay) endJobs() {
	r.runners = slices.DeleteFunc(r.runners, func(runner *record.Runner) bool {
		if end, busy := r.ends[runner]; !busy || end.After(r.now) {
			return false
		}
		delete(r.ends, runner)
		delete(r.running, runner)
		r.lastActive = r.now
		return true
	})
}

func (r *replay) queueArrivals() {
	for i := r.arrived(); i < len(r.trace.Jobs) && !r.trace.Start.Add(r.trace.Jobs[i].Arrival).After(r.now); i++ {
		job := &v1alpha1.WorkflowJob{Status: v1alpha1.WorkflowJobStatus{Pool: record.PoolRef(r.pool).String()}}
		spec := v1alpha1.WorkflowJobSpec{Host: "github.com", ID: int64(i), Repository: "trace/trace", Labels: placement.Labels(r.pool)}
		record.Advance(job, record.JobUpdate{Job: spec, Phase: v1alpha1.JobQueued}, r.now)
		r.queue, r.lastActive = append(r.queue, job), r.now
	}
}

// assignJobs gives the oldest jobs to the oldest idle runners.
func (r *replay) assignJobs() {
	for _, runner := range r.runners {
		if runner.Pending() && !runner.RequestedAt.Add(r.startup).After(r.now) {
			runner.Phase, runner.RunningAt = v1alpha1.RunnerIdle, r.now
		}
		if runner.Phase != v1alpha1.RunnerIdle || len(r.queue) == 0 {
			continue
		}
		job := r.queue[0]
		r.queue = r.queue[1:]
		record.Advance(job, record.JobUpdate{Phase: v1alpha1.JobStarted, Runner: runner.Name}, r.now)
		runner.Claim(job.Name, r.now)
		runner.Occupy(r.now)
		r.ends[runner], r.running[runner] = r.now.Add(r.trace.Jobs[job.Spec.ID].Duration), job
		r.waits = append(r.waits, r.now.Sub(record.QueuedAt(job)))
	}
}

// count runs the rule, and does what it says at once.
func (r *replay) count() {
	// Jobs beyond the maximum change no decision, and would make a long queue quadratic.
	jobs := slices.Clone(r.queue[:min(len(r.queue)-1, r.ceiling)+1])
	for _, job := range r.running {
		jobs = append(jobs, job)
	}
	decision := scaling.Decide(scaling.Input{Pool: r.pool, Jobs: jobs, Runners: r.runners, Now: r.now})
	r.pool.Status, r.nextCount = decision.Status, decision.NextAt
	for _, retirement := range decision.Retire {
		retirement.Runner.Retire(retirement.Reason, retirement.Message, r.now)
	}
	r.runners = slices.DeleteFunc(r.runners, (*record.Runner).Ending)
	for _, name := range decision.Create {
		runner := &record.Runner{ObjectMeta: metav1.ObjectMeta{Name: name}, Phase: v1alpha1.RunnerRequested, RequestedAt: r.now}
		runner.Register(runner.Number(), "", "", r.now)
		r.runners = append(r.runners, runner)
		// With one view and no lag, the floor can stand in for tombstones.
		r.pool.Status.Floor = runner.Number() + 1
	}
	r.sample()
}

func (r *replay) sample() {
	s := Sample{At: r.now.Sub(r.trace.Start), Queued: len(r.queue), Busy: len(r.ends), Target: int(r.pool.Status.Target)}
	for _, runner := range r.runners {
		if runner.Pending() {
			s.Starting++
		}
	}
	s.Idle = len(r.runners) - s.Starting - s.Busy
	r.samples = append(r.samples, s)
}
