package reap

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/removal"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/webhook"
)

// Together these leave a handler the time to store its result.
const (
	logTimeout    = 5 * time.Second
	searchTimeout = 10 * time.Second
)

// deleteUnlessFound searches GitHub for a job on the runner, from where the last attempt stopped.
func (a *attempt) deleteUnlessFound(ctx context.Context) error {
	searching, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	// The slack is for the difference between GitHub's clock and this one.
	search := &rest.JobSearch{Runner: a.Runner.Name, CreatedBefore: a.Runner.RemovalAt.Add(removal.ExitTimeout / 2), Through: a.Runner.SearchedThrough}
	target, err := a.targetOf(ctx, a.Runner)
	if err == nil {
		var found bool
		if found, err = a.clients.SearchJob(searching, target, search); found {
			return a.markBusy(ctx, "GitHub lists a job on it")
		} else if err == nil {
			return a.delete(ctx)
		}
	}
	logging.FromContext(ctx).Warnw("a retired runner stays, since neither its log nor GitHub shows yet that it has no job", "error", err)
	return a.updateRecord(ctx, func(r *record.Runner, _ time.Time) bool { return r.NoteSearch(search.Through) })
}

// activityInLog reads a log with no job twice, because a stream that breaks off looks like a short log.
func (a *attempt) activityInLog(ctx context.Context) podstate.Activity {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	var activity podstate.Activity
	for read := 0; read == 0 || read == 1 && activity == podstate.NoJobYet; read++ {
		activity = podstate.ActivityUnknown
		err := a.Kube.ReadLog(ctx, a.Runner.Ref(), corev1.PodLogOptions{Container: runnerpod.Container}, func(line string) { activity = activity.After(line) })
		if err != nil {
			logging.FromContext(ctx).Warnw("a retired runner's log cannot be read", "error", err)
			return podstate.ActivityUnknown
		}
	}
	return activity
}

// activityAtGitHub asks about each job whose record names the runner, since any event may be forged.
// Only the id tells the runner from an earlier one of its name.
func (a *attempt) activityAtGitHub(ctx context.Context) podstate.Activity {
	activity := podstate.ActivityUnknown
	if len(a.Jobs) == 0 {
		return activity
	}
	target, err := a.targetOf(ctx, a.Runner)
	if err != nil {
		return activity
	}
	for _, named := range a.Jobs {
		switch job := a.jobAtGitHub(ctx, target, &named.Spec); {
		case job == nil || job.RunnerName != a.Runner.Name:
		case job.Status == webhook.InProgress:
			return podstate.JobRunning
		case job.Status == webhook.Completed && job.RunnerID != 0 && job.RunnerID == a.Runner.GitHubID:
			activity = podstate.JobEnded
		}
	}
	return activity
}

// jobAtGitHub is nil if the job cannot be read. A scale set's job has no id in the REST API, and is found by its runner.
func (a *attempt) jobAtGitHub(ctx context.Context, target github.Target, named *v1alpha1.WorkflowJobSpec) (job *webhook.Job) {
	if named.ID != 0 {
		job, _ = a.clients.Job(ctx, target, named.Repository, named.ID)
	} else {
		job, _ = a.clients.JobOnRunner(ctx, target, named.Repository, named.RunID, a.Runner.Name)
	}
	return job
}
