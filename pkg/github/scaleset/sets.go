package scaleset

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
)

const (
	setsPath   = "_apis/runtime/runnerscalesets"
	groupsPath = "_apis/runtime/runnergroups/"
)

// Set is a runner scale set.
type Set struct {
	ID      int64
	Name    string
	GroupID int64
	Labels  []string
	// Statistics is nil if GitHub sent none.
	Statistics *events.Statistics
}

type wireSet struct {
	ID      int64       `json:"id,omitempty"`
	Name    string      `json:"name,omitempty"`
	GroupID int64       `json:"runnerGroupId,omitempty"`
	Labels  []wireLabel `json:"labels,omitempty"`
	Setting wireSetting `json:"RunnerSetting,omitzero"`

	Statistics *events.Statistics `json:"statistics,omitempty"`
}

type wireLabel struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

type wireSetting struct {
	Ephemeral     bool `json:"ephemeral"`
	DisableUpdate bool `json:"disableUpdate"`
}

func (w wireSet) set() *Set {
	set := &Set{ID: w.ID, Name: w.Name, GroupID: w.GroupID, Statistics: w.Statistics}
	for _, label := range w.Labels {
		set.Labels = append(set.Labels, label.Name)
	}
	return set
}

func setPath(id int64) string { return fmt.Sprintf("%s/%d", setsPath, id) }

// GroupID gives the id of the runner group that a pool's set belongs in. It fails if that would not confine the pool.
func (c *Client) GroupID(ctx context.Context, pool *v1alpha1.RunnerPool) (int64, error) {
	name := pool.Spec.GitHub.RunnerGroup
	if len(pool.Spec.Repositories) > 0 || rest.IsDefaultGroup(name) {
		return c.credential.GroupID(ctx, pool)
	}
	var found list[struct {
		ID   int64
		Name string
	}]
	if err := c.call(ctx, http.MethodGet, groupsPath, url.Values{"groupName": {name}}, nil, &found); err != nil {
		return 0, err
	}
	for _, group := range found.Value {
		if strings.EqualFold(group.Name, name) {
			return group.ID, nil
		}
	}
	return 0, github.Refusal(github.RunnerGroupNotFound, "%s has no runner group %q that Secret %s can see.", c.credential.Scope.Path(), name, c.credential.Credential()).
		WithFix("Create the group, or correct github.runnerGroup.")
}

// FindSet gives the set of a name in a runner group, or nil.
func (c *Client) FindSet(ctx context.Context, groupID int64, name string) (*Set, error) {
	var found list[wireSet]
	query := url.Values{"runnerGroupId": {strconv.FormatInt(groupID, 10)}, "name": {name}}
	err := c.call(ctx, http.MethodGet, setsPath, query, nil, &found)
	for _, set := range found.Value {
		if strings.EqualFold(set.Name, name) {
			return set.set(), err
		}
	}
	return nil, err
}

// GetSet fails with ErrSetNotFound if the set is gone.
func (c *Client) GetSet(ctx context.Context, id int64) (*Set, error) {
	return c.callSet(ctx, http.MethodGet, setPath(id), nil)
}

// CreateSet fails with ErrSetExists if the name is taken. The result may have fewer labels: an old Enterprise
// Server drops all but the name.
func (c *Client) CreateSet(ctx context.Context, set Set) (*Set, error) {
	// A runner that updated itself would spend its first minutes on that, in every pod.
	body := wireSet{Name: set.Name, GroupID: set.GroupID, Setting: wireSetting{Ephemeral: true, DisableUpdate: true}}
	for _, label := range set.Labels {
		body.Labels = append(body.Labels, wireLabel{Name: label, Type: "System"})
	}
	return c.callSet(ctx, http.MethodPost, setsPath, body)
}

// MoveSet gives a set a name and a runner group. Its labels cannot change.
func (c *Client) MoveSet(ctx context.Context, id, groupID int64, name string) (*Set, error) {
	return c.callSet(ctx, http.MethodPatch, setPath(id), wireSet{Name: name, GroupID: groupID})
}

// DeleteSet succeeds if the set is gone already. GitHub refuses while one of its runners has a job.
func (c *Client) DeleteSet(ctx context.Context, id int64) error {
	err := c.call(ctx, http.MethodDelete, setPath(id), nil, nil, nil)
	if statusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}

func (c *Client) callSet(ctx context.Context, method, path string, body any) (*Set, error) {
	var set wireSet
	if err := c.call(ctx, method, path, nil, body, &set); err != nil {
		return nil, means(err, http.StatusNotFound, ErrSetNotFound)
	}
	if set.ID == 0 {
		return nil, errors.New("GitHub's answer about a scale set has no id")
	}
	return set.set(), nil
}
