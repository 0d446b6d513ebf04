package github

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// Check says whether a pool can register runners, from its Secrets, its Leases and what Register last
// learned. It calls GitHub only to resolve a named group. An error is a passing fault.
func (h *Clients) Check(ctx context.Context, pool *v1alpha1.RunnerPool) (*v1alpha1.Access, error) {
	group := KnownGroup(pool)
	err := h.withAny(ctx, TargetOf(pool), 0, func(s *Session) error {
		if err := s.account.held(subjectOf(pool), s.client.version); err != nil {
			return err
		}
		if err := s.CanRegister(ctx); err != nil || IsDefaultGroup(pool.Spec.GitHub.RunnerGroup) {
			return err
		}
		found, err := s.group(ctx, pool.Spec.GitHub.RunnerGroup, groupLifetime)
		if err != nil {
			return err
		}
		admitted, err := s.account.admits.get(ctx, fmt.Sprint(s.groupsKey(), "/", found.ID), groupLifetime,
			func(ctx context.Context) (*v1alpha1.GroupAccess, error) { return s.Admits(ctx, found) })
		if err == nil {
			group = admitted
		}
		return err
	})
	return AccessOf(pool, group, err)
}

// CanRegister is nil unless GitHub has lately rejected the credential or limited its registrations.
func (s *Session) CanRegister(ctx context.Context) error { return s.barred(ctx, registering) }

// KnownGroup is what the pool's status says of its group, unless the spec has changed since.
// Whoever has not looked at the group repeats this, so that the services never contradict each other.
func KnownGroup(pool *v1alpha1.RunnerPool) *v1alpha1.GroupAccess {
	if access := pool.Status.Access; access != nil && access.ObservedGeneration == pool.Generation {
		return access.Group
	}
	return nil
}

// AccessOf words the outcome of a check for a pool's status. It hands back a passing fault.
func AccessOf(pool *v1alpha1.RunnerPool, group *v1alpha1.GroupAccess, fault error) (*v1alpha1.Access, error) {
	access := &v1alpha1.Access{ObservedGeneration: pool.Generation, Group: group.DeepCopy()}
	if refused := lasting(fault); refused != nil {
		access.Reason, access.Message = refused.Reason, refused.Message
	} else if wait, ok := errors.AsType[*WaitError](fault); ok {
		// Local, as it is when read back from the API server.
		access.RateLimitedUntil = new(metav1.NewTime(wait.Until.Local()))
	} else if fault != nil {
		return nil, fault
	}
	return access, nil
}

func lasting(err error) *AccessError {
	refused, _ := errors.AsType[*AccessError](err)
	return refused
}
