package scaling

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/pkg/internal/record"
)

const (
	failuresInARow = 3
	firstBackOff   = 10 * time.Second
	maxBackOff     = 5 * time.Minute

	// A refused runner is tried again after half the time that it has waited, within these bounds.
	firstRetry = 3 * time.Second
	maxRetry   = time.Minute
)

// trouble is why a pool's runners cannot start. Such a pool tries one runner at a time.
type trouble struct {
	reason, message string
	// mayProbe is true if no attempt is under way, so that one runner may be created from probeAt on.
	mayProbe bool
	probeAt  time.Time
}

// fixes tell a pool's owner what to do about each reason.
var fixes = map[record.Reason]string{
	record.ImagePull:       "Check the image's name, tag and pull secrets in spec.template",
	record.ContainerConfig: "Create the Secret or ConfigMap that the pod refers to, or correct spec.template",
	record.QuotaExceeded:   "Runners start as the ResourceQuota frees up; raise it, or lower spec.maxRunners",
	record.PodRefused:      "Change spec.template, or the namespace's admission policy",
	record.Crashed:         "Check the runner container's image and command in spec.template",
	record.OutOfMemory:     "Raise the runner container's memory limit in spec.template",
	record.Outdated:        "Use a newer runner image in spec.template",
	record.NoJobTaken:      "Use a newer runner image in spec.template, and check that the runner group admits the job",
	record.ExitedEarly:     "Check the runner image, and that its pods can reach GitHub",
	record.NeverOnline:     "Check that runner pods can reach GitHub: network policy, proxy and CA bundle",
	record.StartTimeout:    "Check the pod's volumes and init containers, or raise spec.startupTimeout",
}

func newTrouble(reason record.Reason, cause string) *trouble {
	message := cmp.Or(cause, string(reason))
	if fix := fixes[reason]; fix != "" {
		message = strings.TrimRight(message, ". ") + ". " + fix + "."
	}
	return &trouble{reason: string(reason), message: message}
}

// diagnose reports the most direct cause, and lets a probe through only if every cause does.
func (c *count) diagnose() {
	c.forgive()
	for _, t := range []*trouble{c.badTemplate(), c.noAccess(), c.refusal(), c.stuckContainer(), c.failedStarts()} {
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
	return &trouble{reason: ReasonInvalidTemplate, message: c.templateErr.Error()}
}

func (c *count) noAccess() *trouble {
	access := c.Status.Access
	if access == nil || access.Reason == "" || access.Reason == ReasonRateLimited || access.ObservedGeneration != c.Pool.Generation {
		return nil
	}
	return &trouble{reason: access.Reason, message: access.Message, mayProbe: !c.attempting()}
}

// attempting tells whether some runner has yet to show that it works.
func (c *count) attempting() bool {
	return c.runners.overdue > 0 || slices.ContainsFunc(c.runners.free, func(r *record.Runner) bool { return r.OnlineAt.IsZero() })
}

// refused leaves out rate limits, which provision waits out by itself.
func refused(r *record.Runner) bool { return r.Blocked() && r.Waiting != ReasonRateLimited }

// refusal allows no new probe: the refused runner is the probe.
func (c *count) refusal() *trouble {
	if r := longestWaiting(c.runners.free, refused); r != nil {
		return newTrouble(r.Waiting, r.Message)
	}
	return nil
}

func (c *count) chooseProbe() {
	if c.Probe = longestWaiting(c.runners.free, refused); c.Probe != nil {
		c.wakeAt(c.Now.Add(min(max(c.Now.Sub(c.Probe.WaitingSince)/2, firstRetry), maxRetry)))
	}
}

// stuckContainer allows one more runner, which tells a bad node from a bad image.
func (c *count) stuckContainer() *trouble {
	stuck := longestWaiting(c.runners.free, func(r *record.Runner) bool {
		return containerStuck(r) && !c.runners.lastRunningAt.After(r.WaitingSince)
	})
	if stuck == nil {
		return nil
	}
	t := newTrouble(stuck.Waiting, stuck.Message)
	t.mayProbe = !slices.ContainsFunc(c.runners.free, func(r *record.Runner) bool {
		return r != stuck && r.Pending() && (!containerStuck(r) || !r.RequestedAt.Before(stuck.WaitingSince))
	})
	return t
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

// forgive stores which failures are past, because their records outlive those of the runners that worked.
func (c *count) forgive() {
	s := &c.runners
	slices.SortFunc(s.failures, func(a, b *record.Runner) int {
		return cmp.Or(a.RetiredAt.Compare(b.RetiredAt), cmp.Compare(a.Name, b.Name))
	})
	changed := c.Pool.Generation != c.Pool.Status.ObservedGeneration
	for _, r := range slices.Backward(s.failures) {
		if changed || s.clears(r) {
			mark := stamp(r.RetiredAt)
			c.Status.Scaling.ForgivenUpTo = mark
			s.failures = slices.DeleteFunc(s.failures, func(r *record.Runner) bool { return covers(mark, r.RetiredAt) })
			return
		}
	}
}

// clears tells whether some runner has shown a failure to be past. One that worked beside it shows
// that the fault was its node's; but a runner that is too old does come online.
func (s *supply) clears(failure *record.Runner) bool {
	switch failure.Reason {
	case record.NoJobTaken:
		return s.lastTookAt.After(failure.RetiredAt)
	case record.Outdated:
		return s.lastWorkedAt.After(failure.RetiredAt)
	default:
		return s.lastWorkedAt.After(failure.RequestedAt)
	}
}

// failedStarts doubles the wait with each failed probe, not with each runner of a failed burst.
func (c *count) failedStarts() *trouble {
	failures := c.runners.failures
	var failingSince time.Time
	wait := firstBackOff
	for i, r := range failures {
		switch {
		case failingSince.IsZero() && (i+1 >= failuresInARow || conclusive(r.Reason)):
			failingSince = r.RetiredAt
		case !failingSince.IsZero() && r.RequestedAt.After(failingSince):
			wait = min(2*wait, maxBackOff)
		}
	}
	if failingSince.IsZero() {
		return nil
	}
	last := failures[len(failures)-1]
	t := newTrouble(last.Reason, fmt.Sprintf("runner %s failed to start: %s", last.Name, cmp.Or(last.Message, string(last.Reason))))
	t.mayProbe, t.probeAt = !c.attempting(), last.RetiredAt.Add(wait)
	return t
}

// conclusive tells whether one failure is enough: its cause is certain, or it took minutes in which
// no other runner worked.
func conclusive(reason record.Reason) bool {
	return reason != record.Crashed && reason != record.OutOfMemory && reason != record.ExitedEarly
}
