package quota

import "slices"

// Tickets are the numbers of one pool's runners. Each is used once, lowest first.
type Tickets struct {
	// floor is the lowest that may still be used. used are those from there on that have a record, in order.
	floor int64
	used  []int64
}

// NewTickets takes the pool's floor, and the numbers of its records, tombstones included.
func NewTickets(floor int64, numbers []int64) Tickets {
	floor = max(floor, 1)
	numbers = slices.DeleteFunc(numbers, func(n int64) bool { return n < floor })
	slices.Sort(numbers)
	return Tickets{floor, numbers}
}

// unusedThrough counts the unused numbers up to a bound.
func (t Tickets) unusedThrough(bound int64) int {
	used, _ := slices.BinarySearch(t.used, bound+1)
	return int(max(bound-max(t.floor, 1)+1, 0)) - used
}

// unused gives the unused number that has i others below it.
func (t Tickets) unused(i int) int64 {
	number := max(t.floor, 1) + int64(i)
	for _, used := range t.used {
		if used > number {
			break
		}
		number++
	}
	return number
}
