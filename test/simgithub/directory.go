package simgithub

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	enterprisePrefix = "enterprises/"
	defaultGroupID   = 1
)

type scopeKind int

const (
	enterpriseScope scopeKind = iota
	organizationScope
	repositoryScope
)

// scope is an enterprise, an organisation or a repository: anything that can own runners.
type scope struct {
	// Only a rename changes these, so payloads are rendered from them without the lock.
	id        int64
	kind      scopeKind
	path      string
	name      string
	parent    *scope
	public    bool
	archived  bool
	createdAt time.Time

	groups        []*RunnerGroup
	runners       []*runner
	runnersByName map[string]*runner
	registrations window

	repositories []*scope
	pushedAt     time.Time
	pushOrder    int64
	runs         []*run
	activeRuns   []*run
}

// within reports whether c is outer or belongs to it.
func (c *scope) within(outer *scope) bool {
	return c != nil && (c == outer || c.parent.within(outer))
}

type directory struct {
	scopes      map[string]*scope // by lower-case path
	lastGroupID int64
	// renamed has repositories by their earlier paths, in lower case.
	renamed sync.Map
	// naming keeps a rename from a payload that is rendered without the lock.
	naming sync.RWMutex
}

// Repository describes a repository to add.
type Repository struct {
	// Name is "owner/name", or a bare name in the default organisation.
	Name     string
	Public   bool
	Archived bool
	// PushedAt defaults to a month ago. Queueing a job moves it to now.
	PushedAt time.Time
}

// RunnerGroup decides which repositories may use its runners.
type RunnerGroup struct {
	// ID is set by the Server.
	ID int64
	// Scope is an organisation or an enterprise; by default the default organisation.
	Scope string
	Name  string
	// Visibility is all, private or selected. The default is selected if Selected is set, else all.
	Visibility string
	// Selected has the bare names of repositories or, in an enterprise, of organisations.
	Selected                 []string
	AllowsPublicRepositories bool

	// made is true for a group that was made through the API.
	made bool
}

// AddOrganization adds an organisation, and its enterprise unless that exists or is empty.
func (s *Server) AddOrganization(name, enterprise string) {
	s.lock()
	defer s.unlock()
	var parent *scope
	if enterprise != "" {
		parent = s.ensureScope(&scope{kind: enterpriseScope, path: enterprisePrefix + enterprise, name: enterprise})
	}
	s.ensureScope(&scope{kind: organizationScope, path: name, name: name, parent: parent})
}

// AddRepository adds a repository, and its organisation if need be.
func (s *Server) AddRepository(repository Repository) {
	s.lock()
	defer s.unlock()
	path := fullName(repository.Name)
	if s.findScope(path) != nil {
		return
	}
	owner, name, _ := strings.Cut(path, "/")
	organization := s.ensureScope(&scope{kind: organizationScope, path: owner, name: owner})
	added := s.ensureScope(&scope{
		kind: repositoryScope, path: path, name: name, parent: organization,
		public: repository.Public, archived: repository.Archived,
		pushedAt: cmp.Or(repository.PushedAt, s.now.AddDate(0, -1, 0)),
	})
	organization.repositories = append(organization.repositories, added)
}

// Push makes a repository the most recently active one.
func (s *Server) Push(repository string) {
	s.locked(func() { s.push(s.mustScope(fullName(repository))) })
}

func (s *Server) push(repository *scope) {
	repository.pushedAt, repository.pushOrder = s.now, s.nextID()
}

// AddRunnerGroup adds a group, or replaces the settings of the one with that name, and returns its id.
func (s *Server) AddRunnerGroup(group RunnerGroup) int64 {
	s.lock()
	defer s.unlock()
	owner := s.mustScope(cmp.Or(group.Scope, DefaultOrganization))
	group.Selected = slices.Clone(group.Selected)
	if len(group.Selected) > 0 {
		group.Visibility = cmp.Or(group.Visibility, "selected")
	}
	group.Visibility = cmp.Or(group.Visibility, "all")
	if existing := owner.groupNamed(group.Name); existing != nil {
		group.ID, group.made = existing.ID, existing.made
		*existing = group
		s.matchAll()
		return group.ID
	}
	s.lastGroupID = max(s.lastGroupID, hostedGroupID) + 1
	group.ID = s.lastGroupID
	owner.groups = append(owner.groups, &group)
	return group.ID
}

func (c *scope) groupNamed(name string) *RunnerGroup {
	return c.findGroup(func(g *RunnerGroup) bool { return strings.EqualFold(g.Name, name) })
}

func (c *scope) groupWithID(id int64) *RunnerGroup {
	return c.findGroup(func(g *RunnerGroup) bool { return g.ID == id })
}

func (c *scope) findGroup(is func(*RunnerGroup) bool) *RunnerGroup {
	if at := slices.IndexFunc(c.groups, is); at >= 0 {
		return c.groups[at]
	}
	return nil
}

// admits reports whether a repository may use the runners in one of c's groups.
func (c *scope) admits(group *RunnerGroup, repository *scope) bool {
	switch {
	case !repository.within(c):
		return false
	case c.kind == repositoryScope:
		return true
	case repository.public && (!group.AllowsPublicRepositories || group.Visibility == "private"):
		return false
	case group.Visibility != "selected":
		return true
	case c.kind == enterpriseScope:
		return containsFold(group.Selected, repository.parent.name)
	default:
		return containsFold(group.Selected, repository.name)
	}
}

func (s *Server) ensureScope(c *scope) *scope {
	if existing := s.findScope(c.path); existing != nil {
		return existing
	}
	c.id, c.createdAt = s.nextID(), s.now.AddDate(-1, 0, 0)
	c.groups = []*RunnerGroup{{ID: defaultGroupID, Name: "Default", Visibility: "all"}}
	c.runnersByName = map[string]*runner{}
	s.scopes[strings.ToLower(c.path)] = c
	return c
}

func (s *Server) findScope(path string) *scope { return s.scopes[strings.ToLower(path)] }

func (s *Server) mustScope(path string) *scope {
	found := s.findScope(path)
	if found == nil {
		panic(fmt.Sprintf("simgithub: no repository, organisation or enterprise %q", path))
	}
	return found
}

func fullName(repository string) string {
	if strings.Contains(repository, "/") {
		return repository
	}
	return DefaultOrganization + "/" + repository
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

// organization returns a repository's owner, or else c itself.
func (c *scope) organization() *scope {
	if c.kind == repositoryScope {
		return c.parent
	}
	return c
}
