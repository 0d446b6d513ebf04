package reap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/removal"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
)

// attempt is one try at removing one runner.
type attempt struct {
	*Reaper
	removal.Facts
	target github.Target
	// githubErr is why GitHub did not answer the request to deregister the runner.
	githubErr error
}

func (a *attempt) run(ctx context.Context) error {
	if a.NeedsJobs() {
		jobs, err := a.Kube.ListJobs(ctx, a.SystemNamespace, v1alpha1.LabelRunner+"="+a.Runner.Name)
		if err != nil {
			return err
		}
		a.Jobs = slices.DeleteFunc(jobs, func(job *v1alpha1.WorkflowJob) bool {
			return a.Runner.Reason != record.RecordLost && !a.Runner.Took(job)
		})
	}
	if a.HasRunningJob() {
		return a.markBusy(ctx, "a running job names it")
	}
	if err := a.deregister(ctx); err != nil {
		return err
	}
	action := a.Decide()
	if action == removal.Inspect {
		action = removal.AfterInspection(a.activityAtGitHub(ctx), a.activityInLog(ctx))
	}
	switch action {
	case removal.MarkBusy:
		return a.markBusy(ctx, "GitHub or its log shows a job")
	case removal.AwaitExit:
		return a.updateRecord(ctx, (*record.Runner).AwaitExit)
	case removal.Search:
		return a.deleteUnlessFound(ctx)
	case removal.Delete:
		return a.delete(ctx)
	default:
		return a.retryable()
	}
}

// deregister adds GitHub's answer to the facts. It fails only if the API server does.
func (a *attempt) deregister(ctx context.Context) (err error) {
	if a.Unregistered = !a.MayBeRegistered(); a.Unregistered {
		return nil
	}
	var answer github.Removal
	answer, a.githubErr = a.askGitHub(ctx)
	a.JustRemoved, a.Busy = answer == github.Removed, answer == github.Busy
	a.Unregistered = a.JustRemoved || answer == github.Absent
	// The container may have started, or exited, while GitHub was asked.
	if a.Now = a.Clock.Now(); !a.Container().Ended {
		a.Pod, err = a.findPod(ctx, a.Runner.Ref())
	}
	return err
}

func (a *attempt) askGitHub(ctx context.Context) (_ github.Removal, err error) {
	if a.target, err = a.targetOf(ctx, a.Runner); err != nil {
		return 0, err
	}
	// Only events, which may be forged, say that a Lingering runner's job is over. So ask whether it is busy first.
	if a.Runner.Reason == record.Lingering && a.Runner.GitHubID != 0 && !a.Container().Ended {
		registration, err := a.runnersFor(a.target).Runner(ctx, a.target, a.Runner.GitHubID)
		if err != nil {
			return 0, err
		}
		if registration != nil && registration.Busy {
			return github.Busy, nil
		}
	}
	return a.runnersFor(a.target).Remove(ctx, a.target, a.Runner.Name, a.Runner.GitHubID)
}

// retryable gives GitHub's error if a retry by the Broker may mend it. sweep sends the event again for any other.
func (a *attempt) retryable() error {
	waiting, throttled := errors.AsType[*github.WaitError](a.githubErr)
	if a.githubErr == nil || needsOperator(a.githubErr) || throttled && waiting.Until.Sub(a.Clock.Now()) > 30*time.Second {
		return nil
	}
	return fmt.Errorf("removing the registration: %w", a.githubErr)
}

// updateRecord stores GitHub's answer, and a further change.
func (a *attempt) updateRecord(ctx context.Context, change func(*record.Runner, time.Time) bool) error {
	stored, err := a.Kube.ChangeRunner(ctx, a.Runner, func(r *record.Runner) bool {
		deregistered := a.JustRemoved && r.Deregister(len(a.Jobs) > 0)
		return change(r, a.Clock.Now()) || deregistered
	})
	if err != nil {
		return fmt.Errorf("updating the runner's record: %w", err)
	}
	if stored != nil {
		a.Runner = stored
	}
	return nil
}

func (a *attempt) markBusy(ctx context.Context, why string) error {
	logging.FromContext(ctx).Infow("kept a retired runner", "because", why)
	if err := a.updateRecord(ctx, (*record.Runner).Veto); err != nil {
		return err
	}
	return a.Emit(ctx, events.PoolDue, a.Runner.PoolRef())
}
