package resync

import "startline.dev/startline/pkg/github"

// maxCalls bounds each purpose in one sweep, since free calls may count towards GitHub's secondary limits.
const maxCalls = 400

// spending counts one purpose's calls in one sweep.
type spending struct{ made, charged, open int }

// room is the number of charged calls that a purpose may still make.
func (l *ledger) room(p purpose) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.roomLocked(p)
}

func (l *ledger) roomLocked(p purpose) int {
	quota, spent := l.quota().Limit, l.spent[p]
	return min(l.opening.limit(p, l.now, quota)-spent.charged, int(l.Budget.left(l.now, quota)), maxCalls-spent.made)
}

// meter charges for a call before it is made, and refunds a free one. A call that finds no room waits for
// the open ones, which may turn out to be free.
func (l *ledger) meter(p purpose) github.Meter {
	count := func(made, charged, open int) {
		spent := l.spent[p]
		l.spent[p] = spending{spent.made + made, spent.charged + charged, spent.open + open}
		l.Budget.Calls[minuteOf(l.now)] += charged
	}
	return func() (func(bool), error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for l.roomLocked(p) < 1 {
			if l.spent[p].open == 0 {
				return nil, errNoBudget
			}
			l.answered.Wait()
		}
		count(1, 1, 1)
		return func(free bool) {
			l.mu.Lock()
			defer l.mu.Unlock()
			if count(0, 0, -1); free {
				count(0, -1, 0)
			}
			l.answered.Broadcast()
		}, nil
	}
}
