package quota

import (
	"cmp"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Claim is what one pool has and wants.
type Claim struct {
	// Pool is NAMESPACE/NAME. UID is empty if the pool is gone, and only its runners remain.
	Pool string
	UID  types.UID
	// Cost is that of a new runner.
	Cost Amounts
	// Used covers every runner that holds a slot, and Leaving those of them that are on their way out.
	Used, Leaving Amounts
	// Spare has the cost of each runner that has no job and none queued for it, in the order in which they would go.
	Spare []Amounts
	// Queued is the new runners that the pool wants for queued jobs, and Standby those that it wants besides.
	Queued, Standby int
	// Since is when its oldest job was queued, or when it last got a runner if that is later. Pools that
	// tie so take turns, however long the backlog of one.
	Since time.Time
	// Tickets are the numbers that the pool has used.
	Tickets Tickets
}

// Decision is what one pool gets.
type Decision struct {
	// Granted is how many runners it may create now.
	Granted int
	// Promised is how many more it will get once runners that are leaving or yielding have gone.
	Promised int
	// Yield is how many of its spare runners must give way to the queued jobs of other pools.
	Yield int
	// Room is how many runners would fit besides.
	Room int
	// Why says who holds the room, if the pool gets less than it wants.
	Why string
}

// Allocation is the result of sharing out the room of some quotas.
type Allocation struct {
	// quotas are in order of pressure, and pools of name.
	quotas []*quotaState
	pools  []*poolState
}

// quotaState is one quota during an allocation.
type quotaState struct {
	// now has the runners that exist or are granted. soon leaves out those that are leaving or yield, and
	// has those that are promised.
	now, soon *usage
	// gathering tells, for each resource, the shares that wait for enough of it to come free. Nobody whose
	// turn is later may take it. awaited is the same for promised runners, whose room may be promised on.
	gathering, awaited [][]int
	// pressure is the greatest part of a limit that is used or wanted.
	pressure float64
	// first is the first pool whose job had to wait for this quota.
	first *poolState
}

// poolState is one pool during an allocation.
type poolState struct {
	*Claim
	Decision
	memberships []*membership
	// waitsAt is the quota that first lacked room for it, and lacks the resource.
	waitsAt *membership
	lacks   int
	// tooLarge is true if no runner of the pool can ever fit.
	tooLarge bool
}

// membership is a pool's place in one quota. used is the pool's own part of soon.
type membership struct {
	*quotaState
	share      int
	cost, used vector
}

// Allocate shares out the room of the quotas, one runner at a time. Queued jobs go before standby. Among
// either, a share within its reserve goes first, then the highest priority, then the least use for the
// weight. A runner must fit every quota that its pool is under.
func Allocate(quotas []*Quota, claims []*Claim) *Allocation {
	a := newAllocation(quotas, claims)
	a.yieldExcess()
	// What a job was granted stays granted, or scorers whose views differ would take it from each other.
	for _, c := range a.pools {
		if c.Queued > 0 {
			for range min(c.Queued, Usable(quotas, c.Pool, c.UID, c.Cost, c.Tickets), c.room()) {
				c.grant()
			}
		}
	}
	a.serve(func(c *poolState) int { return c.Queued }, a.serveJob)
	a.serve(func(c *poolState) int { return c.Queued + c.Standby }, (*poolState).grant)
	for _, c := range a.pools {
		if c.waitsAt != nil {
			c.Why = c.describeWait()
		} else if !c.tooLarge {
			c.Room = c.room()
		}
	}
	return a
}

// Decision is what a pool gets.
func (a *Allocation) Decision(pool string) Decision {
	if i, found := slices.BinarySearchFunc(a.pools, pool, func(c *poolState, pool string) int { return cmp.Compare(c.Pool, pool) }); found {
		return a.pools[i].Decision
	}
	return Decision{}
}

func newAllocation(quotas []*Quota, claims []*Claim) *Allocation {
	a := &Allocation{}
	for _, claim := range claims {
		most, _ := Most(quotas, claim.Pool, claim.Cost)
		a.pools = append(a.pools, &poolState{Claim: claim, tooLarge: most == 0})
	}
	slices.SortFunc(a.pools, func(x, y *poolState) int { return cmp.Compare(x.Pool, y.Pool) })
	for _, q := range quotas {
		qs := &quotaState{now: newUsage(q), soon: newUsage(q), gathering: make([][]int, len(q.limits)), awaited: make([][]int, len(q.limits))}
		wanted := make([]float64, len(q.limits))
		for _, c := range a.pools {
			if share := q.ShareOf(c.Pool); share >= 0 {
				s, used := &membership{qs, share, q.vector(c.Cost), make(vector, len(q.limits))}, q.vector(c.Used)
				c.memberships = append(c.memberships, s)
				qs.now.add(share, used, 1)
				s.addSoon(used, 1)
				s.addSoon(q.vector(c.Leaving), -1)
				for r := range wanted {
					wanted[r] += float64(used[r]) + float64(c.Queued)*float64(s.cost[r])
					qs.pressure = max(qs.pressure, wanted[r]/float64(max(q.limits[r], 1)))
				}
			}
		}
		a.quotas = append(a.quotas, qs)
	}
	slices.SortFunc(a.quotas, byPressure)
	for _, c := range a.pools {
		slices.SortFunc(c.memberships, func(x, y *membership) int { return byPressure(x.quotaState, y.quotaState) })
	}
	return a
}

func byPressure(x, y *quotaState) int {
	return cmp.Or(cmp.Compare(y.pressure, x.pressure), cmp.Compare(x.now.Name, y.now.Name))
}

func (s *membership) addSoon(amount vector, n int64) {
	s.soon.add(s.share, amount, n)
	for r := range amount {
		s.used[r] += n * amount[r]
	}
}

// yieldExcess has spare runners yield that are above a lowered limit, or in another share's reserve.
func (a *Allocation) yieldExcess() {
	for _, c := range a.pools {
		for c.Yield < len(c.Spare) && slices.ContainsFunc(c.memberships, func(s *membership) bool { return s.soon.exceeds(s.share, s.soon.vector(c.Spare[c.Yield])) }) {
			c.countSpare(-1)
			c.Yield++
		}
	}
}

// serve offers one runner after another to whoever has the turn, until each has all it wants or must wait.
func (a *Allocation) serve(wanted func(*poolState) int, offer func(*poolState) bool) {
	satisfied := func(c *poolState) bool { return c.Granted+c.Promised >= wanted(c) }
	open := slices.DeleteFunc(slices.Clone(a.pools), func(c *poolState) bool { return c.tooLarge || c.waitsAt != nil || satisfied(c) })
	for len(open) > 0 {
		if i := turn(open); !offer(open[i]) || satisfied(open[i]) {
			open = slices.Delete(open, i, i+1)
		}
	}
}

// serveJob finds room for one queued job: now, or once leaving and spare runners have gone.
func (a *Allocation) serveJob(c *poolState) bool {
	if c.waitsAt == nil && c.grant() {
		return true
	}
	if c.waitsAt.first == nil {
		c.waitsAt.first = c
	}
	if !c.behind(func(qs *quotaState) [][]int { return qs.gathering }) && a.makeRoom(c) {
		c.Promised++
		for _, s := range c.memberships {
			s.addSoon(s.cost, 1)
			s.mark(s.awaited, s.now)
		}
		return true
	}
	// Room that one quota gathers is wasted if another would not let the runner start.
	if !slices.ContainsFunc(c.memberships, func(s *membership) bool { return !s.keepsTurn() }) {
		for _, s := range c.memberships {
			s.mark(s.gathering, s.soon)
		}
	}
	return false
}

// grant gives the pool one runner if it fits now. If not, it notes where the pool waits.
func (c *poolState) grant() bool {
	for _, s := range c.memberships {
		for r, n := range s.cost {
			if n > 0 && (n > min(s.now.free(s.share, r), s.soon.free(s.share, r)) || s.behind(s.gathering, r) || s.behind(s.awaited, r)) {
				c.waitsAt, c.lacks = s, r
				return false
			}
		}
	}
	c.Granted++
	for _, s := range c.memberships {
		s.now.add(s.share, s.cost, 1)
		s.addSoon(s.cost, 1)
	}
	return true
}

func (c *poolState) room() int {
	if c.behind(func(qs *quotaState) [][]int { return qs.gathering }) || c.behind(func(qs *quotaState) [][]int { return qs.awaited }) {
		return 0
	}
	room := math.MaxInt32
	for _, s := range c.memberships {
		room = s.soon.room(s.share, s.cost, s.now.room(s.share, s.cost, room))
	}
	return room
}

// makeRoom has spare runners of other pools yield, but only if the pool's runner then fits. Otherwise
// they would be replaced and yield again, for nothing.
func (a *Allocation) makeRoom(c *poolState) bool {
	var givers []*poolState
	for slices.ContainsFunc(c.memberships, func(s *membership) bool { return s.soon.room(s.share, s.cost, 1) == 0 }) {
		var giver *poolState
		for _, other := range a.pools {
			if other != c && other.canRelieve(c) && (giver == nil || compare(other, giver) >= 0) {
				giver = other
			}
		}
		if giver == nil {
			for _, giver := range givers {
				giver.Yield--
				giver.countSpare(1)
			}
			return false
		}
		giver.countSpare(-1)
		giver.Yield++
		givers = append(givers, giver)
	}
	return true
}

// countSpare adds the pool's next spare runner to what its quotas will soon use, or takes it off.
func (c *poolState) countSpare(n int64) {
	for _, s := range c.memberships {
		s.addSoon(s.soon.vector(c.Spare[c.Yield]), n)
	}
}

func (c *poolState) canRelieve(needy *poolState) bool {
	return c.Yield < len(c.Spare) && slices.ContainsFunc(needy.memberships, func(s *membership) bool {
		own := c.membershipIn(s.quotaState)
		return own != nil && s.soon.relieves(s.share, s.cost, own.share, s.soon.vector(c.Spare[c.Yield]))
	})
}

func (c *poolState) membershipIn(qs *quotaState) *membership {
	for _, s := range c.memberships {
		if s.quotaState == qs {
			return s
		}
	}
	return nil
}
