package github

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/utils/clock"
)

// shared runs fetch once for all who ask at the same time. A caller that gives up does not fail the others.
func shared[V any](ctx context.Context, group *singleflight.Group, key string, fetch func(context.Context) (V, error)) (V, error) {
	flight := group.DoChan(key, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer cancel()
		return fetch(ctx)
	})
	select {
	case result := <-flight:
		return result.Val.(V), result.Err
	case <-ctx.Done():
		return *new(V), ctx.Err()
	}
}

// memo keeps fetched values. Failures are not kept.
type memo[V any] struct {
	clock   clock.PassiveClock
	flights singleflight.Group
	entries sync.Map
}

type memoEntry[V any] struct {
	value V
	at    time.Time
}

// get gives a value that is younger than maxAge.
func (m *memo[V]) get(ctx context.Context, key string, maxAge time.Duration, fetch func(context.Context) (V, error)) (V, error) {
	if stored, ok := m.entries.Load(key); ok {
		if entry := stored.(memoEntry[V]); m.clock.Since(entry.at) < maxAge {
			return entry.value, nil
		}
	}
	return shared(ctx, &m.flights, key, func(ctx context.Context) (V, error) {
		value, err := fetch(ctx)
		if err == nil {
			m.entries.Store(key, memoEntry[V]{value, m.clock.Now()})
		}
		return value, err
	})
}

func (m *memo[V]) forget(key string) { m.entries.Delete(key) }
