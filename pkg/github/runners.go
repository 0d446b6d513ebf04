package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"

	gogithub "github.com/google/go-github/v60/github"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
)

// Registration is a runner that GitHub has just made.
type Registration struct {
	ID int64
	// Config is a secret, and serves one start of one runner.
	Config string
	// Credential names the Secret that was used.
	Credential string
}

// Runner is a registration as GitHub lists it. Online and Busy may lag.
type Runner struct {
	ID           int64
	Name         string
	Online, Busy bool
}

// Removal is the outcome of Deregister. It is zero beside an error.
type Removal int

// The outcomes.
const (
	Removed Removal = iota + 1
	// Absent means that GitHub had no such runner.
	Absent
	// Busy means that GitHub refused because the runner has a job.
	Busy
	// Kept means that GitHub refused for another reason.
	Kept
)

var jobWords = regexp.MustCompile(`(?i)running a job`)

// Register makes a just-in-time runner, with one call to GitHub. It never waits for budget.
func (h *Clients) Register(ctx context.Context, pool *v1alpha1.RunnerPool, name string) (Registration, error) {
	var registration Registration
	err := h.withNext(ctx, TargetOf(pool), func(s *Session) (err error) {
		if err := s.account.held(subjectOf(pool), s.client.version); err != nil {
			return err
		}
		registration, err = s.register(ctx, pool, name)
		if refused, ok := errors.AsType[*AccessError](err); ok && refused.Reason != CredentialRejected {
			s.account.hold(subjectOf(pool), s.client.version, err)
		}
		return err
	})
	return registration, err
}

// subjectOf ties a refusal to one generation of a pool, so that an edit is tried at once.
func subjectOf(pool *v1alpha1.RunnerPool) string {
	return fmt.Sprint(pool.Namespace, "/", pool.Name, "/", pool.UID, "/", pool.Generation)
}

func (s *Session) register(ctx context.Context, pool *v1alpha1.RunnerPool, name string) (Registration, error) {
	groupName := placement.Prepare(pool).GroupName()
	group, err := s.GroupID(ctx, pool)
	if err != nil {
		return Registration{}, err
	}
	var made gogithub.JITRunnerConfig
	_, err = s.do(ctx, call{
		kind: registering, method: http.MethodPost, path: s.runnersPath() + "/generate-jitconfig", result: &made,
		body: gogithub.GenerateJITConfigRequest{Name: name, RunnerGroupID: group, Labels: placement.Labels(pool)},
	})
	status, message := answerIn(err)
	if !IsDefaultGroup(groupName) && (status == http.StatusNotFound || status == http.StatusUnprocessableEntity) {
		// The group may be gone, or made anew with another id.
		s.account.groups.forget(s.groupsKey())
		if current, err := s.GroupID(ctx, pool); err != nil {
			return Registration{}, err
		} else if current != group {
			return Registration{}, fmt.Errorf("runner group %q has a new id", groupName)
		}
	}
	switch {
	case status == http.StatusConflict:
		return Registration{}, ErrNameTaken
	case status == http.StatusUnprocessableEntity || status == http.StatusBadRequest:
		return Registration{}, refusal(RegistrationRefused, "GitHub refuses to register a runner in %s with Secret %s (%q). Check the pool's labels and runner group.",
			s.Scope.Path(), s.Credential(), message)
	case err != nil:
		return Registration{}, s.explain(err)
	case made.GetRunner().GetID() == 0 || made.GetEncodedJITConfig() == "":
		return Registration{}, errors.New("GitHub's answer to a registration has no runner or no config")
	}
	return Registration{ID: made.Runner.GetID(), Config: made.GetEncodedJITConfig(), Credential: s.Credential()}, nil
}

// Deregister removes a runner by its id or, if that is 0, by its exact name.
func (h *Clients) Deregister(ctx context.Context, target Target, name string, id int64) (Removal, error) {
	var removal Removal
	err := h.withNext(ctx, target, func(s *Session) (err error) {
		removal, err = s.deregister(ctx, name, id)
		return err
	})
	return removal, err
}

func (s *Session) deregister(ctx context.Context, name string, id int64) (Removal, error) {
	if id == 0 {
		var err error
		if id, err = s.find(ctx, name); err != nil {
			return 0, err
		} else if id == 0 {
			return Absent, nil
		}
	}
	_, err := s.do(ctx, call{kind: removing, method: http.MethodDelete, path: s.runnerPath(id)})
	switch status, message := answerIn(err); {
	case err == nil:
		return Removed, nil
	case status == http.StatusUnprocessableEntity && jobWords.MatchString(message):
		return Busy, nil
	case status == http.StatusUnprocessableEntity:
		return Kept, nil
	case status == http.StatusNotFound:
		if err = s.seesRunners(ctx); err == nil {
			return Absent, nil
		}
	}
	return 0, s.explain(err)
}

// find gives the id of the runner with a name, or 0. GitHub's filter may match loosely.
func (s *Session) find(ctx context.Context, name string) (int64, error) {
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
func (s *Session) seesRunners(ctx context.Context) error {
	_, _, err := Get[struct{}](ctx, s, s.runnersPath()+"?per_page=1")
	return s.explain(err)
}

// Runner reads one registration. It is nil if GitHub has none with that id.
func (h *Clients) Runner(ctx context.Context, target Target, id int64) (*Runner, error) {
	var runner *Runner
	err := h.withNext(ctx, target, func(s *Session) (err error) {
		if runner, err = s.Runner(ctx, id); runner == nil && err == nil {
			return s.seesRunners(ctx)
		}
		return err
	})
	return runner, err
}

// Runner reads one registration. It is nil for a 404, which means "gone" only if the session can list runners.
func (s *Session) Runner(ctx context.Context, id int64) (*Runner, error) {
	listed, _, err := Get[listedRunner](ctx, s, s.runnerPath(id))
	switch {
	case NotFound(err):
		return nil, nil
	case err != nil:
		return nil, s.explain(err)
	}
	return new(listed.runner()), nil
}

// Runners reads one page of the scope's registrations, counted from 1.
func (s *Session) Runners(ctx context.Context, number int) ([]Runner, Page, error) {
	list, page, err := Get[runnerList](ctx, s, PagePath(s.runnersPath(), number))
	return list.items(), page, s.explain(err)
}

func (s *Session) runnersPath() string { return s.Scope.Path() + "/actions/runners" }

func (s *Session) runnerPath(id int64) string { return fmt.Sprintf("%s/%d", s.runnersPath(), id) }

type listedRunner struct {
	ID     int64  `json:"id"`
	Name   string `json:"name"`
	Status string `json:"status"`
	Busy   bool   `json:"busy"`
}

func (r listedRunner) runner() Runner {
	return Runner{ID: r.ID, Name: r.Name, Online: r.Status == "online", Busy: r.Busy}
}

type runnerList struct {
	Runners []listedRunner `json:"runners"`
}

func (l runnerList) items() []Runner {
	runners := make([]Runner, len(l.Runners))
	for i, listed := range l.Runners {
		runners[i] = listed.runner()
	}
	return runners
}
