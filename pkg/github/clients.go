// Package github makes startline's calls to GitHub. It reads credentials, keeps each to its own host,
// paces writes, and shares GitHub's rate limits with the other services through Leases.
package github

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"k8s.io/utils/clock"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/scope"
	"startline.dev/startline/pkg/kube"
)

// Options configure a Clients.
type Options struct {
	Kube *kube.Client
	// Namespace holds the credentials and their Leases.
	Namespace string
	Clock     clock.Clock
	// WritesPerMinute applies to each credential and endpoint; 0 turns pacing off.
	WritesPerMinute int
	// Wrap, if set, goes around the transport of every call, token requests included.
	Wrap func(http.RoundTripper) http.RoundTripper
}

// Clients reaches every GitHub that a credential names. It is safe for concurrent use.
type Clients struct {
	options Options
	// turn spreads calls over a pool's credentials.
	turn atomic.Uint64

	mu       sync.Mutex
	accounts map[string]*account
}

// New makes a Clients. It reads nothing until it is used.
func New(options Options) *Clients {
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	return &Clients{options: options, accounts: map[string]*account{}}
}

// Target is a place where runners register, with the credentials that may be used there.
type Target struct {
	// Namespace is the pool's, which a credential may refuse.
	Namespace   string
	URL         string
	Credentials []string
}

// TargetOf gives a pool's Target.
func TargetOf(pool *v1alpha1.RunnerPool) Target {
	return Target{Namespace: pool.Namespace, URL: pool.Spec.GitHub.URL, Credentials: pool.Spec.GitHub.Credentials}
}

// Usable is nil if any credential is well-formed, allowed and for the target's host. It does not call GitHub.
func (h *Clients) Usable(ctx context.Context, target Target) error {
	return h.withAny(ctx, target, 0, func(*Session) error { return nil })
}

// Budget is nil if Register could call GitHub now. It spends nothing.
func (h *Clients) Budget(ctx context.Context, target Target) error {
	return h.withAny(ctx, target, 0, func(s *Session) error {
		if err := s.barred(ctx, registering); err != nil {
			return err
		}
		return s.account.paced(s.account.paces[registering].next(s.now()))
	})
}

// Spare is how many registrations the target's credentials could begin now, counted up to limit.
func (h *Clients) Spare(ctx context.Context, target Target, limit int) int {
	spare := 0
	for _, credential := range target.Credentials {
		if s, err := h.Open(ctx, target, credential); err == nil && s.barred(ctx, registering) == nil {
			spare += min(s.account.paces[registering].spare(s.now()), limit)
		}
	}
	return min(spare, limit)
}

// Open binds one of the target's credentials to its scope. It does not call GitHub.
func (h *Clients) Open(ctx context.Context, target Target, credential string) (*Session, error) {
	where, err := scope.Parse(target.URL)
	if err != nil {
		return nil, refusal(URLInvalid, "github.url is wrong: %v.", err)
	}
	account := h.account(credential)
	client, err := account.load(ctx, secretLifetime)
	if err != nil {
		return nil, err
	}
	if err := client.admits(target.Namespace, where.Server); err != nil {
		return nil, err
	}
	return &Session{Scope: where, clients: h, namespace: target.Namespace, account: account, client: client}, nil
}

func (h *Clients) account(name string) *account {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.accounts[name] == nil {
		h.accounts[name] = newAccount(name, h.options)
	}
	return h.accounts[name]
}

// withNext is withAny, starting at another credential each time.
func (h *Clients) withNext(ctx context.Context, target Target, use func(*Session) error) error {
	return h.withAny(ctx, target, h.turn.Add(1)-1, use)
}

// withAny tries credentials until one is neither refused nor made to wait. A call that failed in another
// way may have taken effect, so it is not repeated.
func (h *Clients) withAny(ctx context.Context, target Target, first uint64, use func(*Session) error) error {
	count := uint64(len(target.Credentials))
	faults := make([]error, count)
	for n := range count {
		i := (first + n) % count
		session, err := h.Open(ctx, target, target.Credentials[i])
		if err == nil {
			if err = use(session); !Skippable(err) {
				return err
			}
		}
		faults[i] = err
	}
	return MostHopeful(faults)
}

// MostHopeful sums up the faults of a pool's credentials: the shortest wait, else a passing fault, else the first.
func MostHopeful(faults []error) error {
	var soonest *WaitError
	var passing error
	for _, fault := range faults {
		if wait, ok := errors.AsType[*WaitError](fault); ok && (soonest == nil || wait.Until.Before(soonest.Until)) {
			soonest = wait
		} else if !Skippable(fault) {
			passing = fault
		}
	}
	switch {
	case soonest != nil:
		return soonest
	case passing != nil:
		return passing
	case len(faults) == 0:
		return refusal(CredentialMissing, "github.credentials is empty. Name a Secret that holds a token or an App.")
	}
	return faults[0]
}
