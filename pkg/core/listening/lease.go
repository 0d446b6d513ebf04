// Package listening holds what listen remembers about a pool's scale sets, and its decisions about them. It does no I/O.
package listening

import (
	"encoding/json"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

// There are two kinds of Lease. A pool's names the replica that listens for it, and changes seldom. A replica's is
// renewed every few seconds, so that hundreds of pools do not each need that.
const (
	leaseLabel  = "startline.dev/lease"
	poolKind    = "scaleset"
	replicaKind = "listener"

	// PoolSelector selects the pools' Leases, and Selector both kinds.
	PoolSelector = leaseLabel + "=" + poolKind
	Selector     = leaseLabel + " in (" + poolKind + "," + replicaKind + ")"

	stateAnnotation = "startline.dev/scale-sets"

	// ReplicaLifetime is how long a replica that has not renewed its Lease is taken to be alive.
	ReplicaLifetime = 15 * time.Second
	// PollNotedEvery is how often a pool's Lease is told that polling goes on.
	PollNotedEvery = time.Minute
)

// State is the content of a pool's Lease. It is enough to clean up after a pool that has vanished.
type State struct {
	// Holder names the Lease of the replica that listens, or is empty.
	Holder string `json:"-"`
	// PolledAt is a recent time at which the session worked, or zero. It lags by up to two minutes.
	PolledAt time.Time `json:"-"`

	Pool        events.Ref `json:"pool"`
	UID         types.UID  `json:"uid"`
	URL         string     `json:"url"`
	Credentials []string   `json:"credentials"`
	// Current gets the pool's jobs. It is nil until there is a set.
	Current *Set `json:"current,omitempty"`
	// Draining are earlier sets, whose running jobs must end first.
	Draining []*Set `json:"draining,omitempty"`
	// Creating is stored before a set is made, so that one whose reply is lost is still known as startline's.
	Creating *Set `json:"creating,omitempty"`
}

// Set is one scale set of a pool.
type Set struct {
	ID      int64  `json:"id,omitempty"`
	Name    string `json:"name"`
	GroupID int64  `json:"groupId"`
	// Labels identifies the pool's labels that the set stands for. It is empty for an adopted set that lacks some.
	Labels string `json:"labels,omitempty"`
	// Dropped is true if GitHub would not give a set all of those labels.
	Dropped bool `json:"dropped,omitempty"`
	// Created is true if startline made the set.
	Created bool `json:"created,omitempty"`
	// Session is the id of the last session that was opened, with which a successor can end it.
	Session string `json:"session,omitempty"`
}

// LeaseName names a pool's Lease.
func LeaseName(pool *v1alpha1.RunnerPool) string { return poolKind + "-" + record.Prefix(pool) }

// Parse reads a pool's Lease. It is nil for any other.
func Parse(lease *coordinationv1.Lease) *State {
	if lease == nil || lease.Labels[leaseLabel] != poolKind {
		return nil
	}
	state := &State{}
	if json.Unmarshal([]byte(lease.Annotations[stateAnnotation]), state) != nil {
		state = &State{}
	}
	if state.Holder = Holder(lease); lease.Spec.RenewTime != nil {
		state.PolledAt = lease.Spec.RenewTime.Time
	}
	return state
}

// Holder is the Holder of a pool's Lease, which may be nil.
func Holder(lease *coordinationv1.Lease) string {
	if lease == nil || lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

// WriteTo puts the state in a Lease.
func (s *State) WriteTo(lease *coordinationv1.Lease) {
	// Nothing in a State can fail to encode.
	encoded, _ := json.Marshal(s)
	metav1.SetMetaDataLabel(&lease.ObjectMeta, leaseLabel, poolKind)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, stateAnnotation, string(encoded))
	if lease.Spec.HolderIdentity = new(s.Holder); !s.PolledAt.IsZero() {
		lease.Spec.RenewTime = new(metav1.NewMicroTime(s.PolledAt))
	}
}

// ReplicaLease gives the Lease by which a replica shows that it is alive at a time.
func ReplicaLease(name string, now time.Time) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{leaseLabel: replicaKind}},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &name, RenewTime: new(metav1.NewMicroTime(now)), LeaseDurationSeconds: new(int32(ReplicaLifetime / time.Second)),
		},
	}
}

// IsReplica tells whether a Lease is a replica's.
func IsReplica(lease *coordinationv1.Lease) bool { return lease.Labels[leaseLabel] == replicaKind }

// Expired tells whether a replica's Lease has run out.
func Expired(lease *coordinationv1.Lease, now time.Time) bool {
	return lease.Spec.RenewTime == nil || now.Sub(lease.Spec.RenewTime.Time) > ReplicaLifetime
}
