package simgithub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxNameLength = 64
	maxLabels     = 100
)

type runnerJSON struct {
	ID        int64       `json:"id"`
	Name      string      `json:"name"`
	OS        string      `json:"os"`
	Status    string      `json:"status"`
	Busy      bool        `json:"busy"`
	Ephemeral bool        `json:"ephemeral"`
	GroupID   int64       `json:"runner_group_id"`
	Labels    []labelJSON `json:"labels"`
}

type labelJSON struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
	Type string `json:"type"`
}

type groupJSON struct {
	ID           int64  `json:"id"`
	Name         string `json:"name"`
	Visibility   string `json:"visibility"`
	Default      bool   `json:"default"`
	Inherited    bool   `json:"inherited"`
	AllowsPublic bool   `json:"allows_public_repositories"`
}

func (s *Server) describeRunner(r *runner) runnerJSON {
	result := runnerJSON{
		ID: r.ID, Name: r.Name, OS: "unknown", Status: "offline", Busy: r.busy() && !s.faults.StaleBusy,
		Ephemeral: !r.persistent, GroupID: r.GroupID,
		Labels: mapped(r.Labels, func(name string) labelJSON { return labelJSON{Name: name, Type: "read-only"} }),
	}
	if !r.OnlineAt.IsZero() {
		result.OS = "Linux"
	}
	if r.Online && !s.faults.StaleStatus {
		result.Status = "online"
	}
	return result
}

func (s *Server) generateJITConfig(c *call) reply {
	var request struct {
		Name    string   `json:"name"`
		GroupID *int64   `json:"runner_group_id"`
		Labels  []string `json:"labels"`
	}
	if json.Unmarshal(c.Body, &request) != nil {
		return failure(http.StatusBadRequest, "Problems parsing JSON")
	}
	switch {
	case request.Name == "" || utf8.RuneCountInString(request.Name) > maxNameLength || strings.ContainsAny(request.Name, `"/:<>\|*?`):
		return failure(http.StatusUnprocessableEntity, "Invalid request. The name must have 1 to 64 characters, and no reserved ones.")
	case len(request.Labels) == 0 || len(request.Labels) > maxLabels || slices.Contains(request.Labels, ""):
		return failure(http.StatusUnprocessableEntity, "Invalid request. A runner needs 1 to 100 labels.")
	case request.GroupID == nil:
		return failure(http.StatusUnprocessableEntity, `Invalid request. "runner_group_id" wasn't supplied.`)
	}
	group := c.scope.groupWithID(*request.GroupID)
	if group == nil {
		return failure(cmp.Or(s.faults.UnknownGroupStatus, http.StatusNotFound), "")
	}
	if c.scope.runnersByName[strings.ToLower(request.Name)] != nil {
		return failure(http.StatusConflict, fmt.Sprintf("Already exists - A runner with the name %s already exists.", request.Name))
	}
	r := s.register(c.scope, group, request.Name, request.Labels)
	r.Credential = c.Credential
	s.registrations++
	return reply{http.StatusCreated, struct {
		Runner runnerJSON `json:"runner"`
		Config string     `json:"encoded_jit_config"`
	}{s.describeRunner(r), s.site.jitConfig(r)}}
}

func (s *Server) listRunners(c *call) reply {
	runners := c.scope.runners
	if name := c.query.Get("name"); name != "" {
		runners = s.runnersMatching(c.scope, name)
	}
	return s.runnerList(c, runners)
}

func (s *Server) runnerList(c *call, runners []*runner) reply {
	return ok(struct {
		Total   int          `json:"total_count"`
		Runners []runnerJSON `json:"runners"`
	}{len(runners), mapped(page(c, runners), s.describeRunner)})
}

func (s *Server) runnersMatching(owner *scope, name string) []*runner {
	lower := strings.ToLower(name)
	if s.faults.LooseNameFilter {
		return filtered(owner.runners, func(r *runner) bool { return strings.Contains(strings.ToLower(r.Name), lower) })
	}
	if r := owner.runnersByName[lower]; r != nil && r.Name == name {
		return []*runner{r}
	}
	return nil
}

func (s *Server) runnerIn(c *call) *runner {
	if r := s.runners[c.id("id")]; r != nil && r.scope == c.scope && r.Removed == "" {
		return r
	}
	return nil
}

func (s *Server) getRunner(c *call) reply {
	if r := s.runnerIn(c); r != nil {
		return ok(s.describeRunner(r))
	}
	return notFound()
}

func (s *Server) deleteRunner(c *call) reply {
	r := s.runnerIn(c)
	if r == nil {
		return notFound()
	}
	switch {
	case s.removeByAPI(r):
		return reply{status: http.StatusNoContent}
	case s.faults.OldBusyMessage:
		return failure(http.StatusUnprocessableEntity, fmt.Sprintf("Bad request - Runner %q is still running a job", r.Name))
	}
	return failure(http.StatusUnprocessableEntity, fmt.Sprintf("Bad request - Runner %s is currently running a job and cannot be deleted.", r.Name))
}

// removeByAPI reports false if GitHub refuses because the runner has a job.
func (s *Server) removeByAPI(r *runner) bool {
	if r.Foreign {
		s.violations = append(s.violations, fmt.Sprintf("removal of the foreign runner %s was requested", r.Name))
	}
	refused := r.busy()
	if s.faults.AssignOnDelete != NoRace && r.available() {
		if j := s.jobFor(r); j != nil {
			s.assign(j, r)
			refused = s.faults.AssignOnDelete == RaceRefused
		}
	}
	if !refused {
		s.remove(r, RemovedByAPI)
	}
	return !refused
}

func describeGroup(g *RunnerGroup) groupJSON {
	return groupJSON{ID: g.ID, Name: g.Name, Visibility: g.Visibility, Default: g.ID == defaultGroupID, AllowsPublic: g.AllowsPublicRepositories}
}

func (s *Server) listGroups(c *call) reply {
	groups := c.scope.groups
	if name := c.query.Get("visible_to_repository"); name != "" && c.scope.kind == organizationScope {
		repository := cmp.Or(s.findScope(c.scope.path+"/"+name), s.findScope(name))
		if repository == nil || repository.parent != c.scope {
			return notFound()
		}
		groups = filtered(groups, func(g *RunnerGroup) bool { return c.scope.admits(g, repository) })
	}
	if name := c.query.Get("visible_to_organization"); name != "" && c.scope.kind == enterpriseScope {
		groups = filtered(groups, func(g *RunnerGroup) bool { return g.Visibility != "selected" || containsFold(g.Selected, name) })
	}
	return ok(struct {
		Total  int         `json:"total_count"`
		Groups []groupJSON `json:"runner_groups"`
	}{len(groups), mapped(page(c, groups), describeGroup)})
}

func (s *Server) getGroup(c *call) reply {
	if group := c.scope.groupWithID(c.id("id")); group != nil {
		return ok(describeGroup(group))
	}
	return notFound()
}

// selected finds the scopes that a group names, each under a prefix.
func (s *Server) selected(group *RunnerGroup, prefix string) []*scope {
	found := mapped(group.Selected, func(name string) *scope { return s.findScope(prefix + name) })
	return filtered(found, func(c *scope) bool { return c != nil })
}

func (s *Server) listGroupRepositories(c *call) reply {
	if group := c.scope.groupWithID(c.id("id")); group != nil {
		return s.repositoryList(c, s.selected(group, c.scope.path+"/"))
	}
	return notFound()
}

func (s *Server) listGroupOrganizations(c *call) reply {
	group := c.scope.groupWithID(c.id("id"))
	if group == nil {
		return notFound()
	}
	organizations := s.selected(group, "")
	return ok(struct {
		Total         int           `json:"total_count"`
		Organizations []accountJSON `json:"organizations"`
	}{len(organizations), mapped(page(c, organizations), s.site.organization)})
}
