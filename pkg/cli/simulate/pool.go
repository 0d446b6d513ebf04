package simulate

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/forecast"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/quota"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/core/scaling"
)

// Sample is a pool's state from one moment until the next sample.
type Sample struct {
	At                           time.Duration
	Queued, Starting, Idle, Busy int32
	Target                       int32
}

// Runners counts the runners in any phase.
func (s Sample) Runners() int { return int(s.Starting + s.Idle + s.Busy) }

// Jobs counts the queued and the running jobs.
func (s Sample) Jobs() int { return int(s.Queued + s.Busy) }

// pool is one pool of a replay.
type pool struct {
	*replay
	spec *v1alpha1.RunnerPool
	key  string
	// ceiling is the highest maxRunners of any schedule.
	ceiling int
	cost    quota.Amounts

	nextCount, requestedAt time.Time
	// free are the runners with no job, oldest first. Those with one are only counted.
	free  []*record.Runner
	busy  int
	queue []*job
	// history is nil if the pool has no forecast. used are the runners that it has yet to learn from.
	history *forecast.History
	used    []*record.Runner

	waits   []time.Duration
	samples []Sample
}

// startPool starts early enough for standby runners to be ready when the trace begins.
func startPool(r *replay, spec *v1alpha1.RunnerPool) *pool {
	spec = spec.DeepCopy()
	spec.UID, spec.Status, spec.DeletionTimestamp = "00000", v1alpha1.RunnerPoolStatus{}, nil
	// Every job that the pool is given fits it.
	spec.Spec.GitHub.URL, spec.Spec.Repositories = "https://github.com/trace", nil
	for i := range spec.Spec.Metrics {
		spec.Spec.Metrics[i].RepositoryNames = nil
	}
	if template := runnerpod.FindHookTemplate(spec); template != nil {
		spec.Status.JobPod = runnerpod.ReadJobPod(template.Text)
	}
	cost := quota.RunnerCost(runnerpod.Usage(spec))
	// The rule would hash the template at every count.
	spec.Spec.Template = nil
	p := &pool{replay: r, spec: spec, cost: cost, key: record.PoolRef(spec).String(), nextCount: r.trace.Start.Add(-r.startup)}
	p.ceiling = maxRunners(spec)
	for _, schedule := range spec.Spec.Schedules {
		if schedule.MaxRunners != nil {
			p.ceiling = max(p.ceiling, int(*schedule.MaxRunners))
		}
	}
	if scaling.Forecasts(spec) {
		p.history = &forecast.History{}
	}
	return p
}

// maxRunners is the pool's maximum outside its schedules.
func maxRunners(pool *v1alpha1.RunnerPool) int {
	return scaling.Limits(&v1alpha1.RunnerPool{Spec: v1alpha1.RunnerPoolSpec{MaxRunners: pool.Spec.MaxRunners}}, time.Time{}).MaxRunners
}

func (p *pool) nextMoment() time.Time {
	if i := slices.IndexFunc(p.free, (*record.Runner).Pending); i >= 0 {
		return earliest(p.nextCount, p.free[i].RequestedAt.Add(p.startup))
	}
	return p.nextCount
}

// assignJobs gives the oldest jobs to the oldest idle runners.
func (p *pool) assignJobs() {
	for _, runner := range p.free {
		if runner.Pending() && !runner.RequestedAt.Add(p.startup).After(p.now) {
			runner.Phase, runner.RunningAt = v1alpha1.RunnerIdle, p.now
		}
	}
	for len(p.queue) > 0 && len(p.free) > 0 && !p.free[0].Pending() {
		j, runner := p.queue[0], p.free[0]
		p.queue, p.free, p.busy = p.queue[1:], p.free[1:], p.busy+1
		runner.Occupy(p.now)
		p.remember(runner)
		p.waits = append(p.waits, p.now.Sub(j.QueuedAt))
		p.start(j)
	}
}

func (p *pool) remember(runner *record.Runner) {
	if p.history != nil {
		p.used = append(p.used, runner)
	}
}

func (p *pool) learn() {
	if p.history == nil {
		return
	}
	p.history.Learn(p.key, p.heard, slices.Concat(p.free, p.used), p.now)
	learned := p.now.Add(-forecast.Settle)
	p.used = slices.DeleteFunc(p.used, func(r *record.Runner) bool { return earliest(r.BusyAt, r.RetiredAt).Before(learned) })
}

func (p *pool) input(allowance *scaling.Allowance) scaling.Input {
	// Jobs beyond the maximum change no decision, and would make a long queue quadratic.
	jobs := make([]*v1alpha1.WorkflowJob, min(len(p.queue)-1, max(p.ceiling-p.busy, 0))+1)
	for i := range jobs {
		j := p.queue[i]
		if j.record == nil {
			j.record = &v1alpha1.WorkflowJob{Status: v1alpha1.WorkflowJobStatus{Pool: p.key}}
			spec := v1alpha1.WorkflowJobSpec{Host: "github.com", ID: int64(j.index), Repository: "trace/trace", Labels: placement.Labels(p.spec)[:1]}
			record.Advance(j.record, record.JobUpdate{Job: spec, Phase: v1alpha1.JobQueued}, j.QueuedAt)
		}
		jobs[i] = j.record
	}
	return scaling.Input{Pool: p.spec, Jobs: jobs, Runners: p.free, Quota: allowance, Busy: p.busy, History: p.history, Heard: p.heard, Now: p.now}
}

// count runs the rule, and does what it says at once.
func (p *pool) count(allowance *scaling.Allowance) (retired bool) {
	decision := scaling.Decide(p.input(allowance))
	p.spec.Status, p.nextCount = decision.Status, decision.NextAt
	for _, retirement := range decision.Retire {
		retirement.Runner.Retire(retirement.Reason, retirement.Message, p.now)
		p.remember(retirement.Runner)
	}
	p.free = slices.DeleteFunc(p.free, (*record.Runner).Ending)
	for _, name := range decision.Create {
		runner := &record.Runner{ObjectMeta: metav1.ObjectMeta{Name: name}, Phase: v1alpha1.RunnerRequested, RequestedAt: p.now}
		runner.Register(runner.Number(), "", "", p.now)
		p.free, p.requestedAt = append(p.free, runner), p.now
		// With one view and no lag, the floor can stand in for tombstones.
		p.spec.Status.Floor = runner.Number() + 1
	}
	p.sample()
	return len(decision.Retire) > 0
}

func (p *pool) sample() {
	s := Sample{Queued: int32(len(p.queue)), Busy: int32(p.busy), Target: p.spec.Status.Target}
	for _, runner := range p.free {
		if runner.Pending() {
			s.Starting++
		} else {
			s.Idle++
		}
	}
	if n := len(p.samples); n > 0 {
		if s.At = p.samples[n-1].At; s == p.samples[n-1] {
			return
		}
	}
	s.At = p.now.Sub(p.trace.Start)
	p.samples = append(p.samples, s)
}
