package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// Object is a Kubernetes resource.
type Object interface {
	runtime.Object
	metav1.Object
}

// Lister is the reading half of a typed client.
type Lister[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Cache follows one resource in one namespace. Unlike an informer it holds parsed values, calls back
// before a change becomes visible to WaitFor, and can wait for a given write.
// Set its exported fields before Follow.
type Cache[O Object, V comparable] struct {
	// Parse turns an object into what is kept.
	Parse func(O) V
	// Changed hears of each change after the first listing; before or after is zero for none. Optional.
	Changed func(before, after V)
	// Optional makes a resource count as empty while it is Unavailable. One that has objects and loses the right to them waits.
	Optional bool

	mu      sync.RWMutex
	items   map[string]V
	indexes []func(name string, before, after V)
	version string
	// expected is the latest version that CatchUp waits for. Both versions are void while listing is true.
	expected string
	listing  bool
	progress chan struct{}
	failure  error
}

// Follow keeps the mirror current until ctx ends.
//
// A watch that breaks is not resumed, but followed by a new listing. etcd may have been restored from
// a backup meanwhile, and the API server would then wait in silence for versions that lie in the future.
func Follow[O Object, V comparable, L runtime.Object](ctx context.Context, m *Cache[O, V], client Lister[L], selector string) {
	var watchEnds time.Time
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// Any other version may be answered from a cache that lags behind earlier events.
			options.LabelSelector, options.ResourceVersion, watchEnds = selector, "", time.Time{}
			m.beginListing()
			list, err := client.List(ctx, options)
			for m.Optional && Unavailable(err) && m.serveEmpty(ctx, err) {
				list, err = client.List(ctx, options)
			}
			m.mu.Lock()
			defer m.mu.Unlock()
			m.failure = err
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if options.LabelSelector = selector; ptr.Deref(options.SendInitialEvents, false) {
				options.ResourceVersion = ""
				m.beginListing()
			} else if time.Now().Before(watchEnds) {
				return nil, apierrors.NewResourceExpired("the watch broke")
			}
			watchEnds = time.Now().Add(time.Duration(ptr.Deref(options.TimeoutSeconds, 0)) * time.Second)
			return client.Watch(ctx, options)
		},
	}
	var kind O
	cache.NewReflectorWithOptions(source, kind, store[O, V]{m}, cache.ReflectorOptions{Backoff: &reconnect}).RunWithContext(ctx)
}

// Unavailable tells whether a listing failed because the install lacks the resource's CRD, or the right to read it.
func Unavailable(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// unavailableRetry is how soon an optional resource is asked for again.
const unavailableRetry = 5 * time.Second

// serveEmpty lets readers go on with no objects, and returns true when it is time to list again.
func (m *Cache[O, V]) serveEmpty(ctx context.Context, cause error) bool {
	if apierrors.IsForbidden(cause) && len(m.All()) > 0 {
		return false
	}
	// No real version is earlier.
	_ = store[O, V]{m}.Replace(nil, "1")
	select {
	case <-ctx.Done():
		return false
	case <-time.After(unavailableRetry):
		return true
	}
}

// beginListing forgets what was expected: the listing will show every write so far that still exists.
func (m *Cache[O, V]) beginListing() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listing, m.expected = true, ""
}

// Expect takes the version of an object that was written or read at the API server, for CatchUp.
func (m *Cache[O, V]) Expect(version string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if Newer(version, m.expected) {
		m.expected = version
	}
}

// CatchUp returns once the mirror shows every version that was given to Expect.
func (m *Cache[O, V]) CatchUp(ctx context.Context) error {
	m.mu.RLock()
	expected := m.expected
	m.mu.RUnlock()
	return m.await(ctx, func() bool { return !m.listing && (!Newer(expected, m.version) || !Newer(m.expected, m.version)) })
}

// WaitFor returns once the mirror shows the given resource version, or for the empty one, its first listing.
func (m *Cache[O, V]) WaitFor(ctx context.Context, version string) error {
	return m.await(ctx, func() bool { return !Newer(version, m.version) })
}

// await waits for the first listing, and until done, which runs under the lock, reports true.
func (m *Cache[O, V]) await(ctx context.Context, done func() bool) error {
	for {
		m.mu.Lock()
		if m.version != "" && done() {
			m.mu.Unlock()
			return nil
		}
		if m.progress == nil {
			m.progress = make(chan struct{})
		}
		progress, failure := m.progress, m.failure
		m.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
			return fmt.Errorf("waiting for the watch on %T: %w", *new(O), cmp.Or(failure, ctx.Err()))
		}
	}
}

// Newer tells whether resource version a is later than b. The empty version is earlier than any.
func Newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return a != "" && (b == "" || err == nil && order > 0)
}

// Get gives the value of the named object, or zero.
func (m *Cache[O, V]) Get(name string) V {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.items[name]
}

// All gives every value, in no order.
func (m *Cache[O, V]) All() []V {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return values(m.items)
}

func values[V any](items map[string]V) []V {
	return slices.AppendSeq(make([]V, 0, len(items)), maps.Values(items))
}
