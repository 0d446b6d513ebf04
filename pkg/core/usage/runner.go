package usage

import (
	"cmp"
	"math"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

// newsTime is how long a Finished runner waits for the news of its job's end.
const newsTime = 5 * time.Minute

// Runner is a runner, with the record of the job that it took, if there is one.
type Runner struct {
	*record.Runner
	Record *v1alpha1.WorkflowJob
}

// Join finds each runner's job.
func Join(runners []*record.Runner, jobs []*v1alpha1.WorkflowJob) []Runner {
	byRunner, byName := map[string][]*v1alpha1.WorkflowJob{}, map[string]*v1alpha1.WorkflowJob{}
	for _, job := range jobs {
		byRunner[job.Status.Runner], byName[job.Name] = append(byRunner[job.Status.Runner], job), job
	}
	joined := make([]Runner, len(runners))
	for i, runner := range runners {
		joined[i].Runner = runner
		for _, job := range byRunner[runner.Name] {
			if runner.Took(job) && (joined[i].Record == nil || job.Name == runner.Job) {
				joined[i].Record = job
			}
		}
		if claimed := byName[runner.Job]; claimed != nil && joined[i].Record == nil && claimed.Status.Runner != runner.Name {
			// GitHub has since given the job to another runner, which it counts for.
			unclaimed := *runner
			unclaimed.BusyAt = time.Time{}
			joined[i].Runner = &unclaimed
		}
	}
	return joined
}

func (r Runner) hadJob() bool { return r.Record != nil || !r.BusyAt.IsZero() }

// Settled tells whether the runner's usage is final.
func (r Runner) Settled(now time.Time) bool {
	switch {
	case r.Live():
		return false
	case r.Record != nil && r.Record.Phase() == v1alpha1.JobDone, !r.hadJob() && r.Deregistered:
		return true
	}
	return now.Sub(r.FinishedAt) >= newsTime
}

// span gives when the runner began to run, when its job did, and when both ended. With no job, the last two are equal.
func (r Runner) span(now time.Time) (running, busy, end time.Time) {
	end = cmp.Or(r.ExitedAt, r.FinishedAt, now)
	busy = cmp.Or(r.BusyAt, end)
	if r.Record != nil {
		queued, started, _ := record.Times(r.Record)
		// If its start was never heard of, the job began once both it and the runner were there.
		busy = latest(cmp.Or(started, latest(queued, cmp.Or(r.RunningAt, r.RegisteredAt))), r.RequestedAt)
	}
	busy = earliest(busy, end)
	return earliest(cmp.Or(r.RunningAt, busy), busy), busy, end
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Finished describes the job of a Finished runner, or gives nil if it had none.
func (r Runner) Finished() *events.FinishedJob {
	if r.Live() || !r.hadJob() {
		return nil
	}
	running, busy, end := r.span(r.FinishedAt)
	job := &events.FinishedJob{
		Pool: r.PoolRef(), Runner: r.Name, Node: r.Node, Repository: Unknown, Workflow: Unknown, StartedAt: busy.UTC(), EndedAt: end.UTC(),
		Busy: r.during(end.Sub(busy)), Idle: r.during(busy.Sub(running)),
	}
	if r.Record != nil {
		describe(job, r.Record)
		if wait, known := record.Wait(r.Record); known {
			job.WaitSeconds = new(round(wait.Seconds()))
		}
	}
	// A runner that is removed after its job has succeeded has interrupted nothing.
	if r.Failed() && r.Reason != record.Lingering && job.Conclusion != "success" {
		job.Interruption = string(r.Reason)
	}
	return job
}

// Rows gives the runner's usage so far. Idle time is divided among its days, and a job counts on the day that it ends.
func (r Runner) Rows(now time.Time) (rows []Row) {
	pool := r.PoolRef().String()
	running, busy, _ := r.span(now)
	if oldest := now.Add(-Retention); running.Before(oldest) {
		running = oldest
	}
	for running.Before(busy) {
		until := earliest(running.Truncate(day).Add(day), busy)
		rows = append(rows, Row{Key{DayOf(running), pool, Idle, Idle}, Totals{Idle: r.during(until.Sub(running))}})
		running = until
	}
	if job := r.Finished(); job != nil {
		row := Row{Key{DayOf(job.EndedAt), pool, job.Repository, job.Workflow}, Totals{Jobs: 1, Busy: job.Busy}}
		if job.Interruption != "" {
			row.Interrupted = 1
		}
		if wait := job.WaitSeconds; wait != nil {
			row.Waits, row.WaitSeconds, row.MaxWaitSeconds = 1, *wait, *wait
		}
		rows = append(rows, row)
	}
	return rows
}

// during multiplies what the runner's pod requests by a time.
func (r Runner) during(d time.Duration) events.Usage {
	used := events.Usage{RunnerSeconds: round(d.Seconds())}
	for name, quantity := range r.Requested() {
		switch amount := quantity.AsApproximateFloat64() * d.Seconds(); {
		case name == corev1.ResourceCPU:
			used.CPUSeconds = round(amount)
		case name == corev1.ResourceMemory:
			used.MemoryGiBSeconds = round(amount / (1 << 30))
		case strings.HasSuffix(string(name), "/gpu"), name == "gpu.intel.com/i915", name == "gpu.intel.com/xe":
			used.GPUSeconds += round(amount)
		}
	}
	return used
}

// round keeps thousandths. An edited record may hold any quantity, and JSON has no infinity.
func round(n float64) float64 {
	if math.IsNaN(n) {
		return 0
	}
	return math.Round(min(max(n, 0), 1e15)*1000) / 1000
}
