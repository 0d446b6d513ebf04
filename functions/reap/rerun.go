package reap

import (
	"context"
	"errors"
	"slices"
	"time"

	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/rerun"
	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
)

const (
	// jobRecordWait is the time that sweep has to find a job of which no webhook told.
	jobRecordWait = 15 * time.Minute
	// requestGap lets GitHub show a request whose reply was lost, before it is made again.
	requestGap = 50 * time.Second
)

// rerunJob takes one step towards running an interrupted runner's job again. sweep sends the runner's event until that is settled.
func (a *attempt) rerunJob(ctx context.Context) error {
	decision, err := a.tryRerun(ctx)
	if refused := github.Refused(err); refused != nil && refused.Reason == github.PermissionDenied {
		decision, err = rerun.Decline("%v", refused), nil
	} else if decision.State == "" && a.Now.Sub(a.Runner.FinishedAt) > rerun.Deadline {
		decision, err = rerun.Decline("its run did not end, or GitHub could not be asked, for a day"), nil
	}
	if github.Skippable(err) || errors.Is(err, rest.ErrRunChanged) {
		return nil
	} else if err != nil || decision.State == "" {
		return err
	}
	logging.FromContext(ctx).Infow("settled the re-run of an interrupted job", "rerun", decision.State, "because", decision.Message)
	return a.updateRecord(ctx, func(r *record.Runner, _ time.Time) bool {
		pending := r.Rerun == record.RerunPending
		if pending {
			r.Rerun, r.RerunMessage = decision.State, text.Truncate(decision.Message, 600)
		}
		return pending
	})
}

func (a *attempt) tryRerun(ctx context.Context) (wait rerun.Decision, err error) {
	pool, err := a.poolOf(ctx, a.Runner)
	if err != nil {
		return wait, err
	} else if pool == nil || pool.Spec.MaxReruns == 0 {
		return rerun.Decline("its pool is gone, or no longer sets spec.maxReruns"), nil
	}
	jobs, err := a.Kube.ListJobs(ctx, a.SystemNamespace, v1alpha1.LabelRunner+"="+a.Runner.Name)
	i := slices.IndexFunc(jobs, func(job *v1alpha1.WorkflowJob) bool { return job.Name == a.Runner.Job || a.Runner.Took(job) })
	switch {
	case err == nil && i < 0 && a.Now.Sub(a.Runner.FinishedAt) > jobRecordWait:
		return rerun.Decline("no job is known to have run on it"), nil
	case err != nil || i < 0:
		return wait, err
	}
	job, target := jobs[i].Spec, github.TargetOf(pool)
	run, err := a.clients.Attempts(ctx, target, job.Repository, job.RunID)
	if err != nil {
		return wait, err
	}
	others, err := a.runnersOf(ctx, run.Failed())
	if err != nil {
		return wait, err
	}
	decision := rerun.Decide(run, a.Runner, others, int(pool.Spec.MaxReruns))
	if decision.Job == 0 && !decision.AllFailed {
		return decision, nil
	}
	// Of several replicas, only the one whose write succeeds asks GitHub.
	var won bool
	err = a.updateRecord(ctx, func(r *record.Runner, now time.Time) bool {
		if won = r.Rerun == record.RerunPending && now.Sub(r.RerunAt) > requestGap; won {
			r.RerunAt = now
		}
		return won
	})
	if err != nil || !won {
		return wait, err
	}
	if err := a.clients.Rerun(ctx, target, job.Repository, job.RunID, decision); err != nil {
		return wait, err
	}
	return rerun.Decision{State: record.RerunRequested}, nil
}

// runnersOf reads the records of those of the jobs' runners that are in this runner's pool.
func (a *attempt) runnersOf(ctx context.Context, jobs []rerun.Job) (runners map[string]*record.Runner, err error) {
	runners = map[string]*record.Runner{}
	for _, job := range jobs {
		if prefix, _ := record.SplitTicket(job.Runner); prefix == a.Runner.Prefix() && err == nil {
			runners[job.Runner], err = a.Kube.FindRunner(ctx, events.Ref{Namespace: a.Runner.Namespace, Name: job.Runner})
		}
	}
	return runners, err
}
