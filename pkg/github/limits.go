package github

import (
	"context"
	"maps"
	"reflect"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"
)

const (
	leaseLifetime = 2 * time.Second
	leaseTimeout  = 3 * time.Second
	// A limit that names no time is waited out for a minute, and twice as long each time that it returns.
	firstBackoff = time.Minute
	lastBackoff  = 16 * time.Minute
)

// Pause is the wait that GitHub has imposed on a credential. Its times are whole seconds, and may be past.
type Pause struct {
	// LimitedUntil holds for every call, and RegistrationsLimitedUntil for registrations alone.
	LimitedUntil, RegistrationsLimitedUntil time.Time
	// ScopesLimitedUntil holds for registrations in one scope, by its path in lower case. It is never changed in place.
	ScopesLimitedUntil map[string]time.Time
	// version is that of the Secret: a new token may have a quota of its own.
	version string
}

// merge adds what other says, if that is about the same version of the Secret.
func (p Pause) merge(other Pause) Pause {
	if other.version == p.version {
		p.LimitedUntil = later(p.LimitedUntil, other.LimitedUntil)
		p.RegistrationsLimitedUntil = later(p.RegistrationsLimitedUntil, other.RegistrationsLimitedUntil)
		for scope, until := range other.ScopesLimitedUntil {
			p = p.withScope(scope, until)
		}
	}
	return p
}

func (p Pause) withScope(scope string, until time.Time) Pause {
	if until.After(p.ScopesLimitedUntil[scope]) {
		scopes := map[string]time.Time{}
		maps.Copy(scopes, p.ScopesLimitedUntil)
		scopes[scope], p.ScopesLimitedUntil = until, scopes
	}
	return p
}

// AnyRegistrationsLimitedUntil is the end of the last wait that holds for registrations alone, in whatever scope.
func (p Pause) AnyRegistrationsLimitedUntil() time.Time {
	last := p.RegistrationsLimitedUntil
	for _, until := range p.ScopesLimitedUntil {
		last = later(last, until)
	}
	return last
}

func (p Pause) until(kind Endpoint, scope string) time.Time {
	if kind == Registering {
		return later(later(p.LimitedUntil, p.RegistrationsLimitedUntil), p.ScopesLimitedUntil[scope])
	}
	return p.LimitedUntil
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// limits joins what GitHub told this process with what the Lease says it told the others.
type limits struct {
	stored Cache[Pause]

	mu      sync.Mutex
	known   Pause
	backoff time.Duration

	// writing makes sure that a burst of refused calls writes the Lease only once.
	writing sync.Mutex
	written Pause
}

// pause gives the limits in force. If the Lease cannot be read, it uses only what this process has seen.
func (a *account) pause(ctx context.Context, version string) Pause {
	stored, _ := a.limits.stored.Get(ctx, a.name, leaseLifetime, func(ctx context.Context) (Pause, error) {
		if a.options.only != nil {
			return Pause{}, nil
		}
		ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
		defer cancel()
		lease, err := a.options.Kube.Leases(a.options.Namespace).Get(ctx, LeaseName(a.name), metav1.GetOptions{})
		if err == nil {
			return ParseLease(lease).Pause, nil
		}
		if !apierrors.IsNotFound(err) {
			logging.FromContext(ctx).Warnw("Cannot read the rate limits that other services met", "credential", a.name, "error", err)
		}
		return Pause{}, nil
	})
	a.limits.mu.Lock()
	defer a.limits.mu.Unlock()
	return Pause{version: version}.merge(a.limits.known).merge(stored)
}

// recordLimit records a limit in this process and in the Lease, and returns when it ends.
func (a *account) recordLimit(ctx context.Context, version string, l limit) time.Time {
	until := a.limits.note(version, l, a.options.Clock.Now())
	a.limits.writing.Lock()
	defer a.limits.writing.Unlock()
	a.limits.mu.Lock()
	known := a.limits.known
	a.limits.mu.Unlock()
	if reflect.DeepEqual(known, a.limits.written) || a.options.only != nil {
		return until
	}
	a.limits.written = known
	if err := a.updateLease(ctx, func(state *LeaseState) { state.Pause = known.merge(state.Pause) }); err != nil {
		logging.FromContext(ctx).Warnw("Cannot tell other services of a rate limit", "credential", a.name, "error", err)
	}
	return until
}

func (ls *limits) note(version string, l limit, now time.Time) time.Time {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.known = Pause{version: version}.merge(ls.known)
	until := &ls.known.LimitedUntil
	if l.scope != "" {
		until = new(ls.known.ScopesLimitedUntil[l.scope])
	} else if l.registrationsOnly {
		until = &ls.known.RegistrationsLimitedUntil
	}
	if l.until.IsZero() && !until.After(now) {
		ls.backoff = min(max(2*ls.backoff, firstBackoff), lastBackoff)
		l.until = now.Add(ls.backoff)
	}
	*until = later(*until, l.until.Add(time.Second-1).Truncate(time.Second).UTC())
	if l.scope != "" {
		ls.known = ls.known.withScope(l.scope, *until)
	}
	return *until
}

// resetBackoff resets the back-off when a call succeeds after the limit has ended. A call that began before the
// limit says nothing about that.
func (ls *limits) resetBackoff(now time.Time) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if !later(ls.known.LimitedUntil, ls.known.AnyRegistrationsLimitedUntil()).After(now) {
		ls.backoff = 0
	}
}
