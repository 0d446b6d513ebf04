package plan

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/quota"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/events"
)

// Sharing is how the room of all RunnerQuotas is shared out, on one view.
type Sharing struct {
	quota.Issuance
	Quotas  []*quota.Quota
	members map[events.Ref]*member
}

// member is a pool under a quota. Its plan's Pool is nil if only its runners remain.
type member struct {
	plan  Plan
	claim *quota.Claim
	// usable is how many runners its stored grants let it create.
	usable int
}

// Share counts every pool that is under a quota, and shares the room out.
func Share(view View, now time.Time) *Sharing { return share(view, view.Quotas(), now) }

func share(view View, quotas []*quota.Quota, now time.Time) *Sharing {
	s := &Sharing{Quotas: quotas, members: map[events.Ref]*member{}}
	var claims []*quota.Claim
	for _, ref := range view.Names() {
		if len(quota.Covering(quotas, ref.String())) > 0 {
			m := newMember(view, quotas, ref, now)
			m.claimUse()
			s.members[ref], claims = m, append(claims, m.claim)
		}
	}
	allocation := quota.Allocate(quotas, claims)
	for _, m := range s.members {
		m.plan.allowance.Follow(allocation.Decision(m.claim.Pool), m.plan.Need)
	}
	s.Issuance = allocation.Issue()
	return s
}

// newMember plans as if the pool had its quotas to itself.
func newMember(view View, quotas []*quota.Quota, ref events.Ref, now time.Time) *member {
	m := &member{plan: read(view, ref, now), claim: &quota.Claim{Pool: ref.String()}}
	if pool := m.plan.Pool; pool != nil {
		numbers := make([]int64, len(m.plan.own))
		for i, runner := range m.plan.own {
			numbers[i] = runner.Number()
		}
		m.claim.UID, m.claim.Cost, m.claim.Tickets = pool.UID, pool.Cost(), quota.NewTickets(pool.Status.Floor, numbers)
		m.usable = quota.Usable(quotas, m.claim.Pool, pool.UID, m.claim.Cost, m.claim.Tickets)
	}
	m.plan.decide(view, scaling.Unshared(quota.Most(quotas, m.claim.Pool, m.claim.Cost)))
	return m
}

// claimUse completes the claim. Each runner costs what it did when it was created.
func (m *member) claimUse() {
	c, need := m.claim, m.plan.Need
	costs := map[string]quota.Amounts{}
	costOf := func(runner *record.Runner) quota.Amounts {
		if runner.Requests == "" && c.Cost != nil {
			return c.Cost
		}
		if costs[runner.Requests] == nil {
			costs[runner.Requests] = quota.RunnerCost(runner.Requested(), max(c.Cost.Pods(), 1))
		}
		return costs[runner.Requests]
	}
	c.Queued, c.Standby, c.Since, c.Used, c.Leaving = need.Queued, need.Standby, need.Since, quota.Amounts{}, quota.Amounts{}
	for _, runner := range m.plan.runners {
		if runner.Live() {
			c.Used.Add(costOf(runner))
		}
		// One that waits for its container to exit may take minutes, and may turn out to have a job.
		if runner.Phase == v1alpha1.RunnerRetiring && m.plan.now.Sub(runner.RetiredAt) < leavingTime {
			c.Leaving.Add(costOf(runner))
		}
	}
	for _, retirement := range m.plan.Retire {
		c.Leaving.Add(costOf(retirement.Runner))
	}
	for _, runner := range need.Spare {
		c.Spare = append(c.Spare, costOf(runner))
	}
}

// leavingTime is how long a Retiring runner's room counts as about to come free.
const leavingTime = time.Minute

// underQuota counts the other pools only if this one's grant does not do, or some pool lacks room.
func underQuota(view View, quotas []*quota.Quota, ref events.Ref, now time.Time) Plan {
	if !slices.ContainsFunc(quota.Covering(quotas, ref.String()), func(q *quota.Quota) bool { return !q.Settled() }) {
		if m := newMember(view, quotas, ref, now); len(m.plan.Create) <= m.usable {
			return m.plan
		}
	}
	return share(view, quotas, now).For(view, ref, now)
}

// For is the function For, for a caller that has shared the room out already.
func (s *Sharing) For(view View, ref events.Ref, now time.Time) Plan {
	if len(quota.Covering(s.Quotas, ref.String())) == 0 {
		return For(view, ref, now)
	}
	m := s.members[ref]
	if m == nil {
		m = newMember(view, s.Quotas, ref, now)
	}
	// The records are not read again: the grant must be judged on the very numbers that are issued.
	p := m.plan
	p.decide(view, p.allowance)
	p.Create, p.Sharing = p.Create[:min(len(p.Create), m.usable)], s
	return p
}

// Writes are the quotas whose status must be stored before the sharing takes effect, with that status.
// With counts, they include those that only show old figures.
func (s *Sharing) Writes(counts bool) (writes []*v1alpha1.RunnerQuota) {
	for _, q := range s.Quotas {
		if status := s.Statuses[q.Name]; q.Binding(&status) || counts && !equality.Semantic.DeepEqual(q.Status, status) {
			write := *q.RunnerQuota
			write.Status = status
			writes = append(writes, &write)
		}
	}
	return writes
}

// Abandoned lists the stored grants that the writes drop, although their pool is still under the quota
// by its name. That is safe only if the pool is gone, and not merely missing from the view.
func (s *Sharing) Abandoned() (grants []v1alpha1.Grant) {
	for _, q := range s.Quotas {
		for _, grant := range q.Status.Grants {
			if m := s.members[record.ParseRef(grant.Pool)]; (m == nil || m.claim.UID != grant.UID) && q.ShareOf(grant.Pool) >= 0 {
				grants = append(grants, grant)
			}
		}
	}
	return grants
}

// Tombstones are the records that take unused numbers back.
func (s *Sharing) Tombstones() (tombstones []*record.Runner) {
	for key, numbers := range s.Void {
		p := s.members[record.ParseRef(key)].plan
		for _, number := range numbers {
			tombstones = append(tombstones, record.VoidTicket(p.Pool.RunnerPool, number, p.now))
		}
	}
	return tombstones
}

// Turn is what a pool has to do about its share. It stays the same until the pool has done it.
type Turn struct {
	// Records is the number of the pool's records, which rises with each runner that it creates.
	Records, Create int
	Yield           string
}

// Turns has every pool's turn, which is zero unless the pool may create runners, or must retire some.
func (s *Sharing) Turns() map[events.Ref]Turn {
	turns := map[events.Ref]Turn{}
	for ref, m := range s.members {
		turns[ref] = Turn{}
		if a := m.plan.allowance; min(a.Granted, m.usable) > 0 || a.Yield > 0 {
			turns[ref] = Turn{len(m.plan.own), min(a.Granted, m.usable), strings.Join(a.Yielding, " ")}
		}
	}
	return turns
}

// Misinformed lists the pools whose status does not say who holds the room that they wait for.
func (s *Sharing) Misinformed() (pools []*placement.Pool) {
	for _, m := range s.members {
		if pool := m.plan.Pool; pool != nil && pool.Status.WaitsFor != m.plan.allowance.Why {
			pools = append(pools, pool)
		}
	}
	return pools
}
