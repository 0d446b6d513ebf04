package runtime

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/bus"
)

const (
	sweepEvery = time.Minute
	// tickerLease names the standalone replica that sweeps. A second would only repeat its calls to GitHub.
	tickerLease = "standalone-sweep"
)

// tick calls sweep now, since a new replica has missed changes, and then every minute while this
// replica holds the Lease.
func tick(ctx context.Context, in *Deps, sweep func()) {
	identity := string(uuid.NewUUID())
	for first := true; first || bus.Sleep(ctx, in.Clock, sweepEvery); first = false {
		if takeTurn(ctx, in, identity, first) || first {
			sweep()
		}
	}
}

// takeTurn reports true if the Lease cannot be read: a repeated sweep is better than none.
func takeTurn(ctx context.Context, in *Deps, identity string, force bool) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	leases, now := in.Kube.Leases(in.SystemNamespace), in.Clock.Now()
	spec := coordinationv1.LeaseSpec{HolderIdentity: &identity, RenewTime: new(metav1.NewMicroTime(now))}
	lease, err := kube.Find(ctx, leases, tickerLease)
	switch {
	case err != nil:
	case lease == nil:
		_, err = leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: tickerLease}, Spec: spec}, metav1.CreateOptions{})
	case !force && heldByAnother(lease.Spec, identity, now):
		return false
	default:
		lease.Spec = spec
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	return !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err)
}

func heldByAnother(lease coordinationv1.LeaseSpec, identity string, now time.Time) bool {
	return lease.HolderIdentity != nil && *lease.HolderIdentity != identity &&
		lease.RenewTime != nil && now.Sub(lease.RenewTime.Time).Abs() < sweepEvery+10*time.Second
}
