// Package scaleset speaks GitHub's protocol for runner scale sets: the sets, their runners, and the message session
// that tells of their jobs. GitHub publishes no specification, so the package accepts every behaviour that its own
// clients and their bug reports show.
package scaleset

import (
	"context"
	"strings"
	"sync"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
)

// Clients hands out a Client for each credential and scope, and keeps their tokens. It is the github.Runners of a
// pool that is a scale set, and is safe for concurrent use.
type Clients struct {
	rest *rest.Clients

	mu     sync.Mutex
	tokens map[tokenKey]*adminToken
	// paces are by scope, since GitHub's limit holds there whatever the credential.
	paces map[string]*pace
}

var _ github.Runners = (*Clients)(nil)

type tokenKey struct{ credential, scope string }

// New makes Clients. Their first token, and everything about runner groups, comes from the REST API.
func New(rest *rest.Clients) *Clients {
	return &Clients{rest: rest, tokens: map[tokenKey]*adminToken{}, paces: map[string]*pace{}}
}

// With calls use with a client for one of the target's credentials after another, until one is neither refused nor
// made to wait.
func (cs *Clients) With(ctx context.Context, target github.Target, use func(*Client) error) error {
	return cs.rest.Try(ctx, target, cs.rest.Using(func(credential *rest.Client) error { return use(cs.client(credential)) }))
}

func (cs *Clients) client(credential *rest.Client) *Client {
	where := strings.ToLower(credential.Scope.Page())
	key := tokenKey{credential.Credential(), where}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if token := cs.tokens[key]; token == nil || token.version != credential.Version() {
		cs.tokens[key] = &adminToken{version: credential.Version()}
	}
	if cs.paces[where] == nil {
		cs.paces[where] = &pace{off: cs.rest.WritesPerMinute == 0}
	}
	return &Client{credential: credential, clock: cs.rest.Clock, admin: cs.tokens[key], pace: cs.paces[where]}
}

// Check covers the pool's credentials and runner group. listen reports on the set itself.
func (cs *Clients) Check(ctx context.Context, pool *v1alpha1.RunnerPool) (*v1alpha1.Access, error) {
	return cs.rest.Check(ctx, pool)
}

// RemoveGroup implements github.Runners.
func (cs *Clients) RemoveGroup(ctx context.Context, target github.Target, name string) (bool, error) {
	return cs.rest.RemoveGroup(ctx, target, name)
}

// Budget implements github.Runners. More credentials do not add to it.
func (cs *Clients) Budget(ctx context.Context, target github.Target) (int, error) {
	return withResult(ctx, cs, target, func(c *Client) (int, error) { return c.Budget(ctx) })
}

// Register makes a runner in the pool's current set. If that is gone, the runner waits for listen to make another.
func (cs *Clients) Register(ctx context.Context, pool *v1alpha1.RunnerPool, name string) (github.Registration, error) {
	return withResult(ctx, cs, github.TargetOf(pool), func(c *Client) (github.Registration, error) { return c.registerFor(ctx, pool, name) })
}

// Remove implements github.Runners.
func (cs *Clients) Remove(ctx context.Context, target github.Target, name string, id int64) (github.Removal, error) {
	return withResult(ctx, cs, target, func(c *Client) (github.Removal, error) { return c.Remove(ctx, name, id) })
}

// Runner implements github.Runners.
func (cs *Clients) Runner(ctx context.Context, target github.Target, id int64) (*github.Runner, error) {
	return withResult(ctx, cs, target, func(c *Client) (*github.Runner, error) { return c.Runner(ctx, id) })
}

func withResult[T any](ctx context.Context, cs *Clients, target github.Target, use func(*Client) (T, error)) (result T, err error) {
	err = cs.With(ctx, target, func(c *Client) (err error) {
		result, err = use(c)
		return err
	})
	return result, err
}
