package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/core/text"
)

const (
	// handOver is how long GitHub may take to give a job to an online runner.
	handOver = 15 * time.Second
	// connecting is how long a running container may take to come online.
	connecting = time.Minute

	shareFix = "Wait, or add another App or another user's token to spec.github.credentials, to share the load."
	heldFix  = "Look for max-parallel, a concurrency group, runs-on.group, or a runner group that is limited to other workflows. If there is none, cancel the job and run it again."
)

// podCauses are the reasons for which a runner's pod cannot be made or started.
var podCauses = map[record.Reason]struct {
	cause Cause
	says  string
}{
	record.Unschedulable:     {Unschedulable, "No node can take the runner's pod"},
	record.ImagePull:         {ImagePull, "The runner's image cannot be pulled"},
	record.QuotaExceeded:     {QuotaExceeded, "A ResourceQuota refuses the runner's pod"},
	record.PodRefused:        {PodRefused, "The API server refuses the runner's pod"},
	record.ContainerConfig:   {ContainerConfig, "The runner's container cannot be created"},
	record.ContainerCrashing: {ContainerConfig, "A container that the runner waits for keeps crashing"},
	record.PodSetupFailed:    {ContainerConfig, "The kubelet cannot set up the runner's pod"},
	record.PodCreationFailed: {PodRefused, "The API server fails to create the runner's pod"},
}

// inPool explains a queued job that its pool can serve. The first cause that applies is the most direct.
func (q *joinedJob) inPool() Diagnosis {
	for _, cause := range []func() *Diagnosis{q.closed, q.podProblem, q.unregistered, q.untaken, q.notReady, q.starting, q.full, q.awaitsShare} {
		if v := cause(); v != nil {
			return *v
		}
	}
	return q.noRunnerYet()
}

func (q *joinedJob) closed() *Diagnosis {
	switch {
	case q.pool.DeletionTimestamp != nil:
		return &Diagnosis{Cause: PoolDeleted, Message: fmt.Sprintf("Pool %s is being deleted, and starts no runner.", q.pool.Name), Fix: "Create another pool with the job's labels."}
	case q.pool.Spec.Paused:
		return &Diagnosis{Cause: PoolPaused, Message: fmt.Sprintf("Pool %s is paused, and starts no runner.", q.pool.Name), Fix: "Resume it:", Command: poolCommand("resume", q.pool)}
	}
	return nil
}

// podProblem looks at the job's runner or, if it has none, at the last in line, which holds it up too.
func (q *joinedJob) podProblem() *Diagnosis {
	runner := q.runner
	if runner == nil && len(q.queue.free) > 0 {
		runner = q.queue.free[len(q.queue.free)-1]
	}
	if runner == nil || !runner.Pending() {
		return nil
	}
	reason, message := runner.Waiting, runner.Message
	if pod := q.Pods[runner.Ref()]; pod != nil {
		if state := podstate.Read(pod, q.Now); !state.Ended && state.Reason != "" {
			reason, message = state.Reason, state.Message
		}
	}
	known, ok := podCauses[reason]
	if !ok {
		return nil
	}
	v := &Diagnosis{Cause: known.cause, Message: known.says + ": " + text.Sentence(message), Fix: scaling.Fix(reason), Command: editCommand(q.pool)}
	switch reason {
	case record.Unschedulable, record.ContainerCrashing, record.PodSetupFailed:
		v.Command = fmt.Sprintf("kubectl describe -n %s pod %s", runner.Namespace, runner.Name)
	case record.QuotaExceeded:
		v.Command = fmt.Sprintf("kubectl describe -n %s resourcequota", runner.Namespace)
	}
	return v
}

// unregistered covers a runner that needs GitHub, while every credential of the pool must wait.
func (q *joinedJob) unregistered() *Diagnosis {
	if q.runner == nil || q.runner.Phase != v1alpha1.RunnerRequested {
		return nil
	}
	var ends []time.Time
	for _, credential := range q.pool.Spec.GitHub.Credentials {
		ends = append(ends, q.LimitedUntil[credential])
	}
	until := time.Time{}
	if len(ends) > 0 {
		until = slices.MinFunc(ends, time.Time.Compare)
	}
	if access := q.pool.Status.Access; !until.After(q.Now) && access != nil && access.RateLimitedUntil != nil {
		until = access.RateLimitedUntil.Time
	}
	if !until.After(q.Now) {
		return nil
	}
	return new(q.rateLimited(until))
}

func (q *joinedJob) rateLimited(until time.Time) Diagnosis {
	return Diagnosis{
		Cause: RateLimited, Until: until, Message: "GitHub's rate limit is spent, so no runner can register until " + q.until(until) + ".",
		Fix: shareFix,
	}
}

// untaken covers a job beside a runner whose container runs.
func (q *joinedJob) untaken() *Diagnosis {
	r := q.runner
	if r == nil || r.Phase != v1alpha1.RunnerIdle {
		return nil
	}
	online, asked := q.Online[r.Ref()]
	if !asked {
		online = r.Listening()
	}
	since := slices.MaxFunc([]time.Time{r.RunningAt, q.queuedAt()}, time.Time.Compare)
	switch {
	case online && (q.queue.held[q.Record] || q.Now.Sub(since) >= handOver):
		return &Diagnosis{
			Cause: HeldByGitHub, Fix: heldFix,
			Message: fmt.Sprintf("GitHub itself holds the job back: runner %s is online with the job's labels, and has not been given it for %s.", r.Name, q.age(since)),
		}
	case !online && (r.ConnectError != "" || (asked || !r.OfflineSince.IsZero()) && q.Now.Sub(r.RunningAt) >= connecting):
		return &Diagnosis{
			Cause: RunnerOffline, Message: fmt.Sprintf("Runner %s has run for %s, but GitHub does not see it online.", r.Name, q.age(r.RunningAt)),
			Fix: scaling.Fix(record.NeverOnline), Command: fmt.Sprintf("kubectl logs -n %s %s -c runner", r.Namespace, r.Name),
		}
	}
	return nil
}

// notReady covers a pool that tries one runner at a time, or none.
func (q *joinedJob) notReady() *Diagnosis {
	problem := q.queue.Status.Problem
	if problem == nil || slices.Contains([]string{scaling.ReasonRateLimited, scaling.ReasonInvalidPolicy, scaling.ReasonChecking}, problem.Reason) {
		return nil
	}
	cause, fix := text.Sentence(problem.Cause), cmp.Or(problem.Fix, "Correct the pool, or its credential.")
	if !q.queue.BackingOff {
		if q.runner != nil && q.runner.Phase != v1alpha1.RunnerRequested {
			return nil
		}
		return &Diagnosis{Cause: PoolNotReady, Message: fmt.Sprintf("Pool %s cannot start runners (%s): %s", q.pool.Name, problem.Reason, cause), Fix: fix}
	}
	v := &Diagnosis{Cause: BackingOff, Message: fmt.Sprintf("Pool %s is backing off: %s", q.pool.Name, cause), Fix: fix, Command: editCommand(q.pool)}
	if len(q.queue.free)+len(q.queue.Create) == 0 && !q.queue.NextAt.IsZero() {
		v.Until = q.queue.NextAt
		v.Notes = []string{"It tries again at " + q.until(v.Until) + ", or as soon as its spec changes."}
	} else {
		v.Notes = []string{"It tries one runner at a time until one works."}
	}
	return v
}

func (q *joinedJob) starting() *Diagnosis {
	r := q.runner
	if r == nil {
		return nil
	}
	v := &Diagnosis{Cause: Starting}
	pod, registered := q.Pods[r.Ref()], q.registeredLately()
	switch slow := q.Now.Sub(r.RequestedAt) >= podstate.Slow; {
	case r.Phase == v1alpha1.RunnerRequested && slow && pod != nil && registered > 0:
		v.Cause, v.Fix = Paced, shareFix
		v.Message = fmt.Sprintf("Runner %s waits its turn to register: startline keeps under GitHub's limit on writes, and has made %s in the last minute.",
			r.Name, count(registered, "registration"))
		if !q.pool.TakesWebhooks() {
			v.Fix = "Wait. GitHub's limit is for the whole organisation, repository or enterprise, so another credential would not help."
		}
	case r.Phase == v1alpha1.RunnerRequested && slow:
		v.Cause, v.Message = Stalled, fmt.Sprintf("Runner %s was requested %s ago, and is not registered at GitHub yet.", r.Name, q.age(r.RequestedAt))
		v.Fix, v.Command = "Check that provision runs, and that GitHub answers:", doctorCommand
	case r.Phase == v1alpha1.RunnerRequested:
		v.Message = fmt.Sprintf("Runner %s is getting its pod and its registration.", r.Name)
	case r.Phase == v1alpha1.RunnerIdle:
		v.Message = fmt.Sprintf("Runner %s has started, and waits for GitHub to hand it the job.", r.Name)
	case pod != nil && pod.Spec.NodeName == "":
		v.Message = fmt.Sprintf("Runner %s has waited %s for the scheduler.", r.Name, q.age(r.RequestedAt))
	default:
		v.Message = fmt.Sprintf("Runner %s has been starting for %s: its pod needs a node, volumes and images.", r.Name, q.age(r.RequestedAt))
	}
	return v
}

// registeredLately counts what the pool's credentials have spent of this minute's budget.
func (q *joinedJob) registeredLately() (n int) {
	for _, r := range q.Runners {
		if q.Now.Sub(r.RegisteredAt) < time.Minute && slices.Contains(q.pool.Spec.GitHub.Credentials, r.Credential) {
			n++
		}
	}
	return n
}

func (q *joinedJob) full() *Diagnosis {
	limits, status := scaling.Limits(q.pool.RunnerPool, q.Now), q.queue.Status
	if q.queue.Live < limits.MaxRunners {
		return nil
	}
	place := "this job has waited longest"
	if ahead := q.queue.ahead(q.Record); ahead > 0 {
		place = "this job is behind " + count(ahead, "older one")
	}
	v := &Diagnosis{
		Cause: AtMaximum, Fix: "Wait for running jobs to end, or raise spec.maxRunners:", Command: editCommand(q.pool),
		Message: fmt.Sprintf("Pool %s is at its maximum of %s (%d busy), and %s.", q.pool.Name, count(limits.MaxRunners, "runner"), status.Busy, place),
	}
	if limits.Schedule != "" {
		v.Fix = fmt.Sprintf("Wait, or raise maxRunners: the schedule %q is in force.", limits.Schedule)
	}
	return v
}

// awaitsShare goes by the pool's stored status, since the operator may not see the other pools of its quota.
func (q *joinedJob) awaitsShare() *Diagnosis {
	if q.pool.Status.WaitsFor == "" {
		return nil
	}
	v := &Diagnosis{
		Cause: AwaitingShare, Message: fmt.Sprintf("Pool %s waits for room in %s.", q.pool.Name, q.pool.Status.WaitsFor),
		Fix: "Wait for running jobs to end, or have the RunnerQuota's limits or shares changed:", Command: "kubectl get runnerquotas --all-namespaces",
	}
	if ahead := q.queue.ahead(q.Record); ahead > 0 {
		v.Notes = []string{"In its pool, this job is behind " + count(ahead, "older one") + "."}
	}
	return v
}

// noRunnerYet is a job with no runner, in a working pool that has room.
func (q *joinedJob) noRunnerYet() Diagnosis {
	status := q.queue.Status
	waited := q.Now.Sub(q.queuedAt())
	switch {
	case len(q.queue.Create) > 0 && waited >= podstate.Slow && !q.steps():
		return Diagnosis{
			Cause: Stalled, Message: fmt.Sprintf("Pool %s needs %s more, but score has not created any.", q.pool.Name, count(len(q.queue.Create), "runner")),
			Fix: "Check that score runs, and that events reach it:", Command: doctorCommand,
		}
	case q.JobsHidden && q.pool.Status.Queued == 0:
		return q.webhookMissing()
	case len(q.queue.free)+len(q.queue.Create) > q.queue.ahead(q.Record) || !q.steps():
		return Diagnosis{Cause: Starting, Message: fmt.Sprintf("Pool %s is about to create a runner for the job.", q.pool.Name)}
	}
	v := Diagnosis{
		Cause: BetweenSteps, Command: editCommand(q.pool),
		Message: fmt.Sprintf("Pool %s scales in steps, and stays at %s", q.pool.Name, count(int(status.Target), "runner")),
		Fix:     "Wait, or shorten spec.stepInterval or raise scaleUpValue. Without spec.metrics, every job gets a runner at once.",
		Notes:   []string{"Its target: " + text.Sentence(status.TargetReason)},
	}
	if last := status.Scaling.LastStepAt; last != nil && q.pool.Spec.StepInterval != nil {
		if next := last.Add(q.pool.Spec.StepInterval.Duration); next.After(q.Now) {
			v.Until, v.Message = next, v.Message+" until the next, at "+q.until(next)
		}
	}
	v.Message += "."
	return v
}

// steps tells whether the pool may leave a job without a runner although it has room.
func (q *joinedJob) steps() bool {
	metrics := q.pool.Spec.Metrics
	return len(metrics) > 0 && !slices.ContainsFunc(metrics, func(m v1alpha1.Metric) bool {
		return m.Type == v1alpha1.MetricForecast || m.Type == v1alpha1.MetricQueue && (m.ScalingConfig == nil || cmp.Or(m.ScalingConfig.Type, v1alpha1.ScalingQueueDepth) == v1alpha1.ScalingQueueDepth) &&
			q.pool.Lists(m.RepositoryNames, q.Spec.Repository)
	})
}
