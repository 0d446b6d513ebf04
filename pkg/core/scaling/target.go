package scaling

import (
	"fmt"
	"time"
)

// minStepInterval keeps a stepInterval of 0 from making one step for every count.
const minStepInterval = time.Second

// wish is a number of runners, and the reason for it.
type wish struct {
	runners int
	why     string
}

// chooseTarget takes at most one step from the stored target. The reason and the next step are read
// from the new target, so that they come out the same once it is stored.
func (c *count) chooseTarget() {
	if c.closed() {
		c.target = min(c.runners.busy, c.limits.MaxRunners)
		state := "paused"
		if c.deleted() {
			state = "deleted"
		}
		c.Status.TargetReason = fmt.Sprintf("%s: %d busy", state, c.runners.busy)
		return
	}
	last, state := int(c.Pool.Status.Target), &c.Status.Scaling
	upAt, downAt := c.nextSteps()
	wished, step := c.largestWish(last, !upAt.After(c.Now), !downAt.After(c.Now))
	c.target = c.limit(wished.runners)
	switch {
	case step > 0 && c.target > last:
		state.LastStepAt, state.LastStepUpAt = storedTime(c.Now), storedTime(c.Now)
	case step < 0 && c.target < last:
		state.LastStepAt = storedTime(c.Now)
	}

	next := wished
	if c.stepped() {
		next, _ = c.largestWish(c.target, true, true)
		upAt, downAt = c.nextSteps()
		if then := c.limit(next.runners); then > c.target {
			c.wakeAt(upAt)
		} else if then < c.target {
			c.wakeAt(downAt)
		}
	}
	c.Status.TargetReason = c.explain(next)
}

// nextSteps tells from when a step up, and a step down, are allowed.
func (c *count) nextSteps() (up, down time.Time) {
	state := c.Status.Scaling
	up = timeOf(state.LastStepAt).Add(max(durationOr(c.Pool.Spec.StepInterval, defaultStepInterval), minStepInterval))
	return up, latest(up, timeOf(state.LastStepUpAt).Add(scaleDownDelay(c.Pool)))
}

// largestWish asks every metric. step is the largest change that a stepping metric wants.
func (c *count) largestWish(last int, mayStepUp, mayStepDown bool) (largest wish, step int) {
	largest.runners = -1
	stepped := -1
	for _, m := range c.metrics {
		w := m.wish(m, load{last: last, busy: c.runners.busy, queued: c.queued(m.repositories), standby: c.limits.MinRunners, expected: c.Expected})
		if m.stepped {
			if w.runners < last && len(c.jobs.waiting)+c.setQueued() > 0 {
				w = wish{last, "no step down while a job is queued"}
			}
			if w.runners > last && !mayStepUp || w.runners < last && !mayStepDown {
				w.runners = last
			}
			stepped = max(stepped, w.runners)
			step = stepped - last
		}
		if w.runners > largest.runners {
			largest = w
		}
	}
	return largest, step
}

func (c *count) limit(runners int) int {
	floor := max(c.runners.busy+c.limits.MinRunners, c.limits.MinTotalRunners, min(c.queued(nil), 1))
	return min(c.limits.MaxRunners, max(floor, runners))
}

// explain names whichever of the wish and the limits decides.
func (c *count) explain(w wish) string {
	busy, limits := c.runners.busy, c.limits
	if n := busy + limits.MinRunners; n > w.runners && n >= c.target {
		w = wish{n, fmt.Sprintf("%d busy + %d idle = %d", busy, limits.MinRunners, n)}
	}
	if n := limits.MinTotalRunners; n > w.runners && n >= c.target {
		w = wish{n, fmt.Sprintf("%s, raised to minTotalRunners %d", w.why, n)}
	}
	if w.runners == 0 && c.target <= 1 && c.queued(nil) > 0 {
		w = wish{1, "1 runner for the queued jobs"}
	}
	why := w.why
	if w.runners > limits.MaxRunners && c.target == limits.MaxRunners {
		why += fmt.Sprintf(", capped at %d", limits.MaxRunners)
	}
	if held := len(c.Held); held > 1 {
		why += fmt.Sprintf("; %d jobs that GitHub holds back count as 1", held)
	}
	if limits.Schedule != "" {
		why += fmt.Sprintf(" (schedule %q)", limits.Schedule)
	}
	return why
}
