package quota

// ledger is what each share of one quota uses.
type ledger struct {
	*Quota
	used []vector
	// held sums, over the shares, the greater of use and reserve.
	held vector
}

func newLedger(q *Quota) *ledger {
	l := &ledger{Quota: q, used: make([]vector, len(q.reserves)), held: make(vector, len(q.limits))}
	for share := range l.used {
		l.used[share] = make(vector, len(q.limits))
	}
	for r := range l.held {
		l.held[r] = q.reserved(r)
	}
	return l
}

// add counts n times an amount to a share. n may be negative.
func (l *ledger) add(share int, amount vector, n int64) {
	for r := range amount {
		l.held[r] -= max(l.used[share][r], l.reserves[share][r])
		l.used[share][r] += n * amount[r]
		l.held[r] += max(l.used[share][r], l.reserves[share][r])
	}
}

// free is how much of a resource a share could take: what nobody uses, less the others' unused reserves.
func (l *ledger) free(share, r int) int64 {
	return l.limits[r] - l.held[r] + max(l.reserves[share][r]-l.used[share][r], 0)
}

// room is how many times a cost fits, up to most.
func (l *ledger) room(share int, cost vector, most int) int {
	for r, n := range cost {
		if n > 0 {
			most = int(max(min(int64(most), l.free(share, r)/n), 0))
		}
	}
	return most
}

// relieves tells whether a share would get nearer to affording a cost if another gave an amount back.
func (l *ledger) relieves(share int, cost vector, giver int, amount vector) bool {
	for r, n := range cost {
		if n > 0 && n > l.free(share, r) && amount[r] > 0 && (giver == share || l.used[giver][r] > l.reserves[giver][r]) {
			return true
		}
	}
	return false
}

// exceeds tells whether more of a resource is held than there is, and a share's giving an amount back would help.
func (l *ledger) exceeds(share int, amount vector) bool {
	for r, n := range amount {
		if n > 0 && l.held[r] > l.limits[r] && l.used[share][r] > l.reserves[share][r] {
			return true
		}
	}
	return false
}

func (l *ledger) total(r int) (sum int64) {
	for _, used := range l.used {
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
func (l *ledger) level(share int) float64 { return l.dominant(l.used[share]) / l.weight(share) }

// withinReserve tells whether a share's own reserve has room for a cost, in all that it reserves.
func (l *ledger) withinReserve(share int, cost vector) (within bool) {
	for r, n := range cost {
		if reserve := l.reserves[share][r]; n > 0 && reserve > 0 {
			if within = l.used[share][r]+n <= reserve; !within {
				return false
			}
		}
	}
	return within
}
