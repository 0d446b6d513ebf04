package simgithub

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

type setLabelJSON struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

type setJSON struct {
	ID         int64          `json:"id"`
	Name       string         `json:"name"`
	GroupID    int64          `json:"runnerGroupId"`
	GroupName  string         `json:"runnerGroupName"`
	Labels     []setLabelJSON `json:"labels"`
	CreatedOn  time.Time      `json:"createdOn"`
	Statistics statisticsJSON `json:"statistics"`
}

type agentJSON struct {
	ID     int64  `json:"id"`
	Name   string `json:"name"`
	SetID  int64  `json:"runnerScaleSetId"`
	Status string `json:"status"`
	Busy   bool   `json:"busy"`
}

func (s *Server) describeSet(set *scaleSet) setJSON {
	labels := mapped(set.Labels, func(name string) setLabelJSON { return setLabelJSON{name, "System"} })
	return setJSON{set.ID, set.Name, set.group.ID, set.group.Name, labels, set.createdAt, s.statistics(set)}
}

func (s *Server) describeAgent(r *runner) agentJSON {
	listed := s.describeRunner(r)
	return agentJSON{r.ID, r.Name, r.ScaleSetID, listed.Status, listed.Busy}
}

func (s *Server) findGroups(c *actionsCall) reply {
	type groupJSON struct {
		ID      int64  `json:"id"`
		Name    string `json:"name"`
		Default bool   `json:"isDefaultGroup"`
	}
	var found []groupJSON
	if group := c.grant.scope.groupNamed(c.query.Get("groupName")); group != nil {
		found = append(found, groupJSON{group.ID, group.Name, group.ID == defaultGroupID})
	}
	return valueList(found)
}

func (s *Server) listSets(c *actionsCall) reply {
	name, group := c.query.Get("name"), c.query.Get("runnerGroupId")
	return valueList(mapped(filtered(s.sets, func(set *scaleSet) bool {
		return set.scope == c.grant.scope && (name == "" || strings.EqualFold(set.Name, name)) &&
			(group == "" || group == strconv.FormatInt(set.group.ID, 10))
	}), s.describeSet))
}

// placeSet checks that a name is free in a group, for a new set or for the given one.
func (s *Server) placeSet(c *actionsCall, name string, groupID int64) (group *RunnerGroup, refusal reply) {
	if group = c.grant.scope.groupWithID(groupID); group == nil {
		return nil, exception(http.StatusNotFound, "RunnerGroupNotFoundException", fmt.Sprintf("No runner group found with identifier %d.", groupID))
	}
	if s.findSet(func(set *scaleSet) bool {
		return set != c.set && set.group == group && strings.EqualFold(set.Name, name)
	}) != nil {
		return nil, exception(http.StatusBadRequest, "RunnerScaleSetExistsException", fmt.Sprintf("The runner scale set %s already exists.", name))
	}
	return group, reply{}
}

func (s *Server) postSet(c *actionsCall) reply {
	var request setJSON
	if json.Unmarshal(c.Body, &request) != nil || request.Name == "" {
		return exception(http.StatusBadRequest, "ArgumentException", "A scale set needs a name.")
	}
	group, refusal := s.placeSet(c, request.Name, request.GroupID)
	if group == nil {
		return refusal
	}
	labels := mapped(request.Labels, func(label setLabelJSON) string { return label.Name })
	if len(labels) == 0 || s.faults.ScaleSets.DropExtraLabels {
		labels = []string{request.Name}
	}
	return ok(s.describeSet(s.createSet(c.grant.scope, group, request.Name, labels)))
}

// patchSet never changes the labels.
func (s *Server) patchSet(c *actionsCall) reply {
	request := setJSON{Name: c.set.Name, GroupID: c.set.group.ID}
	if json.Unmarshal(c.Body, &request) != nil {
		return exception(http.StatusBadRequest, "ArgumentException", "The body cannot be read.")
	}
	group, refusal := s.placeSet(c, request.Name, request.GroupID)
	if group == nil {
		return refusal
	}
	c.set.Name, c.set.group = request.Name, group
	for r := range c.set.runners {
		r.group, r.Group, r.GroupID = group, group.Name, group.ID
	}
	s.fill(c.set)
	return ok(s.describeSet(c.set))
}

func (s *Server) removeSet(c *actionsCall) reply {
	if c.set.Foreign {
		s.violations = append(s.violations, fmt.Sprintf("removal of the foreign scale set %s was requested", c.set.Name))
	}
	if c.set.count().Busy > 0 {
		return exception(http.StatusBadRequest, "InvalidOperationException", "The runner scale set has runners that are running jobs.")
	}
	s.deleteSet(c.set)
	return reply{status: http.StatusNoContent}
}

func (s *Server) generateSetConfig(c *actionsCall) reply {
	var request struct {
		Name string `json:"name"`
	}
	if json.Unmarshal(c.Body, &request) != nil || request.Name == "" {
		return exception(http.StatusBadRequest, "ArgumentException", "A runner needs a name.")
	}
	owner := c.set.scope
	if wait := owner.registrations.wait(s.now, 5*time.Minute, s.limits.RegistrationsPerFiveMinutes); wait > 0 {
		if c.limited = true; !s.limits.OmitRetryAfter {
			c.header.Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
		}
		return exception(http.StatusTooManyRequests, "ConfigureTooManyRunnersException", "Too many runners have been configured.")
	}
	owner.registrations.add(s.now)
	if owner.runnersByName[strings.ToLower(request.Name)] != nil {
		return exception(http.StatusConflict, "TaskAgentExistsException", fmt.Sprintf("A runner with the name %s already exists.", request.Name))
	}
	r := s.registerIn(c.set, request.Name)
	r.Credential = c.Credential
	s.registrations++
	return ok(struct {
		Runner agentJSON `json:"runner"`
		Config string    `json:"encodedJITConfig"`
	}{s.describeAgent(r), s.site.jitConfig(r)})
}

func (s *Server) listAgents(c *actionsCall) reply {
	runners := c.grant.scope.runners
	if name := c.query.Get("agentName"); name != "" {
		runners = s.runnersMatching(c.grant.scope, name)
	}
	return valueList(mapped(runners, s.describeAgent))
}

func (s *Server) agentIn(c *actionsCall) *runner {
	if r := s.runners[c.id("id")]; r != nil && r.scope == c.grant.scope && r.Removed == "" {
		return r
	}
	return nil
}

func agentNotFound() reply {
	return exception(http.StatusNotFound, "TaskAgentNotFoundException", "No runner was found.")
}

func (s *Server) getAgent(c *actionsCall) reply {
	if r := s.agentIn(c); r != nil {
		return ok(s.describeAgent(r))
	}
	return agentNotFound()
}

func (s *Server) deleteAgent(c *actionsCall) reply {
	switch r := s.agentIn(c); {
	case r == nil && s.faults.ScaleSets.UnknownRunnerIs404:
		return agentNotFound()
	case r != nil && !s.removeByAPI(r):
		return exception(http.StatusBadRequest, "TaskAgentJobStillRunningException", fmt.Sprintf("Runner %q is still running a job.", r.Name))
	}
	return reply{status: http.StatusNoContent}
}
