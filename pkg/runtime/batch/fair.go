package batch

import (
	"context"
	"slices"
	"sync"
	"time"

	"startline.dev/startline/pkg/runtime/bus"
)

// Fair is a semaphore whose slots are shared equally among the keys that want them. Every key has at
// least one, and none waits for another to give slots back, so the total may pass Slots for a while.
// Callers with the same key go in order of arrival.
type Fair[K comparable] struct {
	Slots int

	mu     sync.Mutex
	queues map[K]*fairQueue
}

type fairQueue struct {
	held    int
	waiting []chan struct{}
}

// Acquire waits for a slot, but only as long as leaves the caller the time that it needs before ctx ends.
func (f *Fair[K]) Acquire(ctx context.Context, key K, needs time.Duration) (release func(), err error) {
	ctx, cancel := bus.Leaving(ctx, needs)
	defer cancel()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	granted := make(chan struct{})
	f.update(key, func(q *fairQueue) { q.waiting = append(q.waiting, granted) })
	select {
	case <-granted:
		return func() { f.update(key, func(q *fairQueue) { q.held-- }) }, nil
	case <-ctx.Done():
	}
	f.update(key, func(q *fairQueue) {
		if i := slices.Index(q.waiting, granted); i >= 0 {
			q.waiting = slices.Delete(q.waiting, i, i+1)
		} else {
			q.held--
		}
	})
	return nil, ctx.Err()
}

// update changes a key's queue, and then grants the slots that its share allows.
func (f *Fair[K]) update(key K, change func(*fairQueue)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.queues == nil {
		f.queues = map[K]*fairQueue{}
	}
	if f.queues[key] == nil {
		f.queues[key] = &fairQueue{}
	}
	q := f.queues[key]
	change(q)
	for share := max(f.Slots/len(f.queues), 1); q.held < share && len(q.waiting) > 0; q.held++ {
		close(q.waiting[0])
		q.waiting = q.waiting[1:]
	}
	if q.held == 0 {
		delete(f.queues, key)
	}
}
