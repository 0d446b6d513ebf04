package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	gogithub "github.com/google/go-github/v60/github"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/github"
)

// Budget adds up the budgets of the target's credentials.
func (cs *Clients) Budget(ctx context.Context, target github.Target) (total int, err error) {
	faults := make([]error, len(target.Credentials))
	for i, credential := range target.Credentials {
		var s *Client
		spare := 0
		if s, faults[i] = cs.Open(ctx, target, credential); s != nil {
			spare, faults[i] = s.Budget(ctx)
		}
		total += spare
	}
	if total == 0 {
		return 0, github.MostHopeful(faults)
	}
	return total, nil
}

// Register makes a just-in-time runner, with one call to GitHub.
func (cs *Clients) Register(ctx context.Context, pool *v1alpha1.RunnerPool, name string) (github.Registration, error) {
	var registration github.Registration
	err := cs.TryNext(ctx, github.TargetOf(pool), cs.Using(func(s *Client) (err error) {
		if err := s.Remembered(subjectOf(pool)); err != nil {
			return err
		}
		registration, err = s.register(ctx, pool, name)
		if refused, ok := errors.AsType[*github.AccessError](err); ok && refused.Reason != github.CredentialRejected {
			s.Remember(subjectOf(pool), err)
		}
		return err
	}))
	return registration, err
}

// subjectOf ties a refusal to one generation of a pool, so that an edit is tried at once.
func subjectOf(pool *v1alpha1.RunnerPool) string {
	return fmt.Sprint(pool.Namespace, "/", pool.Name, "/", pool.UID, "/", pool.Generation)
}

func (s *Client) register(ctx context.Context, pool *v1alpha1.RunnerPool, name string) (github.Registration, error) {
	groupName := placement.Prepare(pool).GroupName()
	group, err := s.GroupID(ctx, pool)
	if err != nil {
		return github.Registration{}, err
	}
	made, err := s.generateConfig(ctx, &gogithub.GenerateJITConfigRequest{Name: name, RunnerGroupID: group, Labels: placement.Labels(pool)})
	status, message := github.StatusOf(err)
	if !IsDefaultGroup(groupName) && (status == http.StatusNotFound || status == http.StatusUnprocessableEntity) {
		// The group may be gone, or made anew with another id.
		s.clients.groups.Forget(s.groupsKey())
		if current, err := s.GroupID(ctx, pool); err != nil {
			return github.Registration{}, err
		} else if current != group {
			return github.Registration{}, fmt.Errorf("runner group %q has a new id", groupName)
		}
	}
	switch {
	case status == http.StatusConflict:
		return github.Registration{}, github.ErrNameTaken
	case status == http.StatusUnprocessableEntity || status == http.StatusBadRequest:
		return github.Registration{}, github.Refusal(github.RegistrationRefused, "GitHub refuses to register a runner in %s with Secret %s (%q).", s.Scope.Path(), s.Credential(), message).
			WithFix("Check the pool's labels and runner group.")
	case err != nil:
		return github.Registration{}, s.explain(err)
	case made.GetRunner().GetID() == 0 || made.GetEncodedJITConfig() == "":
		return github.Registration{}, errors.New("GitHub's answer to a registration has no runner or no config")
	}
	return github.Registration{ID: made.Runner.GetID(), Config: made.GetEncodedJITConfig(), Credential: s.Credential()}, nil
}

func (s *Client) generateConfig(ctx context.Context, request *gogithub.GenerateJITConfigRequest) (made *gogithub.JITRunnerConfig, err error) {
	err = s.write(ctx, github.Registering, func(ctx context.Context, api *gogithub.Client) (response *gogithub.Response, err error) {
		switch {
		case s.Scope.Enterprise != "":
			made, response, err = api.Enterprise.GenerateEnterpriseJITConfig(ctx, s.Scope.Enterprise, request)
		case s.Scope.Repository != "":
			made, response, err = api.Actions.GenerateRepoJITConfig(ctx, s.Scope.Owner, s.Scope.Repository, request)
		default:
			made, response, err = api.Actions.GenerateOrgJITConfig(ctx, s.Scope.Owner, request)
		}
		return response, err
	})
	return made, err
}

// RegistrationToken gives a token for the scope, which the scale-set protocol starts from.
func (s *Client) RegistrationToken(ctx context.Context) (string, error) {
	var issued *gogithub.RegistrationToken
	// It is asked for a few times an hour, so it is not paced.
	err := s.write(ctx, github.Reading, func(ctx context.Context, api *gogithub.Client) (response *gogithub.Response, err error) {
		switch {
		case s.Scope.Enterprise != "":
			issued, response, err = api.Enterprise.CreateRegistrationToken(ctx, s.Scope.Enterprise)
		case s.Scope.Repository != "":
			issued, response, err = api.Actions.CreateRegistrationToken(ctx, s.Scope.Owner, s.Scope.Repository)
		default:
			issued, response, err = api.Actions.CreateOrganizationRegistrationToken(ctx, s.Scope.Owner)
		}
		return response, err
	})
	return issued.GetToken(), s.explain(err)
}

// Remove deletes a runner by its id or, if that is 0, by its exact name.
func (cs *Clients) Remove(ctx context.Context, target github.Target, name string, id int64) (github.Removal, error) {
	var removal github.Removal
	err := cs.TryNext(ctx, target, cs.Using(func(s *Client) (err error) {
		removal, err = s.deregister(ctx, name, id)
		return err
	}))
	return removal, err
}

func (s *Client) deregister(ctx context.Context, name string, id int64) (github.Removal, error) {
	if id == 0 {
		var err error
		if id, err = s.find(ctx, name); err != nil {
			return 0, err
		} else if id == 0 {
			return github.Absent, nil
		}
	}
	err := s.write(ctx, github.Removing, func(ctx context.Context, api *gogithub.Client) (*gogithub.Response, error) {
		switch {
		case s.Scope.Enterprise != "":
			return api.Enterprise.RemoveRunner(ctx, s.Scope.Enterprise, id)
		case s.Scope.Repository != "":
			return api.Actions.RemoveRunner(ctx, s.Scope.Owner, s.Scope.Repository, id)
		}
		return api.Actions.RemoveOrganizationRunner(ctx, s.Scope.Owner, id)
	})
	switch status, message := github.StatusOf(err); {
	case err == nil:
		return github.Removed, nil
	case status == http.StatusUnprocessableEntity && github.MentionsJob(message):
		return github.Busy, nil
	case status == http.StatusUnprocessableEntity:
		return github.Kept, nil
	case status == http.StatusNotFound:
		if err = s.seesRunners(ctx); err == nil {
			return github.Absent, nil
		}
	}
	return 0, s.explain(err)
}

// find gives the id of the runner with a name, or 0. GitHub's filter may match loosely.
func (s *Client) find(ctx context.Context, name string) (int64, error) {
	if name == "" {
		return 0, errors.New("a runner needs a name or an id")
	}
	runners, err := List(ctx, s, s.runnersPath()+"?name="+url.QueryEscape(name), runnerList.items)
	for _, runner := range runners {
		if runner.Name == name {
			return runner.ID, nil
		}
	}
	return 0, s.explain(err)
}

// seesRunners tells a 404 for a missing thing from one for lost access.
func (s *Client) seesRunners(ctx context.Context) error {
	_, _, err := Get[struct{}](ctx, s, s.runnersPath()+"?per_page=1")
	return s.explain(err)
}

// Runner reads one registration. It is nil if GitHub has none with that id.
func (cs *Clients) Runner(ctx context.Context, target github.Target, id int64) (*github.Runner, error) {
	var runner *github.Runner
	err := cs.TryNext(ctx, target, cs.Using(func(s *Client) (err error) {
		if runner, err = s.Runner(ctx, id); runner == nil && err == nil {
			return s.seesRunners(ctx)
		}
		return err
	}))
	return runner, err
}

// Runner reads one registration. It is nil for a 404, which means "gone" only if the client can list runners.
func (s *Client) Runner(ctx context.Context, id int64) (*github.Runner, error) {
	listed, _, err := Get[listedRunner](ctx, s, s.runnerPath(id))
	switch {
	case github.NotFound(err):
		return nil, nil
	case err != nil:
		return nil, s.explain(err)
	}
	return new(listed.runner()), nil
}

// Runners reads one page of the scope's registrations, counted from 1.
func (s *Client) Runners(ctx context.Context, number int) ([]github.Runner, Page, error) {
	list, page, err := Get[runnerList](ctx, s, PagePath(s.runnersPath(), number))
	return list.items(), page, s.explain(err)
}

func (s *Client) runnersPath() string { return s.Scope.Path() + "/actions/runners" }

func (s *Client) runnerPath(id int64) string { return fmt.Sprintf("%s/%d", s.runnersPath(), id) }

type listedRunner struct {
	ID     int64  `json:"id"`
	Name   string `json:"name"`
	Status string `json:"status"`
	Busy   bool   `json:"busy"`
}

func (r listedRunner) runner() github.Runner {
	return github.Runner{ID: r.ID, Name: r.Name, Online: r.Status == "online", Busy: r.Busy}
}

type runnerList struct {
	Runners []listedRunner `json:"runners"`
}

func (l runnerList) items() []github.Runner {
	runners := make([]github.Runner, len(l.Runners))
	for i, listed := range l.Runners {
		runners[i] = listed.runner()
	}
	return runners
}

// explain turns the refusal of a call about the scope's runners into an AccessError.
func (s *Client) explain(err error) error {
	needs := "the organization permission Self-hosted runners: write, or a classic token with admin:org"
	switch {
	case s.Scope.Enterprise != "":
		needs = "a classic token with manage_runners:enterprise"
	case s.Scope.Repository != "":
		needs = "the repository permission Administration: write, or an admin's classic token with repo"
	}
	switch status, message := github.StatusOf(err); status {
	case http.StatusForbidden:
		return github.Refusal(github.PermissionDenied, "GitHub does not let Secret %s manage the runners of %s (%q).", s.Credential(), s.Scope.Path(), message).
			WithFix("It needs %s.", needs)
	case http.StatusNotFound:
		return github.Refusal(github.ScopeNotFound, "GitHub does not show the runners of %s to Secret %s.", s.Scope.Path(), s.Credential()).
			WithFix("Check github.url, and that the credential has %s.", needs)
	}
	return err
}
