package quota

import (
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// A grant is a bound on a pool's numbers, which only rises. Every number below it counts against the quota
// until its record is Finished. A view that lags can therefore only count too much, and a scorer that lags
// can only create what is already counted. An unused number is taken back by creating its tombstone.

// Where there is plenty of room, a grant runs ahead of demand, so that a burst needs no further write.
const (
	// minFreeForAhead is the free room, in runners, below which grants are exact.
	minFreeForAhead = 12
	// maxAhead bounds the tombstones that taking a quiet pool's grant back can cost.
	maxAhead = 1024
	// growth is how many times its runners a busy pool may be granted ahead.
	growth = 3
)

// Usable is how many runners a pool may create under the stored grants of the quotas that it is under.
func Usable(quotas []*Quota, pool string, uid types.UID, cost Amounts, tickets Tickets) int {
	usable := math.MaxInt32
	for _, q := range Covering(quotas, pool) {
		grant := q.grantOf(pool, uid)
		if !costOf(grant.Cost).covers(cost) {
			return 0
		}
		usable = min(usable, tickets.unusedThrough(grant.Through))
	}
	return usable
}

func (q *Quota) grantOf(pool string, uid types.UID) v1alpha1.Grant {
	for _, grant := range q.Status.Grants {
		if grant.Pool == pool && grant.UID == uid {
			return grant
		}
	}
	return v1alpha1.Grant{Pool: pool, UID: uid}
}

// Issuance is what must be written for an allocation to take effect.
type Issuance struct {
	// Statuses has each quota's new status, by name. It must be stored on condition that the quota is still
	// as it was read. It has no grant for a pool that is not among the claims, so the caller must make sure
	// that such a pool is gone.
	Statuses map[string]v1alpha1.RunnerQuotaStatus
	// Void has, by pool, the unused numbers that must get tombstones before their room can be granted again.
	Void map[string][]int64
}

// grantState is one pool's grant in one quota.
type grantState struct {
	*poolState
	*membership
	grant v1alpha1.Grant
	// price is what each unused number counts as.
	price vector
	// unused counts the granted numbers that have no record. The pool needs kept of them, and void are taken back.
	unused, kept, void int
}

// Issue raises the grants that the allocation needs, as far as the grants that are out leave room, and
// takes back unused numbers where they do not.
func (a *Allocation) Issue() Issuance {
	issued := Issuance{Statuses: map[string]v1alpha1.RunnerQuotaStatus{}, Void: map[string][]int64{}}
	for _, qs := range a.quotas {
		out, grantStates := a.grantStates(qs)
		status := a.status(qs)
		raise(out, grantStates)
		for _, g := range grantStates {
			// Until a pool has given back what it must, it may not act on its grant alone.
			status.Contended = status.Contended || g.void > 0 || g.Yield > 0
			if g.grant.Through > 0 {
				status.Grants = append(status.Grants, g.grant)
			}
			for i := range g.void {
				issued.Void[g.Pool] = append(issued.Void[g.Pool], g.Tickets.unused(g.kept+i))
			}
		}
		issued.Statuses[qs.now.Name] = status
	}
	for pool, numbers := range issued.Void {
		slices.Sort(numbers)
		issued.Void[pool] = slices.Compact(numbers)
	}
	return issued
}

// grantStates gives the usage of all that is out: the runners that hold a slot, and the unused numbers.
func (a *Allocation) grantStates(qs *quotaState) (out *usage, grantStates []*grantState) {
	q := qs.now.Quota
	out = newUsage(q)
	for _, c := range a.pools {
		s := c.membershipIn(qs)
		if s == nil {
			continue
		}
		g := &grantState{poolState: c, membership: s, grant: q.grantOf(c.Pool, c.UID)}
		cost := costOf(g.grant.Cost)
		g.price, g.unused = q.vector(cost), c.Tickets.unusedThrough(g.grant.Through)
		if cost.covers(c.Cost) {
			g.kept = min(g.unused, c.Granted)
		} else if c.Granted > 0 {
			g.void = g.unused
		}
		// Numbers from before a change of cost were all used, even if this view lacks their records.
		earlier := int64(c.Tickets.unusedThrough(min(g.grant.From-1, g.grant.Through)))
		out.add(s.share, q.vector(c.Used), 1)
		out.add(s.share, q.vector(largest(cost, costOf(g.grant.EarlierCost))), earlier)
		out.add(s.share, g.price, int64(g.unused)-earlier)
		grantStates = append(grantStates, g)
	}
	return out, grantStates
}

func raise(out *usage, grantStates []*grantState) {
	var raised, short []*grantState
	for _, g := range grantStates {
		// One grant has one cost, so a new cost waits until the old numbers are used or void.
		if g.Granted <= g.unused || g.unused > 0 && !maps.Equal(costOf(g.grant.Cost), g.Cost) {
			continue
		}
		g.extend(out, out.room(g.share, g.cost, g.Granted-g.unused))
		if g.unused < g.Granted {
			short = append(short, g)
		} else {
			raised = append(raised, g)
		}
	}
	if reclaim(out, grantStates, short) || slices.ContainsFunc(grantStates, func(g *grantState) bool { return g.waitsAt != nil }) {
		return
	}
	for _, g := range raised {
		if free := out.room(g.share, g.cost, math.MaxInt32); free >= minFreeForAhead {
			busy := growth * (int(g.Used[v1alpha1.ResourceRunners]) + g.Granted)
			g.extend(out, min(free/2, max(min(free/(len(grantStates)+1), maxAhead), busy)))
		}
	}
}

// extend grants n more numbers.
func (g *grantState) extend(out *usage, n int) {
	if n == 0 {
		return
	}
	if before := costOf(g.grant.Cost); !maps.Equal(before, g.Cost) {
		g.grant.EarlierCost = largest(before, costOf(g.grant.EarlierCost)).list()
		g.grant.Cost, g.grant.From, g.price = g.Cost.list(), g.Tickets.unused(0), g.cost
	}
	g.unused += n
	g.kept = min(g.unused, g.Granted)
	g.grant.Through = g.Tickets.unused(g.unused - 1)
	out.add(g.share, g.cost, int64(n))
}

// reclaim takes back as many unused numbers as the pools that are short need, and as are out above a
// lowered limit or in another's reserve. It reports whether room is that scarce.
func reclaim(out *usage, grantStates, short []*grantState) (scarce bool) {
	for _, g := range grantStates {
		out.add(g.share, g.price, -int64(g.void))
	}
	for _, g := range short {
		out.add(g.share, g.cost, int64(g.Granted-g.unused))
	}
	for _, g := range grantStates {
		for ; g.kept+g.void < g.unused && out.exceeds(g.share, g.price); g.void++ {
			out.add(g.share, g.price, -1)
		}
		scarce = scarce || g.void > 0
	}
	return scarce || len(short) > 0
}
