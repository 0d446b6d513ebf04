package overview

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
)

// WaitWindow is how far back waits are counted. Every job that started within it still has its record.
const WaitWindow = 15 * time.Minute

// Pool sums up one pool. Its counts are those that score last stored.
type Pool struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Ready     bool   `json:"ready"`
	// Reason and Message say why the pool is not ready.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`

	Queued       int32  `json:"queued"`
	Starting     int32  `json:"starting"`
	Idle         int32  `json:"idle"`
	Busy         int32  `json:"busy"`
	Retiring     int32  `json:"retiring"`
	Target       int32  `json:"target"`
	TargetReason string `json:"targetReason"`

	// The limits are those in force, which Schedule may have set.
	MinRunners      int    `json:"minRunners"`
	MinTotalRunners int    `json:"minTotalRunners"`
	MaxRunners      int    `json:"maxRunners"`
	Schedule        string `json:"schedule,omitempty"`

	LastCrash *Crash `json:"lastCrash,omitempty"`
	// UnmatchedJobs are some of the jobs in the pool's scope that no pool fits.
	UnmatchedJobs []v1alpha1.UnmatchedJob `json:"unmatchedJobs,omitempty"`
	ScaleSet      *ScaleSet               `json:"scaleSet,omitempty"`

	// Wait is nil if no job has started lately.
	Wait    *Wait    `json:"wait,omitempty"`
	Runners []Runner `json:"runners,omitempty"`
}

// Wait describes the time from queued to started, of the jobs that started within WaitWindow.
type Wait struct {
	Jobs int     `json:"jobs"`
	P50  float64 `json:"p50Seconds"`
	P95  float64 `json:"p95Seconds"`
	Max  float64 `json:"maxSeconds"`
}

// Runner is a runner that holds a slot.
type Runner struct {
	Name        string               `json:"name"`
	Phase       v1alpha1.RunnerPhase `json:"phase"`
	RequestedAt time.Time            `json:"requestedAt"`
	Node        string               `json:"node,omitempty"`
	// Reason and Message say what the runner waits for, or why it is retiring.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Record names the WorkflowJob that the runner took. Job is nil if that cannot be read.
	Record string                    `json:"jobRecord,omitempty"`
	Job    *v1alpha1.WorkflowJobSpec `json:"job,omitempty"`
}

// ReasonUncounted is the Reason of a pool whose spec is newer than its status.
const ReasonUncounted = "Uncounted"

// Problem is why a pool is not ready, by its stored status, or nil.
func Problem(pool *v1alpha1.RunnerPool) *v1alpha1.Problem {
	condition := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case condition == nil || pool.Status.ObservedGeneration != pool.Generation:
		return &v1alpha1.Problem{Reason: ReasonUncounted, Cause: "startline has not seen this version of the pool yet.", Fix: "If that lasts, run `startline doctor`."}
	case condition.Status == metav1.ConditionTrue:
		return nil
	}
	return cmp.Or(pool.Status.Problem, &v1alpha1.Problem{Reason: condition.Reason, Cause: condition.Message})
}

// Summarise sums up a pool, without its runners.
func (r *Records) Summarise(pool *v1alpha1.RunnerPool) Pool {
	status, limits := pool.Status, scaling.Limits(pool, r.Now)
	summary := Pool{
		Namespace: pool.Namespace, Name: pool.Name, Ready: true,
		Queued: status.Queued, Starting: status.Starting, Idle: status.Idle, Busy: status.Busy, Retiring: status.Retiring,
		Target: status.Target, TargetReason: status.TargetReason,
		MinRunners: limits.MinRunners, MinTotalRunners: limits.MinTotalRunners, MaxRunners: limits.MaxRunners, Schedule: limits.Schedule,
		UnmatchedJobs: status.UnmatchedJobs,
		ScaleSet:      r.ScaleSet(pool), Wait: r.wait(pool), LastCrash: r.LastCrash(pool),
	}
	if problem := cmp.Or(r.Polling(pool).Problem, Problem(pool)); problem != nil {
		summary.Ready, summary.Reason, summary.Message = false, problem.Reason, problem.Message()
	}
	return summary
}

// wait goes by whose runner took the job, which may not be the pool that counted it.
func (r *Records) wait(pool *v1alpha1.RunnerPool) *Wait {
	var waits []float64
	own := record.Prefix(pool)
	for _, job := range r.Jobs {
		wait, known := record.Wait(job)
		if prefix, _ := record.SplitTicket(job.Status.Runner); prefix == own && known && r.Now.Sub(job.Status.StartedAt.Time) <= WaitWindow {
			waits = append(waits, wait.Round(time.Millisecond).Seconds())
		}
	}
	if len(waits) == 0 {
		return nil
	}
	slices.Sort(waits)
	return &Wait{Jobs: len(waits), P50: record.Percentile(waits, 50), P95: record.Percentile(waits, 95), Max: record.Percentile(waits, 100)}
}

// LiveRunners lists a pool's runners with their jobs, oldest first.
func (r *Records) LiveRunners(pool *v1alpha1.RunnerPool) []Runner {
	jobs := make(map[string]*v1alpha1.WorkflowJobSpec, len(r.Jobs))
	for _, job := range r.Jobs {
		jobs[job.Name] = &job.Spec
	}
	live := slices.DeleteFunc(slices.Clone(r.Runners), func(runner *record.Runner) bool {
		return !runner.Live() || runner.PoolRef() != record.PoolRef(pool)
	})
	slices.SortFunc(live, func(a, b *record.Runner) int { return cmp.Compare(a.Number(), b.Number()) })
	var runners []Runner
	for _, runner := range live {
		runners = append(runners, Runner{
			Name: runner.Name, Phase: runner.Phase, RequestedAt: runner.RequestedAt, Node: runner.Node,
			Reason: string(cmp.Or(runner.Waiting, runner.Reason)), Message: runner.Message, Record: runner.Job, Job: jobs[runner.Job],
		})
	}
	return runners
}
