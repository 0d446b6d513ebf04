package rest

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/github"
)

// Check says whether a pool can register runners, from its Secrets, its Leases and what Register last
// learned. It does not read the default group. An error is temporary.
func (cs *Clients) Check(ctx context.Context, pool *v1alpha1.RunnerPool) (*v1alpha1.Access, error) {
	checked := LastChecked(pool)
	err := cs.Try(ctx, github.TargetOf(pool), cs.Using(func(s *Client) error {
		if err := s.Remembered(subjectOf(pool)); err != nil {
			return err
		}
		if err := s.CanRegister(ctx); err != nil {
			return err
		}
		if !NeedsGroup(pool) {
			checked.Repositories = s.followRenames(ctx, placement.Prepare(pool), nil)
			return nil
		}
		fresh, err := s.CheckPool(ctx, pool)
		if err == nil {
			checked = fresh
		}
		return err
	}))
	return AccessOf(pool, checked, err)
}

// NeedsGroup tells whether a pool can register runners only after its group has been read.
func NeedsGroup(pool *v1alpha1.RunnerPool) bool {
	return len(pool.Spec.Repositories) > 0 || !IsDefaultGroup(pool.Spec.GitHub.RunnerGroup)
}

// CheckPool reads a pool's runner group and repositories, and brings a group of startline's own in step.
func (s *Client) CheckPool(ctx context.Context, pool *v1alpha1.RunnerPool) (checked Checked, err error) {
	prepared := placement.Prepare(pool)
	switch {
	case pool.DeletionTimestamp != nil:
		return LastChecked(pool), nil
	case len(pool.Spec.Repositories) > 0:
		checked, err = s.confine(ctx, prepared, groupLifetime)
	default:
		checked.Group, err = s.GroupAdmits(ctx, pool.Spec.GitHub.RunnerGroup)
	}
	if err == nil {
		checked.Repositories = s.followRenames(ctx, prepared, checked.Repositories)
	}
	return checked, err
}

// LastChecked is what the pool's status says, without the group if the spec has changed since.
// Whoever has not asked GitHub repeats this, so that the services never contradict each other.
func LastChecked(pool *v1alpha1.RunnerPool) (checked Checked) {
	if access := pool.Status.Access; access != nil {
		if checked.Repositories = access.Repositories; access.ObservedGeneration == pool.Generation {
			checked.Group = access.Group
		}
	}
	return checked
}

// AccessOf turns the outcome of a check into a pool's status. It returns a temporary error as it is.
func AccessOf(pool *v1alpha1.RunnerPool, checked Checked, fault error) (*v1alpha1.Access, error) {
	access := &v1alpha1.Access{ObservedGeneration: pool.Generation, Group: checked.Group.DeepCopy(), Repositories: checked.Repositories.DeepCopy()}
	if refused := github.Refused(fault); refused != nil {
		access.Reason, access.Message, access.Fix = refused.Reason, refused.Message, refused.Fix
	} else if wait, ok := errors.AsType[*github.WaitError](fault); ok {
		// Local, as it is when read back from the API server.
		access.RateLimitedUntil = new(metav1.NewTime(wait.Until.Local()))
	} else if fault != nil {
		return nil, fault
	}
	return access, nil
}
