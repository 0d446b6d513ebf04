package reap

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/webhook"
)

// Together these leave a handler the time to store its result.
const (
	logTimeout    = 5 * time.Second
	searchTimeout = 10 * time.Second
)

// inspect looks for evidence that a container which outlives its registration has no job.
func (m *removal) inspect(ctx context.Context) (verdict, error) {
	if v := judgeActivity(m.activityAtGitHub(ctx), m.activityInLog(ctx)); v != search {
		return v, nil
	}
	// The slack is for the difference between GitHub's clock and this one.
	look := &github.JobSearch{Runner: m.runner.Name, CreatedBefore: m.waitingSince.Add(patience / 2), Through: m.runner.SearchedThrough}
	found, err := m.searchGitHub(ctx, look)
	switch {
	case found:
		return veto, nil
	case err == nil:
		return remove, nil
	}
	logging.FromContext(ctx).Warnw("a retired runner stays, since neither its log nor GitHub shows yet that it has no job", "error", err)
	return postpone, m.note(ctx, func(r *record.Runner, _ time.Time) bool { return r.NoteSearch(look.Through) })
}

func (m *removal) searchGitHub(ctx context.Context, look *github.JobSearch) (found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	target, err := m.targetOf(ctx, m.runner)
	if err != nil {
		return false, err
	}
	return m.clients.SearchJob(ctx, target, look)
}

// activityInLog reads a log with no job twice, because a stream that breaks off looks like a short log.
func (m *removal) activityInLog(ctx context.Context) podstate.Activity {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	var activity podstate.Activity
	for read := 0; read == 0 || read == 1 && activity == podstate.NoJobYet; read++ {
		activity = podstate.ActivityUnknown
		err := m.Kube.ReadLog(ctx, m.runner.Ref(), corev1.PodLogOptions{Container: runnerpod.Container}, func(line string) { activity = activity.After(line) })
		if err != nil {
			logging.FromContext(ctx).Warnw("a retired runner's log cannot be read", "error", err)
			return podstate.ActivityUnknown
		}
	}
	return activity
}

// activityAtGitHub asks about each job whose record names the runner, since any event may be forged.
// Only the id tells the runner from an earlier one of its name.
func (m *removal) activityAtGitHub(ctx context.Context) podstate.Activity {
	activity := podstate.ActivityUnknown
	if len(m.jobs) == 0 {
		return activity
	}
	target, err := m.targetOf(ctx, m.runner)
	if err != nil {
		return activity
	}
	for _, named := range m.jobs {
		switch job, _ := m.clients.Job(ctx, target, named.Spec.Repository, named.Spec.ID); {
		case job == nil || job.RunnerName != m.runner.Name:
		case job.Status == webhook.InProgress:
			return podstate.JobRunning
		case job.Status == webhook.Completed && job.RunnerID != 0 && job.RunnerID == m.runner.GitHubID:
			activity = podstate.JobEnded
		}
	}
	return activity
}
