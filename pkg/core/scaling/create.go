package scaling

import (
	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// shortfall is how many runners of the current revision the target lacks. An overdue runner is replaced
// by the next count, which knows whether the pool must back off.
func (c *count) shortfall() int {
	return c.target - c.runners.busy - len(c.runners.free) - c.runners.overdue
}

func (c *count) create() {
	c.Status.WaitsFor = ""
	n := min(c.shortfall(), c.limits.MaxRunners-c.runners.slots)
	if n <= 0 || c.closed() {
		return
	}
	if c.trouble != nil {
		if !c.trouble.mayProbe || !c.due(c.trouble.probeAt) {
			return
		}
		n = 1
	}
	if n = c.withinQuota(n); n == 0 {
		return
	}
	prefix := record.Prefix(c.Pool)
	c.Create = make([]string, n)
	for i, number := range unusedNumbers(c.Pool, c.Runners, n) {
		c.Create[i] = record.TicketName(prefix, number)
	}
}

// LowestUnused is the number that the pool's next runner gets.
func LowestUnused(pool *v1alpha1.RunnerPool, runners []*record.Runner) int64 {
	return unusedNumbers(pool, runners, 1)[0]
}

// unusedNumbers fills gaps first. A scorer whose view lacks some runners then asks for exactly those,
// and is refused, where the highest number plus one would add to them.
func unusedNumbers(pool *v1alpha1.RunnerPool, runners []*record.Runner, n int) []int64 {
	floor := max(1, pool.Status.Floor)
	used := make([]bool, len(runners)+n)
	for _, r := range runners {
		if i := r.Number() - floor; i >= 0 && i < int64(len(used)) {
			used[i] = true
		}
	}
	numbers := make([]int64, 0, n)
	for i := 0; len(numbers) < n; i++ {
		if !used[i] {
			numbers = append(numbers, floor+int64(i))
		}
	}
	return numbers
}
