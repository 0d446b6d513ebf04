package scaling

import (
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/demand"
	"startline.dev/startline/pkg/core/record"
)

// setDemand is the demand on a pool that is a scale set. It comes from GitHub's messages, not from webhooks.
type setDemand struct {
	demand.Result
	// unassigned are the jobs that a webhook announced and that another pool could run too. GitHub will
	// probably assign them to this set, so they count nowhere until it is clear that it has not.
	unassigned []*v1alpha1.WorkflowJob
	// justTaken counts the jobs that have just started, and whose webhooks may still be on the way.
	justTaken int
	// busyElsewhere counts the runners that finish a job in an earlier set of the pool.
	busyElsewhere int
}

// countScaleSet takes the queued records from countJobs, and leaves none waiting.
func (c *count) countScaleSet(taken jobsByRunner) {
	if c.Pool.ScaleSetName() == "" {
		return
	}
	c.set = &setDemand{}
	in := demand.Input{Now: c.Now, Runners: make([]demand.Runner, 0, len(c.Runners))}
	if state := c.Status.Demand; state != nil && state.ID == c.Pool.ScaleSetID() {
		in.State = state
	}
	for _, job := range c.jobs.waiting {
		if job.Spec.ScaleSetJob != "" {
			in.Queued = append(in.Queued, job)
		} else {
			c.set.unassigned = append(c.set.unassigned, job)
		}
	}
	heard := map[string]bool{}
	for _, job := range c.Jobs {
		if job.Spec.ScaleSetJob == "" && job.Status.Runner != "" {
			heard[job.Status.Runner] = true
		}
	}
	for i, r := range c.Runners {
		job := taken[i]
		// An entry about the job's end may be lost, and REST does not know the job by this id.
		if job != nil && job.Spec.ScaleSetJob != "" && job.Phase() == v1alpha1.JobStarted {
			if left := earliest(r.FinishedAt, r.UnlistedAt); !left.IsZero() && left.Add(demand.Grace).Before(c.Now) {
				c.Gone = append(c.Gone, job)
			}
		}
		if c.inOtherSet(r) {
			if !r.Ending() && hasJob(r, job) {
				c.set.busyElsewhere++
			}
			continue
		}
		facts := setRunner(r, job)
		if until := facts.TookAt.Add(webhookGrace); !heard[r.Name] && until.After(c.Now) {
			if c.set.justTaken++; len(c.set.unassigned) > 0 {
				c.wakeAt(until)
			}
		}
		in.Runners = append(in.Runners, facts)
	}
	c.set.Result = demand.Count(in)
	c.wakeAt(c.set.NextAt)
	c.Gone = append(c.Gone, c.set.Gone...)
	if in.State != nil {
		c.Status.Demand = c.set.State
	}
	c.jobs.waiting, c.runners.unexplained, c.Status.Queued = nil, 0, int32(c.set.Queued)
}

// setRunner sums up a runner and the job that names it, which may be nil.
func setRunner(r *record.Runner, job *v1alpha1.WorkflowJob) demand.Runner {
	facts := demand.Runner{RunningAt: r.RunningAt, TookAt: earliest(r.BusyAt, unexplainedAt(r)), EndedAt: earliest(r.ExitedAt, r.RetiredAt)}
	if job != nil {
		facts.TookAt, facts.EndedAt = earliest(facts.TookAt, job.Status.StartedAt.Time), earliest(facts.EndedAt, timeOf(job.Status.DoneAt))
	}
	switch {
	case !facts.TookAt.IsZero():
		facts.Unnamed = r.Job == "" && (job == nil || job.Spec.ScaleSetJob == "")
	case r.Listening():
		facts.IdleSince = earliest(r.RunningAt, r.OnlineAt)
	}
	return facts
}

// inOtherSet tells whether the runner is registered in a scale set that gets none of the pool's jobs any more.
func (c *count) inOtherSet(r *record.Runner) bool {
	id := c.Pool.ScaleSetID()
	return id != 0 && r.ScaleSetID != 0 && r.ScaleSetID != id
}

// noScaleSet allows no probe: there is nowhere to register one.
func (c *count) noScaleSet() *trouble {
	if c.set == nil || c.Pool.ScaleSetID() != 0 {
		return nil
	}
	if status := c.Status.ScaleSet; status != nil && status.Problem != nil {
		return &trouble{Problem: *status.Problem}
	}
	if !c.due(c.Pool.CreationTimestamp.Add(listenWait)) {
		return &trouble{Problem: v1alpha1.Problem{Reason: ReasonChecking, Cause: "The pool's scale set has not been opened yet."}}
	}
	return &trouble{Problem: v1alpha1.Problem{
		Reason: v1alpha1.ScaleSetNoListener, Cause: "Nothing has opened the pool's scale set.", Fix: "Check that the role listen runs, and serves this namespace.",
	}}
}

// listenWait is how long listen may take to open a new pool's set, or to say why it cannot.
const listenWait = 45 * time.Second

// keepProbe wants one runner even with no job. A broken set announces no capacity and so gets no
// job, and would otherwise never find out that it works again.
func (c *count) keepProbe() {
	if c.set == nil || c.trouble == nil || c.closed() || c.Pool.ScaleSetID() == 0 {
		return
	}
	if n := min(c.runners.busy+1, c.limits.MaxRunners); n > c.target {
		c.target = n
		c.Status.TargetReason += "; 1 runner tests whether the pool works again"
	}
}

// capacity is how many jobs, running ones included, GitHub may assign to the pool's set.
func (c *count) capacity(usable int, outOfNodes bool) int {
	s := &c.runners
	most := c.limits.MaxRunners
	if c.Quota != nil && c.Quota.Most < most {
		// GitHub hides the jobs above the capacity, and a pool must see one wait to ask for its share.
		most = c.Quota.Most + 1
	}
	switch {
	case c.closed():
		return 0
	case c.trouble != nil:
		// Runners from before the fault can still take a job each.
		online := countIf(s.free, (*record.Runner).Listening) + countIf(s.outdated, (*record.Runner).Listening)
		if online == 0 {
			return 0
		}
		most = min(most, s.busy+online)
	case outOfNodes:
		most = min(most, s.busy+usable)
	}
	return max(most-c.set.busyElsewhere, 0)
}

// offerCapacity stores the set's capacity, and gives up the webhook jobs that GitHub has not assigned to it.
func (c *count) offerCapacity(usable int, outOfNodes bool) {
	if c.set == nil {
		return
	}
	capacity := c.capacity(usable, outOfNodes)
	c.Status.Capacity, c.Room = int32(capacity), max(capacity-c.runners.busy-len(c.set.unassigned), 0)
	if c.Quota != nil {
		c.Room = max(min(c.Room-usable, c.Quota.Room)+usable, 0)
	}
	slices.SortFunc(c.set.unassigned, record.OldestFirst)
	assigned := c.set.Queued + c.set.justTaken
	if capacity == 0 {
		assigned = 0
	}
	for _, job := range c.set.unassigned[min(assigned, len(c.set.unassigned)):] {
		if capacity == 0 || c.due(record.ArrivedAt(job).Add(webhookGrace)) {
			c.Overflow = append(c.Overflow, job)
		}
	}
}

func (c *count) setQueued() int {
	if c.set == nil {
		return 0
	}
	return c.set.Queued
}
