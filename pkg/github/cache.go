package github

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/utils/clock"
)

// Shared runs fetch once for all who ask at the same time. A caller that gives up does not fail the others.
func Shared[V any](ctx context.Context, group *singleflight.Group, key string, fetch func(context.Context) (V, error)) (V, error) {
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

// Cache keeps fetched values for as long as each reader allows. Errors are not kept.
type Cache[V any] struct {
	Clock   clock.PassiveClock
	flights singleflight.Group
	entries sync.Map
}

type cacheEntry[V any] struct {
	value V
	at    time.Time
}

// Get gives a value that is younger than maxAge.
func (m *Cache[V]) Get(ctx context.Context, key string, maxAge time.Duration, fetch func(context.Context) (V, error)) (V, error) {
	if stored, ok := m.entries.Load(key); ok {
		if entry := stored.(cacheEntry[V]); m.Clock.Since(entry.at) < maxAge {
			return entry.value, nil
		}
	}
	return Shared(ctx, &m.flights, key, func(ctx context.Context) (V, error) {
		value, err := fetch(ctx)
		if err == nil {
			m.entries.Store(key, cacheEntry[V]{value, m.Clock.Now()})
		}
		return value, err
	})
}

// Forget makes the next Get fetch the value again.
func (m *Cache[V]) Forget(key string) { m.entries.Delete(key) }
