package scaling

import (
	"fmt"
	"math"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/quota"
	"startline.dev/startline/pkg/core/record"
)

// ReasonQuotaTooSmall is that of a pool none of whose runners can ever fit its RunnerQuota.
const ReasonQuotaTooSmall = "QuotaTooSmall"

// Allowance is what RunnerQuotas leave a pool.
type Allowance struct {
	// Most is how many runners the pool could ever have. If that is none, TooLarge says why.
	Most     int
	TooLarge string
	quota.Decision
	// Yielding names the spare runners that must give way, so that a count on a later view picks no others.
	Yielding []string
}

// Unshared is the allowance of a pool that has its quotas to itself. With it, a count finds the pool's Need.
func Unshared(most int, tooLarge string) *Allowance {
	return &Allowance{Most: most, TooLarge: tooLarge, Decision: quota.Decision{Granted: math.MaxInt32, Room: math.MaxInt32}}
}

// Follow takes over the quotas' decision on a need.
func (a *Allowance) Follow(decision quota.Decision, need Need) {
	a.Decision = decision
	for _, r := range need.Spare[:decision.Yield] {
		a.Yielding = append(a.Yielding, r.Name)
	}
}

// Need is what a pool under a quota wants from it, and could give back.
type Need struct {
	// Queued is the new runners that it wants for queued jobs, and Standby those that it wants besides.
	Queued, Standby int
	// Spare are its runners that have no job and none queued for them, in the order in which they would go.
	Spare []*record.Runner
	// Since is when its oldest job was queued, or when it last got a runner if that is later.
	Since time.Time
}

func (c *count) quotaTooSmall() *trouble {
	if c.Quota == nil || c.Quota.TooLarge == "" {
		return nil
	}
	return &trouble{Problem: v1alpha1.Problem{Reason: ReasonQuotaTooSmall, Cause: c.Quota.TooLarge, Fix: "Lower the pool's requests, or have the quota raised."}}
}

// withinQuota notes that n runners are wanted, and gives how many of them may be created.
func (c *count) withinQuota(n int) int {
	if c.Quota == nil {
		return n
	}
	c.Need.Queued = min(max(c.urgent()-len(c.runners.free)-len(c.idleOutdated()), 0), n)
	c.Need.Standby = n - c.Need.Queued
	for _, job := range c.jobs.waiting {
		c.Need.Since = earliest(c.Need.Since, record.QueuedAt(job))
	}
	for _, r := range c.Runners {
		if r.Reason != record.Void {
			c.Need.Since = latest(c.Need.Since, r.RequestedAt)
		}
	}
	if lacking := n - c.Quota.Granted; lacking > 0 && c.Quota.Why != "" {
		c.Status.WaitsFor = c.Quota.Why
		c.Status.TargetReason += fmt.Sprintf("; %d waiting for %s", lacking, c.Quota.Why)
	}
	return min(n, c.Quota.Granted)
}

// urgent is how many free runners are more than standby. A scale set that backs off gets no job, so its
// probe stands for one. As standby it would never run in a busy fleet.
func (c *count) urgent() int {
	if c.set != nil && c.BackingOff && !c.closed() {
		return max(c.queued(nil), 1)
	}
	return c.queued(nil)
}

func (c *count) idleOutdated() []*record.Runner {
	return slices.DeleteFunc(slices.Clone(c.runners.outdated), (*record.Runner).Pending)
}

// yield retires the spare runners that the quota names, however young they are.
func (c *count) yield() {
	if c.Quota == nil {
		return
	}
	s := &c.runners
	slices.SortFunc(s.free, record.LeastReadyFirst)
	spare := slices.Concat(s.outdated, s.free)
	c.Need.Spare = spare[:max(len(spare)-c.urgent()-c.offsetByExits(), 0)]
	for _, r := range c.Need.Spare {
		if slices.Contains(c.Quota.Yielding, r.Name) {
			c.retire(r, record.Yielded, "its RunnerQuota has no room for standby")
			gone := func(other *record.Runner) bool { return other == r }
			s.free, s.outdated = slices.DeleteFunc(s.free, gone), slices.DeleteFunc(s.outdated, gone)
		}
	}
}

// awaitsShare tells whether a queued job will get no runner until the quota has room.
func (c *count) awaitsShare() bool {
	return c.Quota != nil && c.Need.Queued-c.Quota.Promised > c.Quota.Granted
}
