package quota

import (
	"cmp"
	"slices"
)

// turn finds a pool that no other goes before. Quotas may disagree in a circle, so the search is bounded.
func turn(open []*poolState) (best int) {
	for range open {
		before := best
		for i, c := range open {
			if i != best && compare(c, open[best]) < 0 {
				best = i
			}
		}
		if best == before {
			break
		}
	}
	return best
}

// compare is negative if x goes before y. The quotas that both are under decide, the most pressed first.
// Then come the pools' own use, so that those of one share take turns too, and the longest wait.
func compare(x, y *poolState) int {
	byPool, rivals := 0, false
	for _, s := range x.memberships {
		other := y.membershipIn(s.quotaState)
		if other == nil {
			continue
		}
		if s.share != other.share {
			shares := s.soon.Spec.Shares
			if order := cmp.Or(
				first(s.soon.withinReserve(s.share, s.cost), s.soon.withinReserve(other.share, other.cost)),
				cmp.Compare(shares[other.share].Priority, shares[s.share].Priority),
				cmp.Compare(s.soon.level(s.share), s.soon.level(other.share)),
			); order != 0 {
				return order
			}
		} else if byPool == 0 {
			byPool = cmp.Compare(s.soon.dominant(s.used), s.soon.dominant(other.used))
		}
		rivals = true
	}
	if !rivals {
		return 0
	}
	return cmp.Or(byPool, x.Since.Compare(y.Since))
}

func first(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return -1
	}
	return 1
}

// mark puts the share in line for each resource of which too little is free for one runner.
func (s *membership) mark(line [][]int, u *usage) {
	for r, n := range s.cost {
		if n > 0 && n > u.free(s.share, r) && !slices.Contains(line[r], s.share) {
			line[r] = append(line[r], s.share)
		}
	}
}

// behind tells whether an earlier turn waits for a resource. Another share's turn does not hold up a reserve.
func (s *membership) behind(line [][]int, r int) bool {
	reserved := s.soon.used[s.share][r]+s.cost[r] <= s.soon.reserves[s.share][r]
	return s.cost[r] > 0 && len(line[r]) > 0 && (!reserved || slices.Contains(line[r], s.share))
}

func (c *poolState) behind(line func(*quotaState) [][]int) bool {
	for _, s := range c.memberships {
		for r := range s.cost {
			if s.behind(line(s.quotaState), r) {
				return true
			}
		}
	}
	return false
}

// keepsTurn tells whether gathering room for a runner can succeed. A rival gets the turn back once it has
// shrunk to this share's level; if the runner does not fit by then, the room would stay unused for ever.
func (s *membership) keepsTurn() bool {
	u := s.soon
	if u.dominant(s.used) == 0 || u.withinReserve(s.share, s.cost) {
		return true
	}
	own, level := u.Spec.Shares[s.share].Priority, u.level(s.share)
	for r, n := range s.cost {
		free := float64(u.limits[r] - u.used[s.share][r])
		for rival, share := range u.Spec.Shares {
			kept := float64(u.used[rival][r])
			switch {
			case rival == s.share:
				continue
			case share.Priority < own:
				kept = 0
			case share.Priority == own && u.level(rival) > level:
				kept *= level / u.level(rival)
			}
			free -= max(kept, float64(u.reserves[rival][r]))
		}
		// Half a unit absorbs rounding.
		if n > 0 && float64(n) > free+0.5 {
			return false
		}
	}
	return true
}
