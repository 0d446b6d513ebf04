package simgithub

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

func (s *Server) visibleRepositories(c *call, organization *scope) []*scope {
	return filtered(organization.repositories, func(r *scope) bool { return s.sees(c.credential, r) })
}

func (s *Server) listRepositories(c *call) reply {
	repositories, direction := s.visibleRepositories(c, c.scope), "desc"
	switch c.query.Get("sort") {
	case "pushed":
		slices.SortStableFunc(repositories, func(a, b *scope) int {
			return cmp.Or(a.pushedAt.Compare(b.pushedAt), cmp.Compare(a.pushOrder, b.pushOrder))
		})
	case "full_name":
		direction = "asc"
		slices.SortFunc(repositories, func(a, b *scope) int { return strings.Compare(a.path, b.path) })
	}
	if cmp.Or(c.query.Get("direction"), direction) == "desc" {
		slices.Reverse(repositories)
	}
	return ok(mapped(page(c, repositories), s.site.repository))
}

// listInstallationRepositories cannot sort, as at GitHub.
func (s *Server) listInstallationRepositories(c *call) reply {
	if c.credential.app == nil {
		return failure(http.StatusForbidden, "You must authenticate with an installation access token.")
	}
	return s.repositoryList(c, s.visibleRepositories(c, c.credential.app.owner))
}

func (s *Server) repositoryList(c *call, repositories []*scope) reply {
	return ok(struct {
		Total        int              `json:"total_count"`
		Repositories []repositoryJSON `json:"repositories"`
	}{len(repositories), mapped(page(c, repositories), s.site.repository)})
}
