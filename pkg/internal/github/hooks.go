package github

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/pkg/internal/scope"
)

// Hook is a webhook that carries workflow_job events.
type Hook struct {
	// Owner is a path such as orgs/acme, or "the App".
	Owner string
	// Host is where deliveries go. The rest of the address may hold a secret.
	Host           string
	Active, Signed bool
	// Deliveries are the latest attempts, newest first. Unread is true if GitHub did not give them.
	Deliveries []Delivery
	Unread     bool

	path string
}

// GoesTo tells whether deliveries go to an address. One with no path stands for its whole host.
func (h Hook) GoesTo(address *url.URL) bool {
	path := strings.Trim(address.Path, "/")
	return h.Host == scope.Host(address) && (path == "" || path == h.path)
}

// Delivery is one attempt to deliver an event. A redelivery keeps the GUID.
type Delivery struct {
	GUID string    `json:"guid"`
	At   time.Time `json:"delivered_at"`
	// Code is the answer's status, or 0 if there was none. Outcome is GitHub's word for it.
	Code    int    `json:"status_code"`
	Outcome string `json:"status"`
}

// OK tells whether the event arrived.
func (d Delivery) OK() bool { return d.Code/100 == 2 }

// Lost lists the events since a time that no attempt delivered, newest first, and counts all events.
func (h Hook) Lost(since time.Time) (lost []Delivery, events int) {
	seen := map[string]bool{}
	for _, d := range h.Deliveries {
		if d.At.Before(since) || seen[d.GUID] {
			continue
		}
		seen[d.GUID] = true
		if !slices.ContainsFunc(h.Deliveries, func(other Delivery) bool { return other.GUID == d.GUID && other.OK() }) {
			lost = append(lost, d)
		}
	}
	return lost, len(seen)
}

type listedHook struct {
	ID     int64      `json:"id"`
	Active bool       `json:"active"`
	Events []string   `json:"events"`
	Config hookConfig `json:"config"`
}

type hookConfig struct {
	URL string `json:"url"`
	// Secret is a row of asterisks, if there is one.
	Secret string `json:"secret"`
}

func (l listedHook) carriesJobs() bool {
	return slices.Contains(l.Events, "workflow_job") || slices.Contains(l.Events, "*")
}

// Hooks finds the webhooks of the App, of the scope, and of a repository's organisation. With an error,
// it gives those that it found.
func (s *Session) Hooks(ctx context.Context) (hooks []Hook, err error) {
	if s.IsApp() {
		hooks, err = s.appHook(ctx)
	}
	if s.Scope.Enterprise != "" {
		return hooks, fmt.Errorf("GitHub does not list the webhooks of %s", s.Scope.Path())
	}
	own, scopeErr := s.hooksOf(ctx, s.Scope.Path())
	hooks = append(hooks, own...)
	if s.Scope.Repository != "" {
		// The owner may be a user, or closed to this credential.
		inherited, _ := s.hooksOf(ctx, "orgs/"+s.Scope.Owner)
		hooks = append(hooks, inherited...)
	}
	return hooks, cmp.Or(scopeErr, err)
}

func (s *Session) appHook(ctx context.Context) ([]Hook, error) {
	listed, _, err := Get[listedHook](ctx, s, fmt.Sprintf("app/installations/%d", s.client.app.installation))
	if err != nil || !listed.carriesJobs() {
		return nil, err
	}
	if listed.Config, _, err = Get[hookConfig](ctx, s, "app/hook/config"); err != nil {
		return nil, err
	}
	// GitHub does not say whether an App's hook is active.
	listed.Active = true
	hook, err := s.readHook(ctx, "the App", "app/hook", listed)
	return []Hook{hook}, err
}

func (s *Session) hooksOf(ctx context.Context, owner string) (hooks []Hook, err error) {
	all, err := List(ctx, s, owner+"/hooks", func(page []listedHook) []listedHook { return page })
	for _, listed := range all {
		if listed.carriesJobs() {
			hook, readErr := s.readHook(ctx, owner, fmt.Sprintf("%s/hooks/%d", owner, listed.ID), listed)
			hooks, err = append(hooks, hook), cmp.Or(err, readErr)
		}
	}
	return hooks, err
}

func (s *Session) readHook(ctx context.Context, owner, path string, listed listedHook) (hook Hook, err error) {
	hook = Hook{Owner: owner, Active: listed.Active, Signed: listed.Config.Secret != ""}
	if address, err := url.Parse(listed.Config.URL); err == nil {
		hook.Host, hook.path = scope.Host(address), strings.Trim(address.Path, "/")
	}
	hook.Deliveries, _, err = Get[[]Delivery](ctx, s, PagePath(path+"/deliveries", 1))
	hook.Unread = err != nil
	return hook, err
}
