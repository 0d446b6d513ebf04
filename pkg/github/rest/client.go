// Package rest makes startline's calls to GitHub's REST API. Its Clients are the github.Runners of a pool
// that gets its jobs by webhook.
package rest

import (
	"context"
	"sync"

	gogithub "github.com/google/go-github/v60/github"
	"golang.org/x/sync/singleflight"

	"startline.dev/startline/pkg/github"
)

// Clients adds the REST calls, and their caches, to the credentials. It is safe for concurrent use.
type Clients struct {
	*github.Clients
	pages  pageCache
	groups github.Cache[[]Group]
	// selections holds what each group selects, and repositories what each name stands for.
	selections   github.Cache[[]repositoryRef]
	repositories github.Cache[repositoryRef]
	groupWrites  singleflight.Group
	// moved holds the scopes whose calls GitHub redirects.
	moved sync.Map
}

var _ github.Runners = (*Clients)(nil)

// New makes Clients that use the given credentials.
func New(credentials *github.Clients) *Clients {
	cs := &Clients{Clients: credentials}
	cs.groups.Clock, cs.selections.Clock, cs.repositories.Clock = cs.Clock, cs.Clock, cs.Clock
	return cs
}

// Client makes calls with one credential in one scope, for the length of one event.
type Client struct {
	*github.Session
	clients *Clients
	meter   Meter
}

// Open binds one of the target's credentials to its scope. It does not call GitHub.
func (cs *Clients) Open(ctx context.Context, target github.Target, credential string) (*Client, error) {
	session, err := cs.Clients.Open(ctx, target, credential)
	if err != nil {
		return nil, err
	}
	return &Client{Session: session, clients: cs}, nil
}

// Using adapts a function of a Client to Try and TryNext.
func (cs *Clients) Using(use func(*Client) error) func(*github.Session) error {
	return func(session *github.Session) error { return use(&Client{Session: session, clients: cs}) }
}

// write makes one of go-github's typed calls. Reads go through Get, which keeps far less than go-github's types hold.
func (s *Client) write(ctx context.Context, kind github.Endpoint, send func(context.Context, *gogithub.Client) (*gogithub.Response, error)) error {
	_, err := s.Do(ctx, github.Call{Kind: kind, Send: send})
	return err
}
