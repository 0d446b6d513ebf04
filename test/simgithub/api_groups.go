package simgithub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// groupRequest is the body of any write to a group. What it leaves out stays as it is.
type groupRequest struct {
	Name         string   `json:"name"`
	Visibility   string   `json:"visibility"`
	AllowsPublic *bool    `json:"allows_public_repositories"`
	Repositories *[]int64 `json:"selected_repository_ids"`
}

// RunnerGroups returns the default organisation's groups.
func (s *Server) RunnerGroups() []RunnerGroup {
	s.lock()
	defer s.unlock()
	return mapped(s.mustScope(DefaultOrganization).groups, func(g *RunnerGroup) RunnerGroup { return *g })
}

// MadeGroups names the groups that were made through the API, in any organisation, and still exist.
func (s *Server) MadeGroups() (names []string) {
	s.lock()
	defer s.unlock()
	for _, owner := range s.scopes {
		for _, g := range owner.groups {
			if g.made {
				names = append(names, g.Name)
			}
		}
	}
	return names
}

// RemoveRunnerGroup deletes one of the default organisation's groups, as an administrator would.
func (s *Server) RemoveRunnerGroup(name string) {
	s.lock()
	defer s.unlock()
	owner := s.mustScope(DefaultOrganization)
	s.removeGroup(owner, owner.groupNamed(name))
}

// RenameRunnerGroup renames one of the default organisation's groups, as an administrator would.
func (s *Server) RenameRunnerGroup(from, to string) {
	s.lock()
	defer s.unlock()
	s.mustScope(DefaultOrganization).groupNamed(from).Name = to
}

// removeGroup moves the group's runners to the default group, as older versions of GitHub do.
func (s *Server) removeGroup(owner *scope, group *RunnerGroup) {
	owner.groups = without(owner.groups, group)
	*group = *owner.groupWithID(defaultGroupID)
	s.matchAll()
}

func (s *Server) createGroup(c *call) reply {
	group := RunnerGroup{Scope: c.scope.path, Visibility: "all", made: true}
	if refusal, refused := s.applyToGroup(c, &group); refused {
		return refusal
	}
	if c.scope.groupNamed(group.Name) != nil {
		return failure(http.StatusConflict, fmt.Sprintf("Runner group %s already exists.", group.Name))
	}
	s.lastGroupID = max(s.lastGroupID, hostedGroupID) + 1
	group.ID = s.lastGroupID
	c.scope.groups = append(c.scope.groups, &group)
	return reply{http.StatusCreated, describeGroup(&group)}
}

// groupToChange notes a violation if the group was not made through the API.
func (s *Server) groupToChange(c *call) *RunnerGroup {
	group := c.scope.groupWithID(c.id("id"))
	if group != nil && !group.made {
		s.violations = append(s.violations, fmt.Sprintf("a change to the foreign runner group %s was requested", group.Name))
	}
	return group
}

func (s *Server) updateGroup(c *call) reply {
	group := s.groupToChange(c)
	if group == nil {
		return notFound()
	}
	changed := *group
	if refusal, refused := s.applyToGroup(c, &changed); refused {
		return refusal
	}
	*group = changed
	s.matchAll()
	if c.Method == http.MethodPut {
		return reply{status: http.StatusNoContent}
	}
	return ok(describeGroup(group))
}

func (s *Server) applyToGroup(c *call, group *RunnerGroup) (refusal reply, refused bool) {
	var request groupRequest
	if json.Unmarshal(c.Body, &request) != nil {
		return failure(http.StatusBadRequest, "Problems parsing JSON"), true
	}
	if c.Method == http.MethodPut && request.Repositories == nil || c.Method != http.MethodPut && request.Name == "" {
		return failure(http.StatusUnprocessableEntity, "Invalid request. A required field wasn't supplied."), true
	}
	group.Name, group.Visibility = cmp.Or(request.Name, group.Name), cmp.Or(request.Visibility, group.Visibility)
	group.AllowsPublicRepositories = *cmp.Or(request.AllowsPublic, &group.AllowsPublicRepositories)
	if request.Repositories == nil || c.Method == http.MethodPatch {
		return reply{}, false
	}
	group.Selected = nil
	for _, id := range *request.Repositories {
		at := slices.IndexFunc(c.scope.repositories, func(r *scope) bool { return r.id == id })
		if at < 0 {
			return failure(http.StatusUnprocessableEntity, "Invalid request. A repository is not in the organization."), true
		}
		group.Selected = append(group.Selected, c.scope.repositories[at].name)
	}
	return reply{}, false
}

func (s *Server) deleteGroup(c *call) reply {
	group := s.groupToChange(c)
	if group == nil {
		return notFound()
	}
	if len(runnersIn(c.scope, group)) > 0 {
		s.violations = append(s.violations, fmt.Sprintf("the runner group %s was deleted while it had runners", group.Name))
	}
	s.removeGroup(c.scope, group)
	return reply{status: http.StatusNoContent}
}

func runnersIn(owner *scope, group *RunnerGroup) []*runner {
	return filtered(owner.runners, func(r *runner) bool { return r.group == group })
}

func (s *Server) listGroupRunners(c *call) reply {
	group := c.scope.groupWithID(c.id("id"))
	if group == nil {
		return notFound()
	}
	return s.runnerList(c, runnersIn(c.scope, group))
}

// RenameRepository renames a repository, or transfers it to another organisation that exists. The old name
// redirects. A group keeps a renamed repository, and loses a transferred one.
func (s *Server) RenameRepository(from, to string) {
	s.lock()
	defer s.unlock()
	repository := s.mustScope(fullName(from))
	owner, name, _ := strings.Cut(fullName(to), "/")
	before, after := repository.parent, s.mustScope(owner)
	for _, group := range before.groups {
		if containsFold(group.Selected, repository.name) {
			group.Selected = filtered(group.Selected, func(other string) bool { return !strings.EqualFold(other, repository.name) })
			if before == after {
				group.Selected = append(group.Selected, name)
			}
		}
	}
	before.repositories = without(before.repositories, repository)
	after.repositories = append(after.repositories, repository)
	delete(s.scopes, strings.ToLower(repository.path))
	s.renamed.Store(strings.ToLower(repository.path), repository)
	s.naming.Lock()
	repository.path, repository.name, repository.parent = fullName(to), name, after
	s.naming.Unlock()
	s.scopes[strings.ToLower(repository.path)] = repository
}

// redirect answers a call under a repository's old name: 301 for a read, and 307 for a write.
func (s *Server) redirect(c *call) (moved reply, found bool) {
	old := scopePath(c.http)
	repository, found := s.renamed.Load(strings.ToLower(old))
	if !found || c.scope != nil {
		return reply{}, false
	}
	c.header.Set("Location", strings.Replace(c.Path, "/repos/"+old, "/repos/"+repository.(*scope).path, 1))
	if c.Method == http.MethodGet {
		return failure(http.StatusMovedPermanently, ""), true
	}
	return failure(http.StatusTemporaryRedirect, ""), true
}
