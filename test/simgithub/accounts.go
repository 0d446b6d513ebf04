package simgithub

import "strings"

// The sub-resources that GitHub links to. They make up most of a real payload's size.
var (
	repositoryLinks = strings.Fields(`archive assignees blobs branches collaborators comments commits compare
		contents contributors deployments downloads events forks git_commits git_refs git_tags hooks issue_comment
		issue_events issues keys labels languages merges milestones notifications pulls releases stargazers statuses
		subscribers subscription tags teams trees`)
	userLinks         = strings.Fields("avatar events followers following gists organizations received_events repos starred subscriptions")
	organizationLinks = strings.Fields("avatar events hooks issues members public_members repos")
)

type enterpriseJSON struct {
	ID        int64     `json:"id"`
	Slug      string    `json:"slug"`
	Name      string    `json:"name"`
	NodeID    string    `json:"node_id"`
	HTMLURL   string    `json:"html_url"`
	CreatedAt timestamp `json:"created_at"`
}

type accountJSON struct {
	Login   string `json:"login"`
	ID      int64  `json:"id"`
	NodeID  string `json:"node_id"`
	URL     string `json:"url"`
	HTMLURL string `json:"html_url"`
	Type    string `json:"type,omitempty"`
	links   []string
}

func (a accountJSON) MarshalJSON() ([]byte, error) {
	type fields accountJSON
	return withLinks(fields(a), a.URL, a.links), nil
}

type repositoryJSON struct {
	ID            int64       `json:"id"`
	NodeID        string      `json:"node_id"`
	Name          string      `json:"name"`
	FullName      string      `json:"full_name"`
	Private       bool        `json:"private"`
	Visibility    string      `json:"visibility"`
	Owner         accountJSON `json:"owner"`
	HTMLURL       string      `json:"html_url"`
	URL           string      `json:"url"`
	CloneURL      string      `json:"clone_url"`
	Description   string      `json:"description"`
	DefaultBranch string      `json:"default_branch"`
	Fork          bool        `json:"fork"`
	Archived      bool        `json:"archived"`
	Disabled      bool        `json:"disabled"`
	CreatedAt     timestamp   `json:"created_at"`
	UpdatedAt     timestamp   `json:"updated_at"`
	PushedAt      timestamp   `json:"pushed_at"`
}

// description stands in for the counters and feature flags that a real repository object has too.
var description = strings.Repeat("A simulated repository. ", 64)

func (r repositoryJSON) MarshalJSON() ([]byte, error) {
	type fields repositoryJSON
	return withLinks(fields(r), r.URL, repositoryLinks), nil
}

// withLinks encodes an object, and adds a NAME_url field for each link.
func withLinks(object any, base string, links []string) []byte {
	encoded, quotedBase := mustJSON(object), mustJSON(base)
	encoded, quotedBase = encoded[:len(encoded)-1], quotedBase[:len(quotedBase)-1]
	for _, name := range links {
		encoded = append(encoded, `,"`+name+`_url":`...)
		encoded = append(encoded, quotedBase...)
		encoded = append(encoded, "/"+name+`{/id}"`...)
	}
	return append(encoded, '}')
}

func (w site) user(id int64, login, kind string) accountJSON {
	return accountJSON{login, id, nodeID("U", id), w.api + "/users/" + login, w.web + "/" + login, kind, userLinks}
}

func (w site) organization(c *scope) accountJSON {
	return accountJSON{c.name, c.id, nodeID("O", c.id), w.api + "/orgs/" + c.name, w.page(c), "", organizationLinks}
}

func (w site) repository(c *scope) repositoryJSON {
	visibility := "private"
	if c.public {
		visibility = "public"
	}
	return repositoryJSON{
		ID: c.id, NodeID: nodeID("R", c.id), Name: c.name, FullName: c.path, Private: !c.public, Visibility: visibility,
		Owner: w.user(c.parent.id, c.parent.name, "Organization"), HTMLURL: w.page(c), URL: w.repositoryAPI(c),
		CloneURL: w.page(c) + ".git", Description: description, DefaultBranch: "main", Archived: c.archived,
		CreatedAt: timestamp(c.createdAt), UpdatedAt: timestamp(c.createdAt), PushedAt: timestamp(c.pushedAt),
	}
}
