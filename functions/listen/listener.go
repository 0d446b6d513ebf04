// Package listen is the source of jobs for pools that are scale sets. It keeps each pool's set at GitHub, polls its
// queue, and sends every message to score. It decides nothing about runners.
package listen

import (
	"context"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/listening"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github/scaleset"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime"
)

// lookEvery is how often a replica looks for pools that nobody listens for.
const lookEvery = 2 * time.Second

// Listener runs one worker for each scale-set pool whose Lease this replica holds. Any number may run at once.
type Listener struct {
	*runtime.Deps
	clients *scaleset.Clients
	replica *replica
	pools   map[string]*kube.Cache[*v1alpha1.RunnerPool, *v1alpha1.RunnerPool]
	leases  kube.Cache[*coordinationv1.Lease, *coordinationv1.Lease]
	changed signal

	mu sync.Mutex
	// workers are by the name of their Lease.
	workers map[string]*worker
}

// signal wakes one goroutine. Signals that come while it is awake count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// New starts listening.
func New(in *runtime.Deps, clients *scaleset.Clients) *Listener {
	l := &Listener{
		Deps: in, clients: clients, replica: newReplica(in), changed: newSignal(),
		pools: map[string]*kube.Cache[*v1alpha1.RunnerPool, *v1alpha1.RunnerPool]{}, workers: map[string]*worker{},
	}
	l.leases.Parse = func(lease *coordinationv1.Lease) *coordinationv1.Lease { return lease }
	l.leases.Changed = func(before, after *coordinationv1.Lease) {
		if after == nil {
			l.changed.send()
		} else if listening.Holder(before) != listening.Holder(after) {
			l.wake(after.Name)
		}
	}
	for _, namespace := range in.RunnerNamespaces {
		l.pools[namespace] = &kube.Cache[*v1alpha1.RunnerPool, *v1alpha1.RunnerPool]{
			Parse: func(pool *v1alpha1.RunnerPool) *v1alpha1.RunnerPool { return pool }, Changed: l.poolChanged,
		}
	}
	for namespace, pools := range l.pools {
		in.Go(func(ctx context.Context) { kube.Follow(ctx, pools, in.Kube.Pools(namespace), "") })
	}
	in.Go(func(ctx context.Context) {
		kube.Follow(ctx, &l.leases, in.Kube.Leases(in.SystemNamespace), listening.Selector)
	})
	in.Go(l.run)
	return l
}

// Synced returns once the listener has seen every pool and Lease, whether or not it holds any.
func (l *Listener) Synced(ctx context.Context) error {
	for _, pools := range l.pools {
		if err := pools.WaitFor(ctx, ""); err != nil {
			return err
		}
	}
	return l.leases.WaitFor(ctx, "")
}

func (l *Listener) poolChanged(before, after *v1alpha1.RunnerPool) {
	for _, pool := range []*v1alpha1.RunnerPool{before, after} {
		if pool != nil && pool.ScaleSetName() != "" && !l.wake(listening.LeaseName(pool)) {
			l.changed.send()
		}
	}
}

// wake reports false if this replica has no such worker.
func (l *Listener) wake(lease string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := l.workers[lease]
	if w != nil {
		w.changed.send()
	}
	return w != nil
}

func (l *Listener) cachedPool(ref events.Ref) *v1alpha1.RunnerPool {
	if pools := l.pools[ref.Namespace]; pools != nil {
		return pools.Get(ref.Name)
	}
	return nil
}

func (l *Listener) run(ctx context.Context) {
	var workers sync.WaitGroup
	defer l.replica.leave(ctx)
	defer workers.Wait()
	if l.Synced(ctx) != nil {
		return
	}
	for {
		l.replica.removeDead(ctx, l.leases.All())
		unheld, held := l.unheld()
		// A replica with no pool writes nothing. One that claims a pool must be seen to be alive first.
		if len(unheld)+held > 0 && l.replica.renew(ctx) {
			for name, state := range unheld {
				l.start(ctx, &workers, name, state)
			}
		}
		if !l.sleep(ctx, lookEvery, l.changed) {
			return
		}
	}
}

// unheld gives the work that no living replica does, by the name of its Lease, and counts this replica's workers.
func (l *Listener) unheld() (unheld map[string]*listening.State, held int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	unheld = map[string]*listening.State{}
	free := func(name string) bool { return l.workers[name] == nil && !l.heldByAnother(l.leases.Get(name)) }
	// A Lease whose pool has vanished may still name a set to delete.
	for _, lease := range l.leases.All() {
		if !free(lease.Name) {
			continue
		}
		if state := listening.Parse(lease); state != nil && slices.Contains(l.RunnerNamespaces, state.Pool.Namespace) {
			unheld[lease.Name] = state
		}
	}
	for _, pools := range l.pools {
		for _, pool := range pools.All() {
			released := pool.DeletionTimestamp != nil && pool.Status.ScaleSet == nil
			if pool.ScaleSetName() != "" && !released && free(listening.LeaseName(pool)) {
				unheld[listening.LeaseName(pool)] = &listening.State{Pool: record.PoolRef(pool), UID: pool.UID}
			}
		}
	}
	return unheld, len(l.workers)
}

// heldByAnother relies on removeDead: a replica is alive for as long as its Lease exists.
func (l *Listener) heldByAnother(lease *coordinationv1.Lease) bool {
	holder := listening.Holder(lease)
	return holder != l.replica.name && l.leases.Get(holder) != nil
}

func (l *Listener) start(ctx context.Context, workers *sync.WaitGroup, name string, state *listening.State) {
	w := newWorker(l, name, state)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.workers[name] = w
	workers.Go(func() {
		w.run(ctx)
		// The pause lets the caches catch up, and keeps a worker that fails at once from spinning.
		l.sleep(ctx, time.Second, nil)
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.workers, name)
	})
}

// sleep waits for a time or a signal, and reports false if ctx ended first.
func (l *Listener) sleep(ctx context.Context, d time.Duration, wake signal) bool {
	timer := l.Clock.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C():
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
