package rest

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/pkg/core/scope"
	"startline.dev/startline/pkg/github/webhook"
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
	ID     int64     `json:"id"`
	GUID   string    `json:"guid"`
	Event  string    `json:"event"`
	Action string    `json:"action"`
	At     time.Time `json:"delivered_at"`
	// Code is the answer's status, or 0 if there was none. Outcome is GitHub's word for it.
	Code    int    `json:"status_code"`
	Outcome string `json:"status"`
}

// OK tells whether the event arrived.
func (d Delivery) OK() bool { return d.Code/100 == 2 }

// LostJob tells whether the attempt failed to announce a queued job.
func (d Delivery) LostJob() bool {
	return d.Event == "workflow_job" && (d.Action == webhook.Queued || d.Action == "") && !d.OK()
}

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
func (s *Client) Hooks(ctx context.Context) (hooks []Hook, err error) {
	if s.IsApp() {
		hooks, err = s.appHook(ctx)
	}
	if s.Scope.Enterprise != "" {
		return hooks, fmt.Errorf("GitHub does not list the webhooks of %s", s.Scope.Path())
	}
	for i, owner := range s.HookOwners() {
		listed, listErr := s.jobHooks(ctx, owner)
		for _, l := range listed {
			hook, readErr := s.readHook(ctx, owner, HookPath(owner, l.ID), l)
			hooks, listErr = append(hooks, hook), cmp.Or(listErr, readErr)
		}
		// A repository's owner may be a user, or closed to this credential.
		if i == 0 {
			err = cmp.Or(listErr, err)
		}
	}
	return hooks, err
}

// AppHook is the path of an App's own webhook.
const AppHook = "app/hook"

// HookPath is the path of an organisation's or a repository's webhook.
func HookPath(owner string, id int64) string { return fmt.Sprintf("%s/hooks/%d", owner, id) }

// HookOwners are the paths whose webhooks may carry the scope's jobs, the scope's own first.
func (s *Client) HookOwners() []string {
	switch {
	case s.Scope.Enterprise != "":
		return nil
	case s.Scope.Repository != "":
		return []string{s.Scope.Path(), "orgs/" + s.Scope.Owner}
	}
	return []string{s.Scope.Path()}
}

func (s *Client) appHook(ctx context.Context) ([]Hook, error) {
	listed, _, err := Get[listedHook](ctx, s, fmt.Sprintf("app/installations/%d", s.Installation()))
	if err != nil || !listed.carriesJobs() {
		return nil, err
	}
	if listed.Config, _, err = Get[hookConfig](ctx, s, "app/hook/config"); err != nil {
		return nil, err
	}
	// GitHub does not say whether an App's hook is active.
	listed.Active = true
	hook, err := s.readHook(ctx, "the App", AppHook, listed)
	return []Hook{hook}, err
}

func (s *Client) jobHooks(ctx context.Context, owner string) ([]listedHook, error) {
	all, err := List(ctx, s, owner+"/hooks", func(page []listedHook) []listedHook { return page })
	return slices.DeleteFunc(all, func(l listedHook) bool { return !l.carriesJobs() }), err
}

// JobHookIDs lists an owner's webhooks that carry workflow_job events.
func (s *Client) JobHookIDs(ctx context.Context, owner string) (ids []int64, err error) {
	listed, err := s.jobHooks(ctx, owner)
	for _, l := range listed {
		ids = append(ids, l.ID)
	}
	return ids, err
}

// HooksCached tells whether listing an owner's webhooks again may be free.
func (s *Client) HooksCached(owner string) bool { return s.Cached(PagePath(owner+"/hooks", 1)) }

// Deliveries reads a page of a webhook's deliveries, newest first. next is the cursor of the following page, if any.
func (s *Client) Deliveries(ctx context.Context, hook string, onlyFailures bool, cursor string) (listed []Delivery, next string, err error) {
	path := PagePath(hook+"/deliveries", 1)
	if onlyFailures {
		path += "&status=failure"
	}
	if cursor != "" {
		path += "&cursor=" + url.QueryEscape(cursor)
	}
	listed, page, err := Get[[]Delivery](ctx, s, path)
	return listed, page.Cursor, err
}

// DeliveredPayload reads what a delivery carried.
func (s *Client) DeliveredPayload(ctx context.Context, hook string, id int64) (webhook.Payload, error) {
	detail, _, err := Get[struct {
		Request struct {
			Payload webhook.Payload `json:"payload"`
		} `json:"request"`
	}](ctx, s, fmt.Sprintf("%s/deliveries/%d", hook, id))
	return detail.Request.Payload, err
}

func (s *Client) readHook(ctx context.Context, owner, path string, listed listedHook) (hook Hook, err error) {
	hook = Hook{Owner: owner, Active: listed.Active, Signed: listed.Config.Secret != ""}
	if address, err := url.Parse(listed.Config.URL); err == nil {
		hook.Host, hook.path = scope.Host(address), strings.Trim(address.Path, "/")
	}
	hook.Deliveries, _, err = s.Deliveries(ctx, path, false, "")
	hook.Unread = err != nil
	return hook, err
}
