package provision

import (
	"cmp"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/runtime/bus"
)

// secretGrace outlasts any delivery that is on its way from GitHub's reply to the Secret.
const secretGrace = bus.HandlerTime + 5500*time.Millisecond

// step is what a runner still needs from provision.
type step int

const (
	nothing step = iota
	podAndRegistration
	// awaitSecret is for a runner that another delivery has registered.
	awaitSecret
	// replaceIfNoSecret follows when that delivery must have ended. GitHub never issues a config twice.
	replaceIfNoSecret
)

// nextStep takes nil for a runner with no record.
func nextStep(runner *record.Runner, now time.Time) step {
	switch {
	case runner == nil || runner.Ending() || runner.Phase == v1alpha1.RunnerIdle || !runner.RunningAt.IsZero():
		return nothing
	case runner.Phase == v1alpha1.RunnerRequested && runner.ConflictAt.IsZero():
		return podAndRegistration
	case now.Sub(cmp.Or(runner.RegisteredAt, runner.ConflictAt)) < secretGrace:
		return awaitSecret
	}
	return replaceIfNoSecret
}

// slowToConnect tells whether GitHub is worth a call to learn if the runner is online.
func slowToConnect(runner *record.Runner, now time.Time) bool {
	return runner.Connecting() && runner.GitHubID != 0 && now.Sub(runner.RunningAt) >= record.ConnectTime
}

// poolIsCurrent tells whether a cached pool, which may be nil, is the one that the runner was requested from.
// A blocked runner may be waiting for the very edit that the cache does not show yet.
func poolIsCurrent(pool *v1alpha1.RunnerPool, runner *record.Runner) bool {
	return pool != nil && record.Prefix(pool) == runner.Prefix() && pool.Status.Anchor != "" && runnerpod.Revision(pool) == runner.Revision && !runner.Blocked()
}

// inBacklog tells whether any replica may register the runner, once it has a pod.
func inBacklog(runner *record.Runner, now time.Time) bool {
	if nextStep(runner, now) != podAndRegistration || runner.Blocked() {
		return false
	}
	return !now.Before(cmp.Or(runner.ReservedUntil, runner.RequestedAt.Add(2*bus.HandlerTime)))
}

// reservedForItsEvent tells whether a runner is so new that its own event may register it at once.
func reservedForItsEvent(runner *record.Runner, now time.Time) bool {
	return runner.ReservedUntil.IsZero() && now.Sub(runner.RequestedAt) < bus.HandlerTime
}

// sharesBudget tells whether another pool registers its runners within the same budget. A scale set has its own.
func sharesBudget(pool, other *v1alpha1.RunnerPool) bool {
	return other.UID != pool.UID && !other.Spec.Paused && other.ScaleSetName() == "" &&
		slices.ContainsFunc(other.Spec.GitHub.Credentials, func(name string) bool { return slices.Contains(pool.Spec.GitHub.Credentials, name) })
}

// takeTurns orders a backlog: pods that have a node first, and among those the pools take turns,
// so that a large one cannot starve another on the same credential. The pools draw lots for their
// order, because a pass may have budget for fewer runners than there are pools.
func takeTurns(backlog []*candidate, draw func() int) []*candidate {
	byAge := func(a, b *candidate) int { return a.runner.RequestedAt.Compare(b.runner.RequestedAt) }
	unscheduled := func(c *candidate) int {
		if c.pod.scheduled {
			return 0
		}
		return 1
	}
	slices.SortFunc(backlog, func(a, b *candidate) int { return cmp.Or(unscheduled(a)-unscheduled(b), byAge(a, b)) })
	turn, taken, lot := map[*candidate]int{}, map[*v1alpha1.RunnerPool]int{}, map[*v1alpha1.RunnerPool]int{}
	for _, c := range backlog {
		if taken[c.pool] == 0 {
			lot[c.pool] = draw()
		}
		turn[c] = taken[c.pool]
		taken[c.pool]++
	}
	slices.SortStableFunc(backlog, func(a, b *candidate) int {
		return cmp.Or(unscheduled(a)-unscheduled(b), turn[a]-turn[b], cmp.Compare(lot[a.pool], lot[b.pool]))
	})
	return backlog
}
