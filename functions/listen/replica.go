package listen

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/core/listening"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime"
)

const (
	renewEvery = listening.ReplicaLifetime / 4
	// writeTimeout leaves time for two more renewals before the Lease runs out.
	writeTimeout = 4 * time.Second
)

// replica keeps this process's own Lease, and removes those of dead ones.
type replica struct {
	*runtime.Deps
	name      string
	renewedAt time.Time
	// expired holds when each other replica's Lease was first seen to have run out.
	expired map[string]time.Time
}

func newReplica(in *runtime.Deps) *replica {
	return &replica{Deps: in, name: "listener-" + strings.ToLower(rand.Text()[:12])}
}

// renew reports whether the Lease is current.
func (r *replica) renew(ctx context.Context) bool {
	now := r.Clock.Now()
	if now.Sub(r.renewedAt) < renewEvery {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	leases, lease := r.Kube.Leases(r.SystemNamespace), listening.ReplicaLease(r.name, now)
	patch, err := json.Marshal(lease)
	if err == nil {
		_, err = leases.Patch(ctx, r.name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if apierrors.IsNotFound(err) {
		_, err = leases.Create(ctx, lease, metav1.CreateOptions{})
	}
	if err != nil {
		logging.FromContext(ctx).Warnw("cannot renew this replica's Lease", "error", err)
		return false
	}
	r.renewedAt = now
	return true
}

// removeDead frees the pools of replicas that have stopped renewing. It looks twice, so that after a pause that
// hit every replica, the others have a turn to renew.
func (r *replica) removeDead(ctx context.Context, leases []*coordinationv1.Lease) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	now, before := r.Clock.Now(), r.expired
	r.expired = map[string]time.Time{}
	for _, lease := range leases {
		if !listening.IsReplica(lease) || lease.Name == r.name || !listening.Expired(lease, now) {
			continue
		}
		since, seen := before[lease.Name]
		if !seen {
			since = now
		}
		if r.expired[lease.Name] = since; now.Sub(since) < lookEvery {
			continue
		}
		err := kube.IgnoreNotFound(r.Kube.Leases(r.SystemNamespace).Delete(ctx, lease.Name, kube.DeleteUnchanged(lease)))
		if err != nil && !apierrors.IsConflict(err) {
			logging.FromContext(ctx).Warnw("cannot remove a dead replica's Lease", "lease", lease.Name, "error", err)
		}
	}
}

// leave frees all of this replica's pools with one write.
func (r *replica) leave(ctx context.Context) {
	if r.renewedAt.IsZero() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	if err := kube.IgnoreNotFound(r.Kube.Leases(r.SystemNamespace).Delete(ctx, r.name, metav1.DeleteOptions{})); err != nil {
		logging.FromContext(ctx).Warnw("this replica's pools are free only once its Lease has run out", "error", err)
	}
}
