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

// Verdict is what one pool gets.
type Verdict struct {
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
	// books are in order of pressure, and claimants of name.
	books     []*book
	claimants []*claimant
}

// book is one quota during an allocation.
type book struct {
	// now has the runners that exist or are granted. soon leaves out those that are leaving or yield, and
	// has those that are promised.
	now, soon *ledger
	// gathering tells, for each resource, the shares that wait for enough of it to come free. Nobody whose
	// turn is later may take it. awaited is the same for promised runners, whose room may be promised on.
	gathering, awaited [][]int
	// pressure is the greatest part of a limit that is used or wanted.
	pressure float64
	// first is the first claimant whose job had to wait for this quota.
	first *claimant
}

// claimant is one pool during an allocation.
type claimant struct {
	*Claim
	Verdict
	seats []*seat
	// waitsAt is the quota that first lacked room for it, and lacks the resource.
	waitsAt *seat
	lacks   int
	// tooLarge is true if no runner of the pool can ever fit.
	tooLarge bool
}

// seat is a pool's place in one quota. used is the pool's own part of the ledger soon.
type seat struct {
	*book
	share      int
	cost, used vector
}

// Allocate shares out the room of the quotas, one runner at a time. Queued jobs go before standby. Among
// either, a share within its reserve goes first, then the highest priority, then the least use for the
// weight. A runner must fit every quota that its pool is under.
func Allocate(quotas []*Quota, claims []*Claim) *Allocation {
	a := newAllocation(quotas, claims)
	a.shed()
	// What a job was granted stays granted, or scorers whose views differ would take it from each other.
	for _, c := range a.claimants {
		if c.Queued > 0 {
			for range min(c.Queued, Usable(quotas, c.Pool, c.UID, c.Cost, c.Tickets), c.room()) {
				c.grant()
			}
		}
	}
	a.serve(func(c *claimant) int { return c.Queued }, a.serveJob)
	a.serve(func(c *claimant) int { return c.Queued + c.Standby }, (*claimant).grant)
	for _, c := range a.claimants {
		if c.waitsAt != nil {
			c.Why = c.describeWait()
		} else if !c.tooLarge {
			c.Room = c.room()
		}
	}
	return a
}

// Verdict is what a pool gets.
func (a *Allocation) Verdict(pool string) Verdict {
	if i, found := slices.BinarySearchFunc(a.claimants, pool, func(c *claimant, pool string) int { return cmp.Compare(c.Pool, pool) }); found {
		return a.claimants[i].Verdict
	}
	return Verdict{}
}

func newAllocation(quotas []*Quota, claims []*Claim) *Allocation {
	a := &Allocation{}
	for _, claim := range claims {
		most, _ := Most(quotas, claim.Pool, claim.Cost)
		a.claimants = append(a.claimants, &claimant{Claim: claim, tooLarge: most == 0})
	}
	slices.SortFunc(a.claimants, func(x, y *claimant) int { return cmp.Compare(x.Pool, y.Pool) })
	for _, q := range quotas {
		b := &book{now: newLedger(q), soon: newLedger(q), gathering: make([][]int, len(q.limits)), awaited: make([][]int, len(q.limits))}
		wanted := make([]float64, len(q.limits))
		for _, c := range a.claimants {
			if share := q.ShareOf(c.Pool); share >= 0 {
				s, used := &seat{b, share, q.vector(c.Cost), make(vector, len(q.limits))}, q.vector(c.Used)
				c.seats = append(c.seats, s)
				b.now.add(share, used, 1)
				s.addSoon(used, 1)
				s.addSoon(q.vector(c.Leaving), -1)
				for r := range wanted {
					wanted[r] += float64(used[r]) + float64(c.Queued)*float64(s.cost[r])
					b.pressure = max(b.pressure, wanted[r]/float64(max(q.limits[r], 1)))
				}
			}
		}
		a.books = append(a.books, b)
	}
	slices.SortFunc(a.books, byPressure)
	for _, c := range a.claimants {
		slices.SortFunc(c.seats, func(x, y *seat) int { return byPressure(x.book, y.book) })
	}
	return a
}

func byPressure(x, y *book) int {
	return cmp.Or(cmp.Compare(y.pressure, x.pressure), cmp.Compare(x.now.Name, y.now.Name))
}

func (s *seat) addSoon(amount vector, n int64) {
	s.soon.add(s.share, amount, n)
	for r := range amount {
		s.used[r] += n * amount[r]
	}
}

// shed has spare runners yield that are above a lowered limit, or in another share's reserve.
func (a *Allocation) shed() {
	for _, c := range a.claimants {
		for c.Yield < len(c.Spare) && slices.ContainsFunc(c.seats, func(s *seat) bool { return s.soon.exceeds(s.share, s.soon.vector(c.Spare[c.Yield])) }) {
			c.countSpare(-1)
			c.Yield++
		}
	}
}

// serve offers one runner after another to whoever has the turn, until each has all it wants or must wait.
func (a *Allocation) serve(wanted func(*claimant) int, offer func(*claimant) bool) {
	satisfied := func(c *claimant) bool { return c.Granted+c.Promised >= wanted(c) }
	open := slices.DeleteFunc(slices.Clone(a.claimants), func(c *claimant) bool { return c.tooLarge || c.waitsAt != nil || satisfied(c) })
	for len(open) > 0 {
		if i := turn(open); !offer(open[i]) || satisfied(open[i]) {
			open = slices.Delete(open, i, i+1)
		}
	}
}

// serveJob finds room for one queued job: now, or once leaving and spare runners have gone.
func (a *Allocation) serveJob(c *claimant) bool {
	if c.waitsAt == nil && c.grant() {
		return true
	}
	if c.waitsAt.first == nil {
		c.waitsAt.first = c
	}
	if !c.behind(func(b *book) [][]int { return b.gathering }) && a.makeRoom(c) {
		c.Promised++
		for _, s := range c.seats {
			s.addSoon(s.cost, 1)
			s.mark(s.awaited, s.now)
		}
		return true
	}
	// Room that one quota gathers is wasted if another would not let the runner start.
	if !slices.ContainsFunc(c.seats, func(s *seat) bool { return !s.keepsTurn() }) {
		for _, s := range c.seats {
			s.mark(s.gathering, s.soon)
		}
	}
	return false
}

// grant gives the pool one runner if it fits now. If not, it notes where the pool waits.
func (c *claimant) grant() bool {
	for _, s := range c.seats {
		for r, n := range s.cost {
			if n > 0 && (n > min(s.now.free(s.share, r), s.soon.free(s.share, r)) || s.behind(s.gathering, r) || s.behind(s.awaited, r)) {
				c.waitsAt, c.lacks = s, r
				return false
			}
		}
	}
	c.Granted++
	for _, s := range c.seats {
		s.now.add(s.share, s.cost, 1)
		s.addSoon(s.cost, 1)
	}
	return true
}

func (c *claimant) room() int {
	if c.behind(func(b *book) [][]int { return b.gathering }) || c.behind(func(b *book) [][]int { return b.awaited }) {
		return 0
	}
	room := math.MaxInt32
	for _, s := range c.seats {
		room = s.soon.room(s.share, s.cost, s.now.room(s.share, s.cost, room))
	}
	return room
}

// makeRoom has spare runners of other pools yield, but only if the pool's runner then fits. Otherwise
// they would be replaced and yield again, for nothing.
func (a *Allocation) makeRoom(c *claimant) bool {
	var givers []*claimant
	for slices.ContainsFunc(c.seats, func(s *seat) bool { return s.soon.room(s.share, s.cost, 1) == 0 }) {
		var giver *claimant
		for _, other := range a.claimants {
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

// countSpare adds the pool's next spare runner to the ledgers soon, or takes it off.
func (c *claimant) countSpare(n int64) {
	for _, s := range c.seats {
		s.addSoon(s.soon.vector(c.Spare[c.Yield]), n)
	}
}

func (c *claimant) canRelieve(needy *claimant) bool {
	return c.Yield < len(c.Spare) && slices.ContainsFunc(needy.seats, func(s *seat) bool {
		own := c.seatIn(s.book)
		return own != nil && s.soon.relieves(s.share, s.cost, own.share, s.soon.vector(c.Spare[c.Yield]))
	})
}

func (c *claimant) seatIn(b *book) *seat {
	for _, s := range c.seats {
		if s.book == b {
			return s
		}
	}
	return nil
}
