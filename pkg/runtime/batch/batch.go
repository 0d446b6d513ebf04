// Package batch lets one run of some work serve all who asked for it meanwhile.
package batch

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"startline.dev/startline/pkg/runtime/bus"
)

// Timeout bounds one run, so that a handler that waits for it still answers in time.
const Timeout = bus.HandlerTime - 1500*time.Millisecond

// Group runs work once at a time for each key. Unlike singleflight, a caller never shares a run that
// began before it asked, which might have missed what the caller has just written.
type Group[K comparable] struct {
	mu   sync.Mutex
	next map[K]*run
}

type run struct {
	ctx  context.Context
	work func(context.Context) error
	done chan struct{}
	err  error
}

// Do returns the outcome of a run that starts after the call. All callers for a key must pass the same work.
// The run outlives a caller who gives up, since others may be waiting.
func (g *Group[K]) Do(ctx context.Context, key K, work func(context.Context) error) error {
	g.mu.Lock()
	if g.next == nil {
		g.next = map[K]*run{}
	}
	joined, running := g.next[key]
	if joined == nil {
		joined = &run{ctx: context.WithoutCancel(ctx), work: work, done: make(chan struct{})}
		g.next[key] = joined
	}
	g.mu.Unlock()
	if !running {
		go g.drain(key)
	}
	select {
	case <-joined.done:
		return joined.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *Group[K]) drain(key K) {
	for r := g.take(key); r != nil; r = g.take(key) {
		ctx, cancel := context.WithTimeout(r.ctx, Timeout)
		r.err = r.work(ctx)
		cancel()
		close(r.done)
	}
}

// take leaves a nil entry while a run is under way, and none when the key is idle.
func (g *Group[K]) take(key K) *run {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := g.next[key]
	if g.next[key] = nil; r == nil {
		delete(g.next, key)
	}
	return r
}

// Each calls work for the items in order, with at most limit at a time. One failure does not stop
// the rest; the first is returned.
func Each[T any](ctx context.Context, limit int, items []T, work func(T) error) error {
	var group errgroup.Group
	group.SetLimit(limit)
	for _, item := range items {
		if err := ctx.Err(); err != nil {
			group.Go(func() error { return err })
			break
		}
		group.Go(func() error { return work(item) })
	}
	return group.Wait()
}
