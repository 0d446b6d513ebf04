package simgithub

import (
	"crypto/rand"
	"net/http"
	"strings"
)

// grants has GitHub's names for each permission: an App's, and a classic token's scopes.
var grants = map[Permission]struct{ repository, organization, level, classic string }{
	ManageRunners: {"administration", "organization_self_hosted_runners", "write", "admin:org, manage_runners:enterprise"},
	ReadActions:   {"actions", "actions", "read", "repo"},
	ManageHooks:   {"repository_hooks", "organization_hooks", "write", "admin:org_hook, admin:repo_hook"},
}

func acceptedPermission(p Permission, kind scopeKind) string {
	if kind == repositoryScope {
		return grants[p].repository + "=" + grants[p].level
	}
	return grants[p].organization + "=" + grants[p].level
}

func classicScopes(permissions []Permission) string {
	return strings.Join(mapped(permissions, func(p Permission) string { return grants[p].classic }), ", ")
}

func (a *app) grants() map[string]string {
	levels := map[string]string{"metadata": "read"}
	for _, p := range a.Permissions {
		levels[grants[p].repository], levels[grants[p].organization] = grants[p].level, grants[p].level
	}
	return levels
}

func (a *app) selection() string {
	if a.Repositories == nil {
		return "all"
	}
	return "selected"
}

// installationIn finds the calling App's installation that the path names, by id or by scope.
func (s *Server) installationIn(c *call) *app {
	for _, a := range s.apps {
		if a.ID == c.credential.app.ID && (a.InstallationID == c.id("id") || a.sees(c.scope)) {
			return a
		}
	}
	return nil
}

func (s *Server) appEvents(c *call) []string {
	if h := s.hookIn(c); h != nil {
		return h.Events
	}
	return []string{}
}

func (s *Server) getApp(c *call) reply {
	return ok(struct {
		ID          int64             `json:"id"`
		Slug        string            `json:"slug"`
		Permissions map[string]string `json:"permissions"`
		Events      []string          `json:"events"`
	}{c.credential.app.ID, "runners", c.credential.app.grants(), s.appEvents(c)})
}

func (s *Server) getInstallation(c *call) reply {
	a := s.installationIn(c)
	if a == nil {
		return notFound()
	}
	return ok(struct {
		ID          int64             `json:"id"`
		AppID       int64             `json:"app_id"`
		Account     accountJSON       `json:"account"`
		Selection   string            `json:"repository_selection"`
		Permissions map[string]string `json:"permissions"`
		Events      []string          `json:"events"`
	}{a.InstallationID, a.ID, s.site.organization(a.owner), a.selection(), a.grants(), s.appEvents(c)})
}

func (s *Server) issueToken(c *call) reply {
	a := s.installationIn(c)
	if a == nil {
		return notFound()
	}
	token, expiresAt := "ghs_"+rand.Text(), s.now.Add(a.TokenLifetime)
	s.tokens[token] = &credential{name: a.Credential(), account: a.Credential(), permissions: a.Permissions, expiresAt: expiresAt, app: a}
	return reply{http.StatusCreated, struct {
		Token       string            `json:"token"`
		ExpiresAt   timestamp         `json:"expires_at"`
		Selection   string            `json:"repository_selection"`
		Permissions map[string]string `json:"permissions"`
	}{token, timestamp(expiresAt), a.selection(), a.grants()}}
}

func (s *Server) getRateLimit(c *call) reply {
	if s.limits.OmitHeaders {
		return failure(http.StatusNotFound, "Rate limiting is not enabled.")
	}
	core := s.quotaReport(c.budget, coreBucket)
	return ok(struct {
		Resources map[string]quotaJSON `json:"resources"`
		Rate      quotaJSON            `json:"rate"`
	}{map[string]quotaJSON{coreBucket: core, registrationBucket: s.quotaReport(c.budget, registrationBucket)}, core})
}
