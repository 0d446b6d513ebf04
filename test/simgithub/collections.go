package simgithub

import (
	"container/heap"
	"slices"
	"time"
)

type timer struct {
	at time.Time
	do func()
}

// timers is a heap of work to do later. Nothing is cancelled: the work checks that it still applies.
type timers []timer

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].at.Before(t[j].at) }
func (t timers) Swap(i, j int)      { t[i], t[j] = t[j], t[i] }
func (t *timers) Push(x any)        { *t = append(*t, x.(timer)) }

func (t *timers) Pop() any {
	last := (*t)[len(*t)-1]
	*t = (*t)[:len(*t)-1]
	return last
}

func (t *timers) add(at time.Time, do func()) { heap.Push(t, timer{at, do}) }

func (t *timers) fire(now time.Time) {
	for len(*t) > 0 && !(*t)[0].at.After(now) {
		heap.Pop(t).(timer).do()
	}
}

// classes groups items by key. Adding, removing and picking by position take constant time, and
// unlike a map's, its order depends only on what was done to it, so a seed repeats a run.
type classes[T comparable] struct {
	list     []*class[T]
	byKey    map[string]*class[T]
	position map[T]int
}

type class[T comparable] struct{ items []T }

func (c *classes[T]) add(key string, item T) {
	if c.byKey == nil {
		c.byKey, c.position = map[string]*class[T]{}, map[T]int{}
	}
	if _, present := c.position[item]; present {
		return
	}
	group := c.byKey[key]
	if group == nil {
		group = &class[T]{}
		c.byKey[key] = group
		c.list = append(c.list, group)
	}
	c.position[item] = len(group.items)
	group.items = append(group.items, item)
}

func (c *classes[T]) remove(key string, item T) {
	at, present := c.position[item]
	if !present {
		return
	}
	group := c.byKey[key]
	last := len(group.items) - 1
	group.items[at] = group.items[last]
	c.position[group.items[at]] = at
	group.items = group.items[:last]
	delete(c.position, item)
	if last == 0 {
		delete(c.byKey, key)
		c.list = without(c.list, group)
	}
}

func without[T comparable](items []T, item T) []T {
	if at := slices.Index(items, item); at >= 0 {
		return slices.Delete(items, at, at+1)
	}
	return items
}

func mapped[T, U any](items []T, convert func(T) U) []U {
	result := make([]U, len(items))
	for i, item := range items {
		result[i] = convert(item)
	}
	return result
}

func filtered[T any](items []T, keep func(T) bool) []T {
	var result []T
	for _, item := range items {
		if keep(item) {
			result = append(result, item)
		}
	}
	return result
}

// window counts events in a sliding period.
type window struct{ times []time.Time }

// wait is how long until there is room for one more event; 0 if there is room now or no limit.
func (w *window) wait(now time.Time, period time.Duration, limit int) time.Duration {
	for len(w.times) > 0 && now.Sub(w.times[0]) >= period {
		w.times = w.times[1:]
	}
	if limit <= 0 || len(w.times) < limit {
		return 0
	}
	return w.times[len(w.times)-limit].Add(period).Sub(now)
}

func (w *window) add(now time.Time) { w.times = append(w.times, now) }
