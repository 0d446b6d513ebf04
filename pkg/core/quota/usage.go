package quota

// usage is what each share of one quota uses.
type usage struct {
	*Quota
	used []vector
	// held sums, over the shares, the greater of use and reserve.
	held vector
}

func newUsage(q *Quota) *usage {
	u := &usage{Quota: q, used: make([]vector, len(q.reserves)), held: make(vector, len(q.limits))}
	for share := range u.used {
		u.used[share] = make(vector, len(q.limits))
	}
	for r := range u.held {
		u.held[r] = q.reserved(r)
	}
	return u
}

// add counts n times an amount to a share. n may be negative.
func (u *usage) add(share int, amount vector, n int64) {
	for r := range amount {
		u.held[r] -= max(u.used[share][r], u.reserves[share][r])
		u.used[share][r] += n * amount[r]
		u.held[r] += max(u.used[share][r], u.reserves[share][r])
	}
}

// free is how much of a resource a share could take: what nobody uses, less the others' unused reserves.
func (u *usage) free(share, r int) int64 {
	return u.limits[r] - u.held[r] + max(u.reserves[share][r]-u.used[share][r], 0)
}

// room is how many times a cost fits, up to most.
func (u *usage) room(share int, cost vector, most int) int {
	for r, n := range cost {
		if n > 0 {
			most = int(max(min(int64(most), u.free(share, r)/n), 0))
		}
	}
	return most
}

// relieves tells whether a share would get nearer to affording a cost if another gave an amount back.
func (u *usage) relieves(share int, cost vector, giver int, amount vector) bool {
	for r, n := range cost {
		if n > 0 && n > u.free(share, r) && amount[r] > 0 && (giver == share || u.used[giver][r] > u.reserves[giver][r]) {
			return true
		}
	}
	return false
}

// exceeds tells whether more of a resource is held than there is, and a share's giving an amount back would help.
func (u *usage) exceeds(share int, amount vector) bool {
	for r, n := range amount {
		if n > 0 && u.held[r] > u.limits[r] && u.used[share][r] > u.reserves[share][r] {
			return true
		}
	}
	return false
}

func (u *usage) total(r int) (sum int64) {
	for _, used := range u.used {
		sum += used[r]
	}
	return sum
}

// dominant is the greatest part of any limit that an amount takes.
func (q *Quota) dominant(amount vector) (part float64) {
	for r, n := range amount {
		part = max(part, float64(n)/float64(max(q.limits[r], 1)))
	}
	return part
}

// level is a share's dominant use for its weight. The share with the lowest has the turn.
func (u *usage) level(share int) float64 { return u.dominant(u.used[share]) / u.weight(share) }

// withinReserve tells whether a share's own reserve has room for a cost, in all that it reserves.
func (u *usage) withinReserve(share int, cost vector) (within bool) {
	for r, n := range cost {
		if reserve := u.reserves[share][r]; n > 0 && reserve > 0 {
			if within = u.used[share][r]+n <= reserve; !within {
				return false
			}
		}
	}
	return within
}
