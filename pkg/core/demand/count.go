package demand

import (
	"cmp"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

const (
	// phantomAfter is how long an online runner must stay idle beside a waiting job to show that there is no such job.
	phantomAfter = 2 * time.Minute
	// recheckAfter is how long phantoms are believed before one runner tests them again. They may have gone, and a
	// real job whose entry was lost may have taken their place in the statistics.
	recheckAfter = 15 * time.Minute
)

// Runner is what the count needs to know about one of the set's runners, live or not. A zero time means "not yet".
type Runner struct {
	// RunningAt is when its container began to run.
	RunningAt time.Time
	// IdleSince is set while it has no known job and GitHub is known to list it online.
	IdleSince time.Time
	// TookAt is when it was first known to have a job, if only by a clean exit.
	TookAt time.Time
	// EndedAt is when its job was first known to be over. For a runner with no job, it is when the runner left.
	EndedAt time.Time
	// Unnamed is true if it took a job, and no entry has said which.
	Unnamed bool
}

// Input is one view of a scale set.
type Input struct {
	// State is nil before the first statistics.
	State *v1alpha1.ScaleSetDemand
	// Queued are the records of the pool's jobs that have not started, in any order.
	Queued  []*v1alpha1.WorkflowJob
	Runners []Runner
	Now     time.Time
}

// Result is what a count found.
type Result struct {
	// Queued is the number of jobs that need a runner, beyond the runners known to have one.
	Queued int
	// Keep is at least Queued. It adds the jobs that have probably gone, for which no runner is created or retired.
	Keep int
	// Gone are the queued records whose jobs no longer wait, although no entry said so.
	Gone []*v1alpha1.WorkflowJob
	// State is to be stored. It is the input's pointer if nothing changed.
	State *v1alpha1.ScaleSetDemand
	// NextAt is when the result may change with no further news, or zero.
	NextAt time.Time
}

type count struct {
	Input
	Result
}

// Count takes the larger of what the job records and the statistics say. Counting again on the State that it
// gave yields the same State.
func Count(in Input) Result {
	c := &count{Input: in}
	var state v1alpha1.ScaleSetDemand
	if in.State != nil {
		state = *in.State
	}
	waiting, unseen := c.waitingIn(state.Latest)
	idleSince := c.idleSince(unseen)
	c.findPhantoms(&state, waiting-unseen, idleSince)
	phantoms := c.believedPhantoms(&state)
	overlooked := c.countOverlooked(idleSince)
	recorded, doubted := c.countRecords(state.Latest, unseen, idleSince)

	c.Result.Queued = max(recorded, waiting-phantoms, overlooked)
	c.Keep = max(c.Result.Queued, recorded+doubted)
	if stated := c.statedIn(state.Latest) - phantoms; stated > c.Keep && !c.due(state.Latest.At.Add(Grace)) {
		c.Keep = stated
	}
	if state.VanishedAt != nil && !c.due(state.VanishedAt.Add(Grace)) {
		c.Keep += int(state.Vanished)
	}
	if c.Result.State = in.State; in.State != nil && state != *in.State {
		c.Result.State = &state
	}
	return c.Result
}

// waitingIn gives the jobs of a reading that no runner is known to have taken. unseen are those of them that
// already run on a runner which the records show as free, so that both sides of the count include them.
func (c *count) waitingIn(s v1alpha1.ScaleSetReading) (waiting, unseen int) {
	var tookBefore, tookAfter, seemedFree int
	for _, r := range c.Runners {
		took := !r.TookAt.IsZero()
		switch {
		case took && r.TookAt.After(s.At.Time):
			tookAfter++
		case took && (r.EndedAt.IsZero() || r.EndedAt.After(s.At.Add(-Grace))):
			tookBefore++
			continue
		case took || !r.EndedAt.IsZero():
			continue
		}
		if !r.RunningAt.IsZero() && !r.RunningAt.After(s.At.Time) {
			seemedFree++
		}
	}
	// Running jobs beyond these are on runners that are not the pool's, such as ARC's, or that have died.
	hidden := max(min(seemedFree-int(s.RegisteredRunners-s.BusyRunners), int(s.RunningJobs)), 0)
	waiting = max(int(s.AssignedJobs)-tookAfter-max(tookBefore, int(s.RunningJobs)-hidden), 0)
	return waiting, min(max(hidden-tookAfter, 0), waiting)
}

// statedIn takes a reading at its word, where waitingIn allows for its being stale. It gives the waiting jobs, plus
// the runners that seem free although GitHub no longer counts them so.
func (c *count) statedIn(s v1alpha1.ScaleSetReading) int {
	free := 0
	for _, r := range c.Runners {
		if r.TookAt.IsZero() && r.EndedAt.IsZero() {
			free++
		}
	}
	return int(s.AssignedJobs-s.RunningJobs) + max(free-int(s.RegisteredRunners-s.BusyRunners), 0)
}

// idleSince is a time from which some runner has surely been online with no job, or zero. Any of the idle
// runners may be among the unseen ones that are busy.
func (c *count) idleSince(unseen int) time.Time {
	var times []time.Time
	for _, r := range c.Runners {
		if !r.IdleSince.IsZero() {
			times = append(times, r.IdleSince)
		}
	}
	if len(times) <= unseen {
		return time.Time{}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times[unseen]
}

// findPhantoms writes off the jobs that the statistics have shown all the while that a runner was idle.
func (c *count) findPhantoms(state *v1alpha1.ScaleSetDemand, waiting int, idleSince time.Time) {
	if idleSince.IsZero() || waiting <= c.believedPhantoms(state) {
		state.Untaken, state.UntakenSince = 0, nil
		return
	}
	if state.UntakenSince == nil {
		state.Untaken, state.UntakenSince = int32(waiting), stamp(c.Now)
	}
	state.Untaken = min(state.Untaken, int32(waiting))
	if c.due(later(idleSince, state.UntakenSince.Time).Add(phantomAfter)) {
		state.Phantoms, state.PhantomsAt, state.UntakenSince = state.Untaken, stamp(c.Now), nil
		c.findPhantoms(state, waiting, idleSince)
	}
}

func (c *count) believedPhantoms(state *v1alpha1.ScaleSetDemand) int {
	if state.Phantoms > 0 && (state.PhantomsAt == nil || c.due(state.PhantomsAt.Add(recheckAfter))) {
		return int(state.Phantoms) - 1
	}
	return int(state.Phantoms)
}

// countRecords gives the queued records that need a runner, and those that a runner has probably taken.
// Statistics alone never close a record, because they have been zero while jobs waited.
func (c *count) countRecords(s v1alpha1.ScaleSetReading, unseen int, idleSince time.Time) (recorded, doubted int) {
	var takes []time.Time
	for _, r := range c.Runners {
		if r.Unnamed {
			takes = append(takes, r.TookAt)
		}
	}
	if len(takes) == 0 && idleSince.IsZero() {
		return len(c.Input.Queued), 0
	}
	slices.SortFunc(takes, time.Time.Compare)
	jobs := slices.SortedFunc(slices.Values(c.Input.Queued), func(a, b *v1alpha1.WorkflowJob) int {
		return cmp.Or(heardAt(a).Compare(heardAt(b)), cmp.Compare(a.Name, b.Name))
	})
	// listen sends no reading that is the same as the last, so an old one still held a while ago.
	heldAt := later(s.At.Time, c.Now.Add(-phantomAfter))
	settled := func(job *v1alpha1.WorkflowJob) bool { return heardAt(job).Before(heldAt.Add(-Grace)) }
	excess := -int(s.AssignedJobs-s.RunningJobs) - unseen
	for _, job := range jobs {
		if settled(job) {
			excess++
		}
	}
	for _, job := range jobs {
		// A runner can only have taken a job that was assigned before, give or take a late message.
		for len(takes) > 0 && takes[0].Before(heardAt(job).Add(-Grace)) {
			takes = takes[1:]
		}
		switch {
		case len(takes) > 0:
			if !c.due(takes[0].Add(Grace)) {
				doubted++
			} else if !settled(job) {
				c.due(heardAt(job).Add(Grace + phantomAfter + time.Second))
			} else if excess > 0 {
				excess--
				c.Gone = append(c.Gone, job)
			}
			takes = takes[1:]
		case unseen > 0:
			unseen--
			recorded++
		case !idleSince.IsZero() && c.due(later(idleSince, heardAt(job)).Add(phantomAfter)):
			c.Gone = append(c.Gone, job)
		default:
			recorded++
		}
	}
	return recorded, doubted
}

// due tells whether a time has come, and if not asks for a count then.
func (c *count) due(at time.Time) bool {
	if at.After(c.Now) && (c.NextAt.IsZero() || at.Before(c.NextAt)) {
		c.NextAt = at
	}
	return !at.After(c.Now)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
