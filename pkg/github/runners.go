package github

import (
	"context"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// Runners is a protocol by which runners are registered at GitHub. No method waits for a rate limit: it
// returns a *WaitError. An *AccessError lasts until the operator acts, and any other error may pass.
type Runners interface {
	// Check says whether a pool can register runners. A refusal or a wait is part of the result.
	Check(ctx context.Context, pool *v1alpha1.RunnerPool) (*v1alpha1.Access, error)
	// Budget is how many registrations could begin now, or an error if none can. It spends nothing.
	Budget(ctx context.Context, target Target) (int, error)
	// Register makes a runner for one job. It returns ErrNameTaken if GitHub has one of that name.
	Register(ctx context.Context, pool *v1alpha1.RunnerPool, name string) (Registration, error)
	// Remove deletes a runner by its id or, if that is 0, by its exact name.
	Remove(ctx context.Context, target Target, name string, id int64) (Removal, error)
	// Runner says whether a runner is online or busy. It is nil if GitHub has none with that id.
	Runner(ctx context.Context, target Target, id int64) (*Runner, error)
	// RemoveGroup deletes a runner group that startline made, unless it has runners, and tells whether it is gone.
	RemoveGroup(ctx context.Context, target Target, name string) (bool, error)
}

// RunnersFor chooses the protocol of a target.
type RunnersFor func(Target) Runners

// Target is a place where runners register, with the credentials that may be used there.
type Target struct {
	// Namespace is the pool's, which a credential may refuse.
	Namespace   string
	URL         string
	Credentials []string
	// ScaleSet is true if the runners belong to a scale set.
	ScaleSet bool
}

// TargetOf gives a pool's Target.
func TargetOf(pool *v1alpha1.RunnerPool) Target {
	return Target{Namespace: pool.Namespace, URL: pool.Spec.GitHub.URL, Credentials: pool.Spec.GitHub.Credentials, ScaleSet: pool.ScaleSetName() != ""}
}

// Registration is a runner that GitHub has just made.
type Registration struct {
	ID int64
	// Config is a secret, and serves one start of one runner.
	Config string
	// Credential names the Secret that was used.
	Credential string
	// ScaleSetID is the set that the runner is in, or 0.
	ScaleSetID int64
}

// Runner is a registration as GitHub lists it. Online and Busy may lag.
type Runner struct {
	ID           int64
	Name         string
	Online, Busy bool
}

// Removal is the outcome of Remove. It is zero beside an error.
type Removal int

// The outcomes.
const (
	Removed Removal = iota + 1
	// Absent means that GitHub had no such runner.
	Absent
	// Busy means that GitHub refused because the runner has a job.
	Busy
	// Kept means that GitHub refused for another reason.
	Kept
)

// OwnGroup is a runner group that startline made, or was about to. The credential's Lease keeps it, so that
// the group is removed even if its pool vanishes.
type OwnGroup struct {
	Name      string    `json:"name"`
	Namespace string    `json:"namespace"`
	Pool      string    `json:"pool"`
	URL       string    `json:"url"`
	At        time.Time `json:"at"`
	// ID finds the group after someone has renamed it. It is 0 until the group exists.
	ID int64 `json:"id,omitempty"`
}
