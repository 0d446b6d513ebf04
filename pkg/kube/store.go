package kube

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// reconnect is quicker than client-go's default of up to a minute: a handler cannot answer without its caches.
var reconnect = wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 10, Cap: 4 * time.Second}

// store is the side of a Cache that a reflector writes to, from one goroutine.
type store[O Object, V comparable] struct{ *Cache[O, V] }

func (s store[O, V]) Add(object any) error { return s.Update(object) }

func (s store[O, V]) Update(object any) error {
	o := object.(O)
	s.set(o.GetName(), s.parse(o), true)
	s.UpdateResourceVersion(o.GetResourceVersion())
	return nil
}

func (s store[O, V]) Delete(object any) error {
	o := object.(O)
	s.set(o.GetName(), *new(V), true)
	s.UpdateResourceVersion(o.GetResourceVersion())
	return nil
}

func (s store[O, V]) Replace(objects []any, version string) error {
	s.mu.RLock()
	again, gone := s.version != "", maps.Clone(s.items)
	s.mu.RUnlock()
	for _, object := range objects {
		o := object.(O)
		delete(gone, o.GetName())
		s.set(o.GetName(), s.parse(o), again)
	}
	for name := range gone {
		s.set(name, *new(V), again)
	}
	s.UpdateResourceVersion(version)
	return nil
}

func (s store[O, V]) Resync() error { return nil }

// Transformer lets the reflector drop what is never read while it still gathers the first listing.
func (s store[O, V]) Transformer() cache.TransformFunc {
	return func(object any) (any, error) {
		if o, ok := object.(O); ok {
			o.SetManagedFields(nil)
		}
		return object, nil
	}
}

// UpdateResourceVersion also hears of bookmarks.
func (s store[O, V]) UpdateResourceVersion(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version, s.listing = version, false
	if s.progress != nil {
		close(s.progress)
		s.progress = nil
	}
}

func (s store[O, V]) parse(o O) V {
	o.SetManagedFields(nil)
	return s.Parse(o)
}

// set stores a value, or removes it if it is zero.
func (s store[O, V]) set(name string, after V, notify bool) {
	var none V
	s.mu.Lock()
	if s.items == nil {
		s.items = map[string]V{}
	}
	before := s.items[name]
	for _, update := range s.indexes {
		update(name, before, after)
	}
	if s.items[name] = after; after == none {
		delete(s.items, name)
	}
	s.mu.Unlock()
	if notify && s.Changed != nil && (before != none || after != none) {
		s.Changed(before, after)
	}
}
