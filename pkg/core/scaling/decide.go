package scaling

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/runnerpod"
)

// Defaults, for a pool that has not been through the API server.
const (
	defaultMaxRunners        = 100
	defaultScaleDownDelay    = time.Minute
	defaultStepInterval      = time.Minute
	defaultSchedulingTimeout = 5 * time.Minute
	defaultStartupTimeout    = 10 * time.Minute
)

// count is one run of the rule. Each stage reads what the earlier ones found.
type count struct {
	Input
	Decision

	policy
	limits      PoolLimits
	revision    string
	templateErr error

	runners supply
	jobs    jobQueue
	// set is nil unless the pool is a scale set.
	set    *setDemand
	target int
	// trouble is why runners cannot start, or nil.
	trouble *trouble
}

// Decide counts demand and supply together, in time linear in the number of records.
// Deciding again on the Status that it gave yields the same Status.
func Decide(in Input) Decision {
	c := &count{Input: in, policy: readPolicy(in.Pool), revision: runnerpod.Revision(in.Pool), templateErr: runnerpod.Check(in.Pool)}
	in.Pool.Status.DeepCopyInto(&c.Status)
	c.limits = c.limitsAt(in.Pool, in.Now)
	c.wakeAt(c.limits.Until)

	taken := c.matchJobs()
	c.countRunners(taken)
	c.countJobs()
	c.countScaleSet(taken)
	c.retireOverdue(taken)
	c.findHeldJobs()
	c.expect()
	c.chooseTarget()
	c.diagnose()
	c.keepProbe()
	c.create()
	c.retireUnconfined()
	c.countSpare()
	c.retireSurplus()
	c.retireOutdated()
	c.yield()
	c.chooseProbe()
	c.chooseInspection()
	usable, outOfNodes := c.usableRunners()
	c.findOverflow(usable, outOfNodes)
	c.Room = c.room(usable, outOfNodes)
	c.offerCapacity(usable, outOfNodes)
	c.report()
	return c.Decision
}

// closed tells whether the pool only lets its running jobs finish.
func (c *count) closed() bool { return c.Pool.Spec.Paused || c.deleted() }

func (c *count) deleted() bool { return c.Pool.DeletionTimestamp != nil }

// wakeAt asks for another count at a time, if that is still to come.
func (c *count) wakeAt(at time.Time) {
	if at.After(c.Now) && (c.NextAt.IsZero() || at.Before(c.NextAt)) {
		c.NextAt = at
	}
}

// due tells whether a time has come, and if not asks for a count then.
func (c *count) due(at time.Time) bool {
	c.wakeAt(at)
	return !at.After(c.Now)
}

func durationOr(d *metav1.Duration, fallback time.Duration) time.Duration {
	if d == nil {
		return fallback
	}
	return d.Duration
}

func scaleDownDelay(pool *v1alpha1.RunnerPool) time.Duration {
	return durationOr(pool.Spec.ScaleDownDelay, defaultScaleDownDelay)
}

func latest(times ...time.Time) time.Time {
	var last time.Time
	for _, t := range times {
		if t.After(last) {
			last = t
		}
	}
	return last
}

// earliest ignores a zero time, which means "never".
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// storedTime rounds a time as storing it would, so that a stored status compares equal.
func storedTime(t time.Time) *metav1.MicroTime {
	return new(metav1.NewMicroTime(t.Truncate(time.Microsecond)))
}

func timeOf(t *metav1.MicroTime) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.Time
}

// covers tells whether a stored watermark has reached a time.
func covers(mark *metav1.MicroTime, t time.Time) bool {
	return mark != nil && t.Sub(mark.Time) < time.Microsecond
}
