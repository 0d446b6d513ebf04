package scaleset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/github"
)

const runnersPath = "_apis/distributedtask/pools/0/agents"

type wireRunner struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	SetID int64  `json:"runnerScaleSetId"`
	// Status is a word or a number.
	Status json.RawMessage `json:"status"`
	Busy   bool            `json:"busy"`
}

// Budget gives how many registrations could begin now, or else the wait. It spends nothing.
func (c *Client) Budget(ctx context.Context) (int, error) {
	if err := c.credential.CanRegisterInSet(ctx); err != nil {
		return 0, err
	}
	spare, until := c.pace.spare(c.clock.Now())
	if spare == 0 {
		return 0, &github.WaitError{Credential: c.credential.Credential(), Until: until}
	}
	return spare, nil
}

func (c *Client) waitBriefly() error {
	return &github.WaitError{Credential: c.credential.Credential(), Until: c.clock.Now().Add(time.Second)}
}

func (c *Client) registerFor(ctx context.Context, pool *v1alpha1.RunnerPool, name string) (github.Registration, error) {
	if len(pool.Spec.Repositories) > 0 {
		if _, err := c.GroupID(ctx, pool); err != nil {
			return github.Registration{}, err
		}
	}
	if id := pool.ScaleSetID(); id != 0 {
		if registration, err := c.Register(ctx, id, name); !errors.Is(err, ErrSetNotFound) {
			return registration, err
		}
	}
	return github.Registration{}, c.waitBriefly()
}

// Register makes a just-in-time runner in a set. It never waits for budget, and never repeats a call that may have
// taken effect.
func (c *Client) Register(ctx context.Context, setID int64, name string) (github.Registration, error) {
	if err := c.credential.CanRegisterInSet(ctx); err != nil {
		return github.Registration{}, err
	}
	if err := c.Authenticate(ctx); err != nil {
		return github.Registration{}, err
	}
	// A registration that is cut short loses its config.
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < callTimeout {
		return github.Registration{}, c.waitBriefly()
	}
	if until := c.pace.take(c.clock.Now()); !until.IsZero() {
		return github.Registration{}, &github.WaitError{Credential: c.credential.Credential(), Until: until}
	}
	var made struct {
		Runner wireRunner `json:"runner"`
		Config string     `json:"encodedJITConfig"`
	}
	err := c.call(ctx, http.MethodPost, setPath(setID)+"/generatejitconfig", nil, map[string]string{"name": name, "workFolder": "_work"}, &made)
	c.pace.finish(c.clock.Now(), statusOf(err) != http.StatusTooManyRequests)
	refused, _ := errors.AsType[*Error](err)
	switch {
	case errors.Is(means(err, http.StatusConflict, errRunnerExists), errRunnerExists):
		err = github.ErrNameTaken
	case errors.Is(means(err, http.StatusNotFound, ErrSetNotFound), ErrSetNotFound):
	case statusOf(err) == http.StatusTooManyRequests:
		err = c.credential.PauseRegistrations(ctx, refused.Header)
	case lasting(err) != nil:
		err = github.Refusal(github.RegistrationRefused, "GitHub refuses to register a runner in the scale set with Secret %s (%d, %q).",
			c.credential.Credential(), refused.Status, refused.Message).WithFix("Check the credential's rights in %s.", c.credential.Scope.Path())
	case err == nil && (made.Runner.ID == 0 || made.Config == ""):
		err = errors.New("GitHub's answer to a registration has no runner or no config")
	}
	if err != nil {
		return github.Registration{}, err
	}
	return github.Registration{ID: made.Runner.ID, Config: made.Config, Credential: c.credential.Credential(), ScaleSetID: setID}, nil
}

// Remove deletes a runner by its id or, if that is 0, by its exact name. It looks the runner up first, because
// GitHub answers alike for one that it has removed and for one that a job had used up.
func (c *Client) Remove(ctx context.Context, name string, id int64) (github.Removal, error) {
	runner, err := c.findRunner(ctx, name, id)
	if err != nil {
		return 0, err
	} else if runner == nil {
		return github.Absent, nil
	}
	switch err = c.call(ctx, http.MethodDelete, runnerPath(runner.ID), nil, nil, nil); {
	case err == nil:
		return github.Removed, nil
	case errors.Is(err, errJobRunning):
		return github.Busy, nil
	case statusOf(err) == http.StatusNotFound:
		return github.Absent, nil
	case statusOf(err) == http.StatusBadRequest:
		return github.Kept, nil
	}
	return 0, c.waitOut(err)
}

// Runner reads one registration. It is nil if GitHub has none with that id.
func (c *Client) Runner(ctx context.Context, id int64) (*github.Runner, error) {
	found, err := c.findRunner(ctx, "", id)
	if found == nil {
		return nil, err
	}
	// 2 is online in the enumeration that the runner program uses.
	status := strings.ToLower(strings.Trim(string(found.Status), `"`))
	return &github.Runner{ID: found.ID, Name: found.Name, Online: status == "online" || status == "2", Busy: found.Busy}, nil
}

func (c *Client) findRunner(ctx context.Context, name string, id int64) (*wireRunner, error) {
	if id != 0 {
		var found wireRunner
		if err := c.call(ctx, http.MethodGet, runnerPath(id), nil, nil, &found); statusOf(err) == http.StatusNotFound {
			return nil, nil
		} else if err != nil {
			return nil, c.waitOut(err)
		} else if found.ID != id {
			return nil, errors.New("GitHub's answer about a runner does not have its id")
		}
		return &found, nil
	}
	if name == "" {
		return nil, errors.New("a runner needs a name or an id")
	}
	var found list[wireRunner]
	err := c.call(ctx, http.MethodGet, runnersPath, url.Values{"agentName": {name}}, nil, &found)
	for _, runner := range found.Value {
		if err == nil && runner.Name == name {
			return &runner, nil
		}
	}
	return nil, c.waitOut(err)
}

// waitOut turns a 429 into a wait, for the calls that have no documented limit.
func (c *Client) waitOut(err error) error {
	refused, ok := errors.AsType[*Error](err)
	if !ok || refused.Status != http.StatusTooManyRequests {
		return err
	}
	until := github.RetryAt(refused.Header, c.clock.Now())
	if until.IsZero() {
		until = c.clock.Now().Add(refusalLifetime)
	}
	return &github.WaitError{Credential: c.credential.Credential(), Until: until, Limited: true}
}

func runnerPath(id int64) string { return fmt.Sprintf("%s/%d", runnersPath, id) }
