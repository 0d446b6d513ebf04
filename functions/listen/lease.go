package listen

import (
	"context"
	"errors"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/core/listening"
	"startline.dev/startline/pkg/kube"
)

// errLost ends a worker whose Lease another replica has taken.
var errLost = errors.New("another replica listens for this pool")

// claim takes the pool's Lease with a conditional write, and with it what the last holder knew.
func (w *worker) claim(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	lease, err := kube.Find(ctx, w.Kube.Leases(w.SystemNamespace), w.name)
	if err != nil {
		return fmt.Errorf("reading the pool's Lease: %w", err)
	}
	if lease != nil {
		// A cache that does not show this version yet may not show its holder's Lease either.
		if listening.Holder(w.leases.Get(w.name)) != listening.Holder(lease) || w.heldByAnother(lease) {
			return errLost
		}
		if stored := listening.Parse(lease); stored != nil && stored.UID == w.state.UID {
			w.state = stored
		}
	}
	w.lease, w.state.Holder = lease, w.replica.name
	return w.save(ctx)
}

// save stores the state, if it has changed and the Lease is still this replica's.
func (w *worker) save(ctx context.Context) error {
	leases := w.Kube.Leases(w.SystemNamespace)
	for {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: w.name}}
		if w.lease != nil {
			lease = w.lease.DeepCopy()
		}
		w.state.WriteTo(lease)
		var err error
		switch {
		case w.lease == nil:
			lease, err = leases.Create(ctx, lease, metav1.CreateOptions{})
		case !equality.Semantic.DeepEqual(lease, w.lease):
			lease, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
		if w.lease != nil && apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			if lease, err = kube.Find(ctx, leases, w.name); err == nil && lease != nil && listening.Holder(lease) != w.replica.name {
				return errLost
			} else if err == nil {
				w.lease = lease
				continue
			}
		}
		if err != nil {
			return fmt.Errorf("writing the pool's Lease: %w", err)
		}
		w.lease = lease
		return nil
	}
}

// lost tells whether the cache shows that another replica has claimed the Lease since this one wrote it.
func (w *worker) lost() bool {
	cached := w.leases.Get(w.name)
	return cached != nil && w.lease != nil && listening.Holder(cached) != w.replica.name && kube.Newer(cached.ResourceVersion, w.lease.ResourceVersion)
}

func (w *worker) deleteLease(ctx context.Context) error {
	if err := w.save(ctx); err != nil {
		return err
	}
	return kube.IgnoreNotFound(w.Kube.Leases(w.SystemNamespace).Delete(ctx, w.name, kube.DeleteUnchanged(w.lease)))
}
