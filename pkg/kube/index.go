package kube

import (
	"maps"
	"slices"
	"sync"
)

// Index finds a cache's values by a key. It changes in the same instant as its cache.
type Index[K, V comparable] struct {
	mu    *sync.RWMutex
	items map[K]map[string]V
}

// NewIndex must come before Follow. The index leaves out a value whose key is zero.
func NewIndex[O Object, K, V comparable](m *Cache[O, V], keyOf func(V) K) *Index[K, V] {
	x := &Index[K, V]{mu: &m.mu, items: map[K]map[string]V{}}
	m.indexes = append(m.indexes, func(name string, before, after V) {
		if before != *new(V) {
			key := keyOf(before)
			if delete(x.items[key], name); len(x.items[key]) == 0 {
				delete(x.items, key)
			}
		}
		if after == *new(V) {
			return
		}
		if key := keyOf(after); key != *new(K) {
			if x.items[key] == nil {
				x.items[key] = map[string]V{}
			}
			x.items[key][name] = after
		}
	})
	return x
}

// Get gives the values that have a key, in no order.
func (x *Index[K, V]) Get(key K) []V {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return values(x.items[key])
}

// Keys lists the keys that some value has.
func (x *Index[K, V]) Keys() []K {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Collect(maps.Keys(x.items))
}

// Len counts the values in the index.
func (x *Index[K, V]) Len() (n int) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, items := range x.items {
		n += len(items)
	}
	return n
}
