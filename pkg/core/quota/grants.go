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
	// plenty is the free room, in runners, below which grants are exact.
	plenty = 12
	// maxAhead bounds the tombstones that taking a quiet pool's grant back can cost.
	maxAhead = 256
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

// holding is one pool's grant in one quota.
type holding struct {
	*claimant
	*seat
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
	for _, b := range a.books {
		out, holdings := a.holdings(b)
		status := a.status(b)
		raise(out, holdings)
		for _, h := range holdings {
			// Until a pool has given back what it must, it may not act on its grant alone.
			status.Contended = status.Contended || h.void > 0 || h.Yield > 0
			if h.grant.Through > 0 {
				status.Grants = append(status.Grants, h.grant)
			}
			for i := range h.void {
				issued.Void[h.Pool] = append(issued.Void[h.Pool], h.Tickets.unused(h.kept+i))
			}
		}
		issued.Statuses[b.now.Name] = status
	}
	for pool, numbers := range issued.Void {
		slices.Sort(numbers)
		issued.Void[pool] = slices.Compact(numbers)
	}
	return issued
}

// holdings gives the ledger of all that is out: the runners that hold a slot, and the unused numbers.
func (a *Allocation) holdings(b *book) (out *ledger, holdings []*holding) {
	q := b.now.Quota
	out = newLedger(q)
	for _, c := range a.claimants {
		s := c.seatIn(b)
		if s == nil {
			continue
		}
		h := &holding{claimant: c, seat: s, grant: q.grantOf(c.Pool, c.UID)}
		cost := costOf(h.grant.Cost)
		h.price, h.unused = q.vector(cost), c.Tickets.unusedThrough(h.grant.Through)
		if cost.covers(c.Cost) {
			h.kept = min(h.unused, c.Granted)
		} else if c.Granted > 0 {
			h.void = h.unused
		}
		// Numbers from before a change of cost were all used, even if this view lacks their records.
		earlier := int64(c.Tickets.unusedThrough(min(h.grant.From-1, h.grant.Through)))
		out.add(s.share, q.vector(c.Used), 1)
		out.add(s.share, q.vector(largest(cost, costOf(h.grant.EarlierCost))), earlier)
		out.add(s.share, h.price, int64(h.unused)-earlier)
		holdings = append(holdings, h)
	}
	return out, holdings
}

func raise(out *ledger, holdings []*holding) {
	var raised, short []*holding
	for _, h := range holdings {
		// One grant has one cost, so a new cost waits until the old numbers are used or void.
		if h.Granted <= h.unused || h.unused > 0 && !maps.Equal(costOf(h.grant.Cost), h.Cost) {
			continue
		}
		h.extend(out, out.room(h.share, h.cost, h.Granted-h.unused))
		if h.unused < h.Granted {
			short = append(short, h)
		} else {
			raised = append(raised, h)
		}
	}
	if reclaim(out, holdings, short) || slices.ContainsFunc(holdings, func(h *holding) bool { return h.waitsAt != nil }) {
		return
	}
	for _, h := range raised {
		if free := out.room(h.share, h.cost, math.MaxInt32); free >= plenty {
			busy := growth * (int(h.Used[v1alpha1.ResourceRunners]) + h.Granted)
			h.extend(out, min(free/2, max(min(free/(len(holdings)+1), maxAhead), busy)))
		}
	}
}

// extend grants n more numbers.
func (h *holding) extend(out *ledger, n int) {
	if n == 0 {
		return
	}
	if before := costOf(h.grant.Cost); !maps.Equal(before, h.Cost) {
		h.grant.EarlierCost = largest(before, costOf(h.grant.EarlierCost)).list()
		h.grant.Cost, h.grant.From, h.price = h.Cost.list(), h.Tickets.unused(0), h.cost
	}
	h.unused += n
	h.kept = min(h.unused, h.Granted)
	h.grant.Through = h.Tickets.unused(h.unused - 1)
	out.add(h.share, h.cost, int64(n))
}

// reclaim takes back as many unused numbers as the pools that are short need, and as are out above a
// lowered limit or in another's reserve. It reports whether room is that scarce.
func reclaim(out *ledger, holdings, short []*holding) (scarce bool) {
	for _, h := range holdings {
		out.add(h.share, h.price, -int64(h.void))
	}
	for _, h := range short {
		out.add(h.share, h.cost, int64(h.Granted-h.unused))
	}
	for _, h := range holdings {
		for ; h.kept+h.void < h.unused && out.exceeds(h.share, h.price); h.void++ {
			out.add(h.share, h.price, -1)
		}
		scarce = scarce || h.void > 0
	}
	return scarce || len(short) > 0
}
