package rest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	gogithub "github.com/google/go-github/v60/github"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/kube"
)

const (
	needsGroups = "Give the credential the organization permission Self-hosted runners: write, or admin:org, and access to the repositories. " + orOnlySearch
	// creationTime outlasts a call that creates a group. Until then, a group that is absent may still appear.
	creationTime = time.Minute
)

var errPoolChanged = errors.New("the pool changed while its runner group was checked")

// groupState is a pool's own group beside what it should admit. The group's id is 0 if it does not exist.
type groupState struct {
	name             string
	group            Group
	selected, wanted []repositoryRef
	changes          *v1alpha1.RepositoryAccess
}

func (g groupState) wantsPublic() bool { return slices.ContainsFunc(g.wanted, repositoryRef.public) }

func (g groupState) settingsDiffer() bool {
	return !strings.EqualFold(g.group.Name, g.name) || g.group.Visibility != visibilitySelected || g.group.allowsPublic() != g.wantsPublic()
}

func (g groupState) selectionDiffers() bool {
	return !slices.EqualFunc(g.selected, g.wanted, repositoryRef.same)
}

// ensureOwnGroup makes the pool's group, or brings it in step with the spec.
func (s *Client) ensureOwnGroup(ctx context.Context, pool *placement.Pool, maxAge time.Duration) (Checked, error) {
	state, err := s.readOwnGroup(ctx, pool, maxAge)
	if err == nil && (state.settingsDiffer() || state.selectionDiffers() || pool.Status.OwnGroup == "") {
		state, err = github.Shared(ctx, &s.clients.groupWrites, subjectOf(pool.RunnerPool), func(ctx context.Context) (groupState, error) {
			return s.writeOwnGroup(ctx, pool)
		})
	}
	if refused := github.Refused(err); refused != nil && refused.Reason == github.PermissionDenied {
		return Checked{}, notConfined(needsGroups, "GitHub does not let Secret %s read the runner groups of %s.", s.Credential(), s.Scope.Path())
	}
	switch status, message := github.StatusOf(err); {
	case status == http.StatusConflict || status == http.StatusNotFound && state.group.ID != 0:
		// Another replica has just made the group, or someone has just deleted it.
		return Checked{}, err
	case github.Unavailable(err):
		return Checked{}, notConfined(needsGroups, "GitHub does not let Secret %s keep the runner group %q in %s (%q).", s.Credential(), pool.OwnGroup(), s.Scope.Path(), message)
	case err != nil:
		return Checked{}, err
	case len(state.wanted) == 0:
		return Checked{}, notConfined("Correct the names, or give the credential access to the repositories.",
			"Secret %s sees none of spec.repositories in %s: %s.", s.Credential(), s.Scope.Path(), firstFew(state.changes.Missing))
	}
	return Checked{GroupID: state.group.ID, Group: admitting(state.wanted, state.wantsPublic()), Repositories: state.changes}, nil
}

func (s *Client) readOwnGroup(ctx context.Context, pool *placement.Pool, maxAge time.Duration) (state groupState, err error) {
	state.name = pool.OwnGroup()
	if state.group, err = s.ownGroup(ctx, state.name, pool.Spec.GitHub.Credentials, maxAge); err != nil {
		return state, err
	}
	if state.group.Visibility == visibilitySelected {
		if state.selected, err = s.selection(ctx, state.group, maxAge); err != nil {
			return state, err
		}
	}
	state.wanted, state.changes, err = s.resolve(ctx, pool, pool.Spec.Repositories, state.selected, nameLifetime)
	return state, err
}

// ownGroup finds a group by its name or, if someone has renamed it, by the id in a credential's Lease.
// It is zero if there is none.
func (s *Client) ownGroup(ctx context.Context, name string, credentials []string, maxAge time.Duration) (Group, error) {
	groups, err := s.clients.groups.Get(ctx, s.groupsKey(), maxAge, s.Groups)
	if err != nil {
		return Group{}, err
	}
	if i := slices.IndexFunc(groups, func(g Group) bool { return strings.EqualFold(g.Name, name) }); i >= 0 {
		return groups[i], nil
	}
	for _, credential := range credentials {
		lease, err := s.clients.Lease(ctx, credential)
		if err != nil {
			return Group{}, fmt.Errorf("reading the Lease of %s: %w", credential, err)
		}
		for _, own := range lease.Groups {
			if i := slices.IndexFunc(groups, func(g Group) bool { return own.Name == name && g.ID == own.ID }); i >= 0 {
				return groups[i], nil
			}
		}
	}
	return Group{}, nil
}

// writeOwnGroup reads again first, because another caller may just have done the work.
func (s *Client) writeOwnGroup(ctx context.Context, pool *placement.Pool) (groupState, error) {
	state, err := s.readOwnGroup(ctx, pool, nameLifetime)
	if err != nil || state.group.ID == 0 && len(state.wanted) == 0 {
		return state, err
	}
	if err := s.recordOwnGroup(ctx, pool, state.group.ID); err != nil || !state.settingsDiffer() && !state.selectionDiffers() {
		return state, err
	}
	defer s.clients.groups.Forget(s.groupsKey())
	defer s.clients.selections.Forget(s.pageKey(s.groupPath(state.group)))
	ids := make([]int64, len(state.wanted))
	for i, r := range state.wanted {
		ids[i] = r.ID
	}
	name, visibility, public := new(pool.OwnGroup()), new(visibilitySelected), new(state.wantsPublic())
	logging.FromContext(ctx).Infow("updating a pool's runner group", "group", *name, "repositories", len(ids))
	if state.group.ID == 0 {
		err := s.write(ctx, github.Removing, func(ctx context.Context, api *gogithub.Client) (*gogithub.Response, error) {
			made, response, err := api.Actions.CreateOrganizationRunnerGroup(ctx, s.Scope.Owner,
				gogithub.CreateRunnerGroupRequest{Name: name, Visibility: visibility, AllowsPublicRepositories: public, SelectedRepositoryIDs: ids})
			state.group.ID = made.GetID()
			return response, err
		})
		if status, message := github.StatusOf(err); status != 0 && strings.Contains(strings.ToLower(message), "already exists") {
			err = fmt.Errorf("the runner group %q was made by another replica", *name)
		}
		if err != nil {
			return state, err
		}
		return state, s.noteInLease(ctx, pool, state.group.ID)
	}
	if state.settingsDiffer() {
		err = s.write(ctx, github.Removing, func(ctx context.Context, api *gogithub.Client) (*gogithub.Response, error) {
			_, response, err := api.Actions.UpdateOrganizationRunnerGroup(ctx, s.Scope.Owner, state.group.ID,
				gogithub.UpdateRunnerGroupRequest{Name: name, Visibility: visibility, AllowsPublicRepositories: public})
			return response, err
		})
	}
	if err == nil && state.selectionDiffers() {
		err = s.write(ctx, github.Removing, func(ctx context.Context, api *gogithub.Client) (*gogithub.Response, error) {
			return api.Actions.SetRepositoryAccessRunnerGroup(ctx, s.Scope.Owner, state.group.ID, gogithub.SetRepoAccessRunnerGroupRequest{SelectedRepositoryIDs: ids})
		})
	}
	return state, err
}

// recordOwnGroup comes before any write to the group, so that a crash cannot leave one that nobody knows of.
// It fails if the spec is no longer the one that the write would follow.
func (s *Client) recordOwnGroup(ctx context.Context, pool *placement.Pool, id int64) error {
	cluster := s.clients.Kube
	current, err := kube.Find(ctx, cluster.Pools(pool.Namespace), pool.Name)
	if current == nil {
		return cmp.Or(err, errPoolChanged)
	}
	unchanged := false
	err = cluster.ChangePoolStatus(ctx, current, func(p *v1alpha1.RunnerPool) bool {
		unchanged = p.UID == pool.UID && p.Generation == pool.Generation && p.DeletionTimestamp == nil
		unrecorded := p.Status.OwnGroup != pool.OwnGroup()
		p.Status.OwnGroup = pool.OwnGroup()
		return unchanged && unrecorded
	})
	if err != nil || !unchanged {
		return cmp.Or(err, errPoolChanged)
	}
	return s.noteInLease(ctx, pool, id)
}

func (s *Client) noteInLease(ctx context.Context, pool *placement.Pool, id int64) error {
	own := github.OwnGroup{ID: id, Name: pool.OwnGroup(), Namespace: pool.Namespace, Pool: pool.Name, URL: pool.Spec.GitHub.URL, At: s.clients.Clock.Now().UTC().Truncate(time.Second)}
	return s.clients.UpdateLease(ctx, s.Credential(), func(state *github.LeaseState) {
		// Another replica may just have made the group.
		if i := slices.IndexFunc(state.Groups, func(g github.OwnGroup) bool { return g.Name == own.Name }); i >= 0 {
			own.ID = cmp.Or(id, state.Groups[i].ID)
		}
		state.Groups = append(slices.DeleteFunc(state.Groups, func(g github.OwnGroup) bool { return g.Name == own.Name }), own)
	})
}

// RemoveGroup deletes a group that startline made, and tells whether it is gone. One that has runners
// stays, because some versions of GitHub would move them to the default group.
func (cs *Clients) RemoveGroup(ctx context.Context, target github.Target, name string) (gone bool, err error) {
	err = cs.Try(ctx, target, cs.Using(func(s *Client) error {
		group, err := s.ownGroup(ctx, name, target.Credentials, 0)
		if gone = err == nil && group.ID == 0; gone || err != nil {
			return err
		}
		list, _, err := Get[runnerList](ctx, s, s.groupPath(group)+"/runners?per_page=1")
		if err != nil || len(list.Runners) > 0 {
			return s.explain(err)
		}
		defer s.clients.groups.Forget(s.groupsKey())
		err = s.write(ctx, github.Removing, func(ctx context.Context, api *gogithub.Client) (*gogithub.Response, error) {
			return api.Actions.DeleteOrganizationRunnerGroup(ctx, s.Scope.Owner, group.ID)
		})
		if gone = err == nil || github.NotFound(err); gone {
			logging.FromContext(ctx).Infow("removed a pool's runner group", "group", name)
			return nil
		}
		return s.explain(err)
	}))
	return gone, err
}

// RemoveUnusedGroups deletes the groups that startline made and no pool uses any more.
func (cs *Clients) RemoveUnusedGroups(ctx context.Context, leases []github.LeaseState, pools []*v1alpha1.RunnerPool) (err error) {
	used := map[string]bool{}
	for _, pool := range pools {
		used[placement.Prepare(pool).OwnGroup()] = true
	}
	for _, lease := range leases {
		for _, own := range lease.Groups {
			if !used[own.Name] {
				err = errors.Join(err, cs.removeUnused(ctx, lease.Credential, own))
			}
		}
	}
	return err
}

func (cs *Clients) removeUnused(ctx context.Context, credential string, own github.OwnGroup) error {
	// The pool may be newer than the caller's list.
	pool, err := kube.Find(ctx, cs.Kube.Pools(own.Namespace), own.Pool)
	if err != nil || pool != nil && placement.Prepare(pool).OwnGroup() == own.Name {
		return err
	}
	target := github.Target{Namespace: own.Namespace, URL: own.URL, Credentials: []string{credential}}
	if pool != nil && pool.Status.OwnGroup == own.Name {
		target.Credentials = append(target.Credentials, pool.Spec.GitHub.Credentials...)
	}
	if gone, err := cs.RemoveGroup(ctx, target, own.Name); !gone || cs.Clock.Since(own.At) < creationTime {
		return err
	}
	if pool != nil {
		if err := cs.ForgetOwnGroup(ctx, pool, own.Name); err != nil {
			return err
		}
	}
	return cs.UpdateLease(ctx, credential, func(state *github.LeaseState) {
		state.Groups = slices.DeleteFunc(state.Groups, func(g github.OwnGroup) bool { return g.Name == own.Name && g.At.Equal(own.At) })
	})
}
