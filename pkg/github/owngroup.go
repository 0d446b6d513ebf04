package github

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
	"startline.dev/startline/pkg/kube"
)

const (
	needsGroups = "Give the credential the organization permission Self-hosted runners: write, or admin:org, and access to the repositories. " + orOnlySearch
	// creationTime outlasts a call that creates a group. Until then, a group that is absent may still appear.
	creationTime = time.Minute
)

var errPoolChanged = errors.New("the pool changed while its runner group was checked")

// OwnGroup is a runner group that startline made, or was about to. The credential's Lease keeps it, so that
// the group is removed even if its pool vanishes.
type OwnGroup struct {
	Name      string    `json:"name"`
	Namespace string    `json:"namespace"`
	Pool      string    `json:"pool"`
	URL       string    `json:"url"`
	At        time.Time `json:"at"`
}

// groupState is a pool's own group beside what it should admit. The group's id is 0 if it does not exist.
type groupState struct {
	group            Group
	selected, wanted []repositoryRef
	changes          *v1alpha1.RepositoryAccess
}

func (g groupState) wantsPublic() bool { return slices.ContainsFunc(g.wanted, repositoryRef.public) }

func (g groupState) settingsDiffer() bool {
	return g.group.Visibility != visibilitySelected || g.group.allowsPublic() != g.wantsPublic()
}

func (g groupState) selectionDiffers() bool {
	return !slices.EqualFunc(g.selected, g.wanted, repositoryRef.same)
}

// ensureOwnGroup makes the pool's group, or brings it in step with the spec.
func (s *Session) ensureOwnGroup(ctx context.Context, pool *placement.Pool, maxAge time.Duration) (Checked, error) {
	state, err := s.readOwnGroup(ctx, pool, maxAge)
	if err == nil && (state.settingsDiffer() || state.selectionDiffers() || pool.Status.OwnGroup == "") {
		state, err = shared(ctx, &s.account.groupWrites, subjectOf(pool.RunnerPool), func(ctx context.Context) (groupState, error) {
			return s.writeOwnGroup(ctx, pool)
		})
	}
	if refused := lasting(err); refused != nil && refused.Reason == PermissionDenied {
		return Checked{}, notConfined(needsGroups, "GitHub does not let Secret %s read the runner groups of %s.", s.Credential(), s.Scope.Path())
	}
	switch status, message := answerIn(err); {
	case status == http.StatusConflict || status == http.StatusNotFound && state.group.ID != 0:
		// Another replica has just made the group, or someone has just deleted it.
		return Checked{}, err
	case Unavailable(err):
		return Checked{}, notConfined(needsGroups, "GitHub does not let Secret %s keep the runner group %q in %s (%q).", s.Credential(), pool.OwnGroup(), s.Scope.Path(), message)
	case err != nil:
		return Checked{}, err
	case len(state.wanted) == 0:
		return Checked{}, notConfined("Correct the names, or give the credential access to the repositories.",
			"Secret %s sees none of spec.repositories in %s: %s.", s.Credential(), s.Scope.Path(), firstFew(state.changes.Missing))
	}
	return Checked{GroupID: state.group.ID, Group: admitting(state.wanted, state.wantsPublic()), Repositories: state.changes}, nil
}

func (s *Session) readOwnGroup(ctx context.Context, pool *placement.Pool, maxAge time.Duration) (state groupState, err error) {
	if state.group, err = s.ownGroup(ctx, pool.OwnGroup(), maxAge); err != nil {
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

// ownGroup is zero if there is no group of that name.
func (s *Session) ownGroup(ctx context.Context, name string, maxAge time.Duration) (Group, error) {
	groups, err := s.account.groups.get(ctx, s.groupsKey(), maxAge, s.Groups)
	if i := slices.IndexFunc(groups, func(g Group) bool { return strings.EqualFold(g.Name, name) }); i >= 0 && err == nil {
		return groups[i], nil
	}
	return Group{}, err
}

// writeOwnGroup reads again first, because another caller may just have done the work.
func (s *Session) writeOwnGroup(ctx context.Context, pool *placement.Pool) (groupState, error) {
	state, err := s.readOwnGroup(ctx, pool, nameLifetime)
	if err != nil || state.group.ID == 0 && len(state.wanted) == 0 {
		return state, err
	}
	if err := s.recordOwnGroup(ctx, pool); err != nil || !state.settingsDiffer() && !state.selectionDiffers() {
		return state, err
	}
	path := s.groupPath(state.group)
	defer s.account.groups.forget(s.groupsKey())
	defer s.account.selections.forget(s.pageKey(path))
	ids := make([]int64, len(state.wanted))
	for i, r := range state.wanted {
		ids[i] = r.ID
	}
	name, visibility, public := new(pool.OwnGroup()), new(visibilitySelected), new(state.wantsPublic())
	logging.FromContext(ctx).Infow("updating a pool's runner group", "group", *name, "repositories", len(ids))
	if state.group.ID == 0 {
		err := s.write(ctx, http.MethodPost, s.groupsPath(), &state.group,
			gogithub.CreateRunnerGroupRequest{Name: name, Visibility: visibility, AllowsPublicRepositories: public, SelectedRepositoryIDs: ids})
		if status, message := answerIn(err); status != 0 && strings.Contains(strings.ToLower(message), "already exists") {
			err = fmt.Errorf("the runner group %q was made by another replica", *name)
		}
		return state, err
	}
	if state.settingsDiffer() {
		err = s.write(ctx, http.MethodPatch, path, nil, gogithub.UpdateRunnerGroupRequest{Name: name, Visibility: visibility, AllowsPublicRepositories: public})
	}
	if err == nil && state.selectionDiffers() {
		err = s.write(ctx, http.MethodPut, path+"/repositories", nil, gogithub.SetRepoAccessRunnerGroupRequest{SelectedRepositoryIDs: ids})
	}
	return state, err
}

// write shares the pace of removals, so that it takes no registration's turn.
func (s *Session) write(ctx context.Context, method, path string, result, body any) error {
	_, err := s.do(ctx, call{kind: removing, method: method, path: path, body: body, result: result})
	return err
}

// recordOwnGroup comes before any write to the group, so that a crash cannot leave one that nobody knows of.
// It fails if the spec is no longer the one that the write would follow.
func (s *Session) recordOwnGroup(ctx context.Context, pool *placement.Pool) error {
	cluster := s.account.options.Kube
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
	own := OwnGroup{Name: pool.OwnGroup(), Namespace: pool.Namespace, Pool: pool.Name, URL: pool.Spec.GitHub.URL, At: s.now().UTC().Truncate(time.Second)}
	return s.account.updateLease(ctx, func(state *LeaseState) {
		state.Groups = append(slices.DeleteFunc(state.Groups, func(g OwnGroup) bool { return g.Name == own.Name }), own)
	})
}

// RemoveOwnGroup deletes a group that startline made, and tells whether it is gone. One that has runners
// stays, because some versions of GitHub would move them to the default group.
func (h *Clients) RemoveOwnGroup(ctx context.Context, target Target, name string) (gone bool, err error) {
	err = h.withAny(ctx, target, 0, func(s *Session) error {
		group, err := s.ownGroup(ctx, name, 0)
		if gone = err == nil && group.ID == 0; gone || err != nil {
			return err
		}
		list, _, err := Get[runnerList](ctx, s, s.groupPath(group)+"/runners?per_page=1")
		if err != nil || len(list.Runners) > 0 {
			return s.explain(err)
		}
		defer s.account.groups.forget(s.groupsKey())
		err = s.write(ctx, http.MethodDelete, s.groupPath(group), nil, nil)
		if gone = err == nil || NotFound(err); gone {
			logging.FromContext(ctx).Infow("removed a pool's runner group", "group", name)
			return nil
		}
		return s.explain(err)
	})
	return gone, err
}

// RemoveUnusedGroups deletes the groups that startline made and no pool uses any more.
func (h *Clients) RemoveUnusedGroups(ctx context.Context, leases []LeaseState, pools []*v1alpha1.RunnerPool) (err error) {
	used := map[string]bool{}
	for _, pool := range pools {
		used[placement.Prepare(pool).OwnGroup()] = true
	}
	for _, lease := range leases {
		for _, own := range lease.Groups {
			if !used[own.Name] {
				err = errors.Join(err, h.removeUnused(ctx, lease.Credential, own))
			}
		}
	}
	return err
}

func (h *Clients) removeUnused(ctx context.Context, credential string, own OwnGroup) error {
	// The pool may be newer than the caller's list.
	pool, err := kube.Find(ctx, h.options.Kube.Pools(own.Namespace), own.Pool)
	if err != nil || pool != nil && placement.Prepare(pool).OwnGroup() == own.Name {
		return err
	}
	target := Target{Namespace: own.Namespace, URL: own.URL, Credentials: []string{credential}}
	if pool != nil && pool.Status.OwnGroup == own.Name {
		target.Credentials = append(target.Credentials, pool.Spec.GitHub.Credentials...)
	}
	if gone, err := h.RemoveOwnGroup(ctx, target, own.Name); !gone || h.options.Clock.Since(own.At) < creationTime {
		return err
	}
	if pool != nil {
		if err := h.ForgetOwnGroup(ctx, pool, own.Name); err != nil {
			return err
		}
	}
	return h.UpdateLease(ctx, credential, func(state *LeaseState) {
		state.Groups = slices.DeleteFunc(state.Groups, func(g OwnGroup) bool { return g.Name == own.Name && g.At.Equal(own.At) })
	})
}

// ForgetOwnGroup takes a group out of a pool's status, which lets a deleted pool go.
func (h *Clients) ForgetOwnGroup(ctx context.Context, pool *v1alpha1.RunnerPool, name string) error {
	return h.options.Kube.ChangePoolStatus(ctx, pool, func(p *v1alpha1.RunnerPool) bool {
		recorded := p.Status.OwnGroup == name
		p.Status.OwnGroup = ""
		return recorded
	})
}
