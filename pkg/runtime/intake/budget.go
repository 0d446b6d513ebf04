// Package intake bounds the memory that HTTP requests can take, however many there are and however slowly they arrive.
package intake

import (
	"sync"
	"time"
)

// Budget is an amount of memory that requests share. When it is spent, the request that has been
// arriving for the longest with the most is cut off, so that stalled senders cannot keep others out.
type Budget struct {
	mu       sync.Mutex
	free     int64
	arriving map[*Claim]struct{}
}

// NewBudget makes a budget of the given number of bytes.
func NewBudget(bytes int64) *Budget { return &Budget{free: bytes, arriving: map[*Claim]struct{}{}} }

// Claim is one request's part of a Budget.
type Claim struct {
	budget *Budget
	since  time.Time
	cut    func()
	bytes  int64
	ended  bool
}

// claim starts an empty claim. cut must stop the request's arrival, without blocking.
func (b *Budget) claim(cut func()) *Claim {
	c := &Claim{budget: b, since: time.Now(), cut: cut}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.arriving[c] = struct{}{}
	return c
}

// resize reports false if there is no room, or the request has been cut off.
func (c *Claim) resize(bytes int64) bool {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	for !c.ended && bytes-c.bytes > b.free {
		costliest := b.costliest()
		if costliest == nil {
			return false
		}
		costliest.end()
		costliest.cut()
	}
	if !c.ended {
		b.free, c.bytes = b.free+c.bytes-bytes, bytes
	}
	return !c.ended
}

func (b *Budget) costliest() (found *Claim) {
	now, most := time.Now(), -1.0
	for c := range b.arriving {
		if cost := float64(c.bytes) * now.Sub(c.since).Seconds(); cost > most {
			found, most = c, cost
		}
	}
	return found
}

// arrived protects the request from being cut off, and reports false if it is too late for that.
func (c *Claim) arrived() bool {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	delete(c.budget.arriving, c)
	return !c.ended
}

// Release gives the memory back.
func (c *Claim) Release() {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	c.end()
}

func (c *Claim) end() {
	c.budget.free += c.bytes
	c.bytes, c.ended = 0, true
	delete(c.budget.arriving, c)
}
