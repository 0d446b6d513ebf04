package reap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
)

// removal is one attempt to remove one runner.
type removal struct {
	*Reaper
	runner *record.Runner
	// pod is nil if it is gone.
	pod *corev1.Pod
	// jobs are the records that name the runner; they are not read for one that ended normally.
	jobs   []*v1alpha1.WorkflowJob
	target github.Target
	evidence
}

func (m *removal) state() podstate.State { return podstate.Read(m.pod, m.Clock.Now()) }

func (m *removal) run(ctx context.Context) error {
	if err := m.readJobs(ctx); err != nil {
		return err
	}
	if !m.state().Ended && slices.ContainsFunc(m.jobs, func(job *v1alpha1.WorkflowJob) bool { return job.Phase() == v1alpha1.JobStarted }) {
		return m.keep(ctx, "a running job names it")
	}
	if err := m.deregister(ctx); err != nil {
		return err
	}
	v := judge(m.evidence, m.Clock.Now())
	if v == inspect {
		var err error
		if v, err = m.inspect(ctx); err != nil {
			return err
		}
	}
	switch v {
	case veto:
		return m.keep(ctx, "GitHub or its log shows a job")
	case postpone:
		return m.retrySoon()
	case wait:
		return errors.Join(m.note(ctx, (*record.Runner).AwaitExit), m.retrySoon())
	default:
		return m.remove(ctx)
	}
}

func (m *removal) cleanExit() bool {
	code := m.runner.ExitCode
	if m.pod != nil {
		code = m.state().ExitCode
	}
	return code != nil && *code == 0
}

func (m *removal) readJobs(ctx context.Context) error {
	if m.state().Ended && (m.runner.Job != "" || !m.cleanExit() || !m.runner.Live()) {
		return nil
	}
	jobs, err := m.Kube.ListJobs(ctx, m.SystemNamespace, v1alpha1.LabelRunner+"="+m.runner.Name)
	m.jobs = slices.DeleteFunc(jobs, func(job *v1alpha1.WorkflowJob) bool {
		return m.runner.Reason != record.RecordLost && !m.runner.Took(job)
	})
	return err
}

// knownReleased tells whether GitHub is known to hold no registration, so that it need not be asked.
func (m *removal) knownReleased() bool {
	r := m.runner
	switch {
	case r.Leftover:
		return false
	case r.Deregistered, !r.Live() && !m.state().Running:
		return true
	default:
		// GitHub removes a runner after its one job.
		return m.cleanExit() && (r.Job != "" || len(m.jobs) > 0)
	}
}

// deregister comes before all else, and gathers the evidence. It fails only if the cluster does.
func (m *removal) deregister(ctx context.Context) error {
	m.removal, m.waitingSince = github.Absent, m.runner.RemovalAt
	if !m.knownReleased() {
		m.removal, m.fault = m.askGitHub(ctx)
		if m.removal == github.Removed {
			m.waitingSince = time.Time{}
		}
		// The container may have started, or exited, while GitHub was asked.
		if !m.state().Ended {
			var err error
			if m.pod, err = m.findPod(ctx, m.runner.Ref()); err != nil {
				return err
			}
		}
	}
	m.container = m.state()
	registered := m.runner.GitHubID != 0 || m.runner.Reason == record.RecordLost
	m.mayHaveStarted = m.pod != nil && m.pod.Spec.NodeName != "" && registered && m.container.Reason == ""
	return nil
}

func (m *removal) askGitHub(ctx context.Context) (github.Removal, error) {
	var err error
	if m.target, err = m.targetOf(ctx, m.runner); err != nil {
		return 0, err
	}
	// A runner is taken for lingering on the strength of events alone, so GitHub's flag is read first.
	if m.runner.Reason == record.Lingering && m.runner.GitHubID != 0 && !m.state().Ended {
		registration, err := m.clients.Runner(ctx, m.target, m.runner.GitHubID)
		if err != nil {
			return 0, err
		}
		if registration != nil && registration.Busy {
			return github.Busy, nil
		}
	}
	return m.clients.Deregister(ctx, m.target, m.runner.Name, m.runner.GitHubID)
}

// retrySoon has the Broker try again after a passing fault, or a short wait for budget. The rest is left to sweep.
func (m *removal) retrySoon() error {
	waiting, throttled := errors.AsType[*github.WaitError](m.fault)
	if m.fault == nil || lasting(m.fault) || throttled && waiting.Until.Sub(m.Clock.Now()) > 30*time.Second {
		return nil
	}
	return fmt.Errorf("removing the registration: %w", m.fault)
}

// note stores what GitHub answered, and a further change.
func (m *removal) note(ctx context.Context, change func(*record.Runner, time.Time) bool) error {
	stored, err := m.Kube.ChangeRunner(ctx, m.runner, func(r *record.Runner) bool {
		now := m.Clock.Now()
		noted := m.removal == github.Removed && r.Deregister(len(m.jobs) > 0)
		return change(r, now) || noted
	})
	if err != nil {
		return fmt.Errorf("updating the runner's record: %w", err)
	}
	if stored != nil {
		m.runner = stored
	}
	return nil
}

// keep makes the runner Busy.
func (m *removal) keep(ctx context.Context, why string) error {
	logging.FromContext(ctx).Infow("kept a retired runner", "because", why)
	if err := m.note(ctx, (*record.Runner).Veto); err != nil {
		return err
	}
	return m.Emit(ctx, events.PoolDue, m.runner.PoolRef())
}
