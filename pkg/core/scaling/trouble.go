package scaling

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

const (
	failuresInARow = 3
	firstBackOff   = 10 * time.Second
	maxBackOff     = 5 * time.Minute

	// A refused runner is tried again after half the time that it has waited, within these bounds.
	firstRetry = 3 * time.Second
	maxRetry   = time.Minute
	// TransientGrace is how long an error that a retry may mend must last to count as trouble.
	TransientGrace = 20 * time.Second
	// inspectAfter is how long a pod may take to start before score reads it and its Events.
	inspectAfter = 30 * time.Second
)

// trouble is why a pool's runners cannot start. Such a pool tries one runner at a time.
type trouble struct {
	v1alpha1.Problem
	// mayProbe is true if no attempt is under way, so that one runner may be created from probeAt on.
	mayProbe bool
	probeAt  time.Time
}

// diagnose reports the most direct cause, and lets a probe through only if every cause does.
func (c *count) diagnose() {
	c.forgive()
	for _, t := range []*trouble{c.badTemplate(), c.quotaTooSmall(), c.writeRefused(), c.noAccess(), c.refusal(), c.stuckContainer(), c.cannotConnect(), c.failedStarts(), c.noScaleSet()} {
		if c.trouble == nil {
			c.trouble = t
		} else if t != nil {
			c.trouble.mayProbe = c.trouble.mayProbe && t.mayProbe
			c.trouble.probeAt = latest(c.trouble.probeAt, t.probeAt)
		}
	}
}

func (c *count) badTemplate() *trouble {
	if c.templateErr == nil {
		return nil
	}
	return &trouble{Problem: v1alpha1.Problem{Reason: ReasonInvalidTemplate, Cause: c.templateErr.Error(), Fix: "Correct the pool."}}
}

// writeRefused allows no probe: score tries the write again by itself.
func (c *count) writeRefused() *trouble {
	refusal := c.Status.Scaling.Refusal
	if refusal == nil || c.deleted() {
		return nil
	}
	c.wakeAt(c.Now.Add(TransientGrace))
	return &trouble{Problem: *refusal}
}

func (c *count) noAccess() *trouble {
	access := c.Status.Access
	if access == nil || access.Reason == "" || access.Reason == ReasonRateLimited || access.ObservedGeneration != c.Pool.Generation {
		return nil
	}
	return &trouble{Problem: v1alpha1.Problem{Reason: access.Reason, Cause: access.Message, Fix: access.Fix}, mayProbe: !c.attempting()}
}

// attempting tells whether some runner has yet to show that it works.
func (c *count) attempting() bool {
	return c.runners.overdue > 0 || slices.ContainsFunc(c.runners.free, func(r *record.Runner) bool { return r.OnlineAt.IsZero() })
}

// blocked leaves out rate limits and names that are taken, which provision waits out by itself.
func blocked(r *record.Runner) bool {
	return r.Blocked() && r.Waiting != ReasonRateLimited && r.ConflictAt.IsZero()
}

// refused tells whether a runner is blocked for a lasting cause. An error that a retry may mend lasts
// once it has outlived its grace, with no other runner registered meanwhile.
func (c *count) refused(r *record.Runner) bool {
	return blocked(r) && (!r.Waiting.Transient() || !c.runners.lastRegisteredAt.After(r.WaitingSince) && c.due(r.WaitingSince.Add(TransientGrace)))
}

// refusal allows no new probe: the refused runner is the probe.
func (c *count) refusal() *trouble {
	if r := longestWaiting(c.runners.free, c.refused); r != nil {
		return &trouble{Problem: problem(r.Waiting, r.Message)}
	}
	return nil
}

func (c *count) chooseProbe() {
	if c.Probe = longestWaiting(c.runners.free, blocked); c.Probe != nil {
		c.wakeAt(c.Now.Add(min(max(c.Now.Sub(c.Probe.WaitingSince)/2, firstRetry), maxRetry)))
	}
}

// chooseInspection prefers a runner that is slow to start or to connect for no known cause, then one whose cause may have
// passed, then a runner that leaves jobs untaken: if it is outdated, only its log says so.
func (c *count) chooseInspection() {
	for _, match := range []func(*record.Runner) bool{
		func(r *record.Runner) bool {
			return r.Phase == v1alpha1.RunnerStarting && r.Waiting == "" && c.due(r.RegisteredAt.Add(min(inspectAfter, c.schedulingTimeout())))
		},
		func(r *record.Runner) bool { return r.Connecting() && c.due(r.RunningAt.Add(record.ConnectTime)) },
		func(r *record.Runner) bool { return r.Waiting == record.PodSetupFailed },
		func(r *record.Runner) bool { return r.Listening() && len(c.Untaken)+len(c.Gone) > 0 },
	} {
		if c.Inspect = longestWaiting(c.runners.free, match); c.Inspect != nil {
			return
		}
	}
}

// stuckContainer reports a container that cannot start, unless another runner has started since.
// It allows one more runner, to find out whether only that node is at fault.
func (c *count) stuckContainer() *trouble {
	stuck := longestWaiting(c.runners.free, func(r *record.Runner) bool {
		return r.Waiting.BlocksContainer() && !c.runners.lastRunningAt.After(r.WaitingSince)
	})
	if stuck == nil {
		return nil
	}
	t := &trouble{Problem: problem(stuck.Waiting, stuck.Message)}
	t.mayProbe = !slices.ContainsFunc(c.runners.free, func(r *record.Runner) bool {
		return r != stuck && r.Pending() && (!r.Waiting.BlocksContainer() || !r.RequestedAt.Before(stuck.WaitingSince))
	})
	return t
}

// unconnected tells whether a runner was found unable to reach GitHub, and GitHub has not said otherwise since.
func unconnected(r *record.Runner) bool { return r.ConnectError != "" && r.OnlineAt.IsZero() }

// cannotConnect reports such a runner long before its deadline, unless another has worked since it started.
func (c *count) cannotConnect() *trouble {
	r := longestWaiting(c.runners.free, func(r *record.Runner) bool { return unconnected(r) && !c.runners.lastWorkedAt.After(r.RunningAt) })
	if r == nil {
		return nil
	}
	return &trouble{Problem: problem(record.NeverOnline, fmt.Sprintf("runner %s does not come online: %s", r.Name, r.ConnectError))}
}

func longestWaiting(runners []*record.Runner, match func(*record.Runner) bool) *record.Runner {
	var first *record.Runner
	for _, r := range runners {
		if match(r) && (first == nil || cmp.Or(r.WaitingSince.Compare(first.WaitingSince), cmp.Compare(r.Number(), first.Number())) < 0) {
			first = r
		}
	}
	return first
}

// forgive drops the failures that a working runner or a new spec has made irrelevant. It stores how far
// it got, because a failed runner's record is kept longer than that of the runner that worked.
func (c *count) forgive() {
	s := &c.runners
	slices.SortFunc(s.failures, func(a, b *record.Runner) int {
		return cmp.Or(a.RetiredAt.Compare(b.RetiredAt), cmp.Compare(a.Name, b.Name))
	})
	changed := c.Pool.Generation != c.Pool.Status.ObservedGeneration
	for _, r := range slices.Backward(s.failures) {
		if changed || s.disproves(r) {
			mark := storedTime(r.RetiredAt)
			c.Status.Scaling.ForgivenUpTo = mark
			s.failures = slices.DeleteFunc(s.failures, func(r *record.Runner) bool { return covers(mark, r.RetiredAt) })
			return
		}
	}
}

// disproves tells whether some runner has shown a failure to be past. One that worked beside it shows
// that the fault was its node's; but a runner that is too old does come online.
func (s *supply) disproves(failure *record.Runner) bool {
	if failure.Reason == record.Outdated {
		return s.lastWorkedAt.After(failure.RetiredAt)
	}
	return s.lastWorkedAt.After(failure.RequestedAt)
}

// failedStarts doubles the wait with each failed probe, not with each runner of a failed burst.
func (c *count) failedStarts() *trouble {
	failures := c.runners.failures
	var failingSince, countedAt time.Time
	var ranInVain time.Duration
	wait, inARow := firstBackOff, 0
	for _, r := range failures {
		// One lost node takes many runners at once, and says no more about the pool than one of them.
		if ownFault(r.Reason) || !r.RequestedAt.Before(countedAt) {
			inARow, countedAt = inARow+1, r.RetiredAt
		}
		// Three failures that each take a while would take over a minute.
		slow := false
		if ownFault(r.Reason) && r.OnlineAt.IsZero() && !r.RunningAt.IsZero() {
			ranInVain += r.RetiredAt.Sub(r.RunningAt)
			slow = unconnected(r) || inARow > 1 && ranInVain >= record.ConnectTime
		}
		switch {
		case failingSince.IsZero() && (inARow >= failuresInARow || slow || conclusive(r.Reason)):
			failingSince = r.RetiredAt
		case !failingSince.IsZero() && r.RequestedAt.After(failingSince):
			wait = min(2*wait, maxBackOff)
		}
	}
	if failingSince.IsZero() {
		return nil
	}
	c.BackingOff = true
	last := failures[len(failures)-1]
	return &trouble{
		Problem:  problem(last.Reason, fmt.Sprintf("runner %s failed to start: %s", last.Name, cmp.Or(last.Message, string(last.Reason)))),
		mayProbe: !c.attempting(), probeAt: last.RetiredAt.Add(wait),
	}
}

// conclusive tells whether one failure is enough: its cause is certain, or it took minutes in which
// no other runner worked.
func conclusive(reason record.Reason) bool {
	return reason.BlocksContainer() || slices.Contains([]record.Reason{record.Outdated, record.SecretRefused, record.APIServerUnreachable, record.StartTimeout, record.NeverOnline}, reason)
}

// ownFault tells whether a failure lies in the runner's own pod, so that each one counts.
func ownFault(reason record.Reason) bool {
	return slices.Contains([]record.Reason{record.Crashed, record.OutOfMemory, record.ExitedEarly, record.PodRejected}, reason)
}
