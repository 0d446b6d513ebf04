// Package github holds what every protocol of GitHub's shares. It reads credentials, keeps each to its own
// host, paces writes, and shares rate limits with the other services through Leases. The calls themselves are
// in the packages below it, behind the interface Runners.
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

// Options configure Clients.
type Options struct {
	Kube *kube.Client
	// Namespace holds the credentials and their Leases.
	Namespace string
	Clock     clock.Clock
	// WritesPerMinute applies to each credential and endpoint; 0 turns pacing off.
	WritesPerMinute int
	// Wrap, if set, goes around the transport of every call, token requests included.
	Wrap func(http.RoundTripper) http.RoundTripper

	// only takes the place of every Secret, where there is no cluster.
	only secretData
}

// Clients reaches every GitHub that a credential names. It is safe for concurrent use.
type Clients struct {
	Options
	// turn spreads calls over a pool's credentials.
	turn atomic.Uint64

	mu       sync.Mutex
	accounts map[string]*account
}

// New makes Clients, which read nothing until they are used.
func New(options Options) *Clients {
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	return &Clients{Options: options, accounts: map[string]*account{}}
}

// WithToken makes Clients that need no cluster. Every credential's name stands for the token, and rate
// limits are shared with nobody.
func WithToken(server scope.Server, token string) *Clients {
	return New(Options{only: secretData{keyToken: []byte(token), keyURL: []byte(server.Web())}})
}

// Usable is nil if any credential is well-formed, allowed and for the target's host. It does not call GitHub.
func (h *Clients) Usable(ctx context.Context, target Target) error {
	return h.Try(ctx, target, func(*Session) error { return nil })
}

// Open binds one of the target's credentials to its scope. It does not call GitHub.
func (h *Clients) Open(ctx context.Context, target Target, credential string) (*Session, error) {
	where, err := scope.Parse(target.URL)
	if err != nil {
		return nil, Refusal(URLInvalid, "github.url is wrong: %v.", err).WithFix("Make the pool again with another URL.")
	}
	account := h.account(credential)
	client, err := account.load(ctx, secretLifetime)
	if err != nil {
		return nil, err
	}
	if err := client.admits(target.Namespace, where.Server); err != nil {
		return nil, err
	}
	return &Session{Scope: where, namespace: target.Namespace, account: account, client: client}, nil
}

func (h *Clients) account(name string) *account {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.accounts[name] == nil {
		h.accounts[name] = newCredentialState(name, h.Options)
	}
	return h.accounts[name]
}

// Try calls use with one of the target's credentials after another, until one is neither refused nor made to
// wait. A call that failed in another way may have taken effect, so it is not repeated.
func (h *Clients) Try(ctx context.Context, target Target, use func(*Session) error) error {
	return h.tryFrom(ctx, target, 0, use)
}

// TryNext is Try, starting at another credential each time, which spreads the load.
func (h *Clients) TryNext(ctx context.Context, target Target, use func(*Session) error) error {
	return h.tryFrom(ctx, target, h.turn.Add(1)-1, use)
}

func (h *Clients) tryFrom(ctx context.Context, target Target, first uint64, use func(*Session) error) error {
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

// MostHopeful picks, from the errors of a pool's credentials, the one that will end soonest: the shortest
// wait, else a temporary error, else the first.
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
		return Refusal(CredentialMissing, "github.credentials is empty.").
			WithFix("Name a Secret that holds a token or an App.")
	}
	return faults[0]
}

// ForgetOwnGroup takes a group out of a pool's status, which lets a deleted pool go.
func (h *Clients) ForgetOwnGroup(ctx context.Context, pool *v1alpha1.RunnerPool, name string) error {
	return h.Kube.ChangePoolStatus(ctx, pool, func(p *v1alpha1.RunnerPool) bool {
		recorded := p.Status.OwnGroup == name
		p.Status.OwnGroup = ""
		return recorded
	})
}
