package resync

import "startline.dev/startline/pkg/github/rest"

// maxCalls bounds each purpose in one sweep, since free calls may count towards GitHub's secondary limits.
const maxCalls = 400

// spending counts one purpose's calls in one sweep.
type spending struct{ made, charged, open int }

// room is the number of charged calls that a purpose may still make.
func (c *checkpoint) room(p purpose) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.roomLocked(p)
}

func (c *checkpoint) roomLocked(p purpose) int {
	quota, spent := c.quota().Limit, c.spent[p]
	return min(c.opening.limit(p, c.now, quota)-spent.charged, int(c.Budget.left(c.now, quota)), maxCalls-spent.made)
}

// meter charges for a call before it is made, and refunds a free one. A call that finds no room waits for
// the open ones, which may turn out to be free.
func (c *checkpoint) meter(p purpose) rest.Meter {
	count := func(made, charged, open int) {
		spent := c.spent[p]
		c.spent[p] = spending{spent.made + made, spent.charged + charged, spent.open + open}
		c.Budget.Calls[minuteOf(c.now)] += charged
	}
	return func() (func(bool), error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for c.roomLocked(p) < 1 {
			if c.spent[p].open == 0 {
				return nil, errNoBudget
			}
			c.answered.Wait()
		}
		count(1, 1, 1)
		return func(free bool) {
			c.mu.Lock()
			defer c.mu.Unlock()
			if count(0, 0, -1); free {
				count(0, -1, 0)
			}
			c.answered.Broadcast()
		}, nil
	}
}
