package reap

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
)

// hooksLabel is what GitHub's container hooks put, with the runner's name, on all that they create.
const hooksLabel = "runner-pod"

// remove deletes what the runner has in the cluster, and frees its slot. A registration that GitHub
// will not release yet is left to sweep.
func (m *removal) remove(ctx context.Context) error {
	if err := m.deleteObjects(ctx); err != nil {
		return err
	}
	mayBeRegistered := m.runner.GitHubID != 0 || !m.runner.ConflictAt.IsZero() || m.runner.Leftover || !lasting(m.fault)
	leftover, wasLive := mayBeRegistered && !m.released(), m.runner.Live()
	err := m.note(ctx, func(r *record.Runner, now time.Time) bool {
		if m.pod != nil && m.container.Ended {
			podstate.Observe(r, m.pod, now)
		}
		changed := r.Leftover != leftover
		r.Leftover = leftover
		if leftover && r.GitHubURL == "" && len(m.target.Credentials) > 0 {
			r.GitHubURL, r.Credential = m.target.URL, m.target.Credentials[0]
		}
		// A job's event may have made it Busy since it was read, but its pod is gone now.
		r.Retire(record.PodLost, "its pod was deleted", now)
		return r.Finish(now) || changed
	})
	if err != nil {
		return err
	}
	if leftover {
		logging.FromContext(ctx).Warnw("GitHub has not released a registration; sweep will ask again", "error", m.fault)
	}
	if wasLive {
		logging.FromContext(ctx).Infow("removed a runner", "reason", m.runner.Reason)
	}
	return errors.Join(m.Emit(ctx, events.PoolDue, m.runner.PoolRef()), m.retrySoon())
}

func (m *removal) deleteObjects(ctx context.Context) error {
	namespace, name := m.runner.Namespace, m.runner.Name
	if m.runner.Hooks || m.pod != nil && runnerpod.UsesHooks(m.pod) {
		if err := m.deleteWhatHooksMade(ctx, m.runner.Ref(), m.pod == nil || podstate.Lost(m.pod, m.Clock.Now())); err != nil {
			return err
		}
	}
	if m.pod != nil {
		options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &m.pod.UID}}
		if podstate.Lost(m.pod, m.Clock.Now()) {
			options.GracePeriodSeconds = new(int64(0))
		}
		if err := kube.IgnoreNotFound(m.Kube.Pods(namespace).Delete(ctx, name, options)); err != nil {
			return fmt.Errorf("deleting the pod: %w", err)
		}
	}
	// A runner that was never registered got no Secret, so one of its name may be anybody's.
	if m.runner.GitHubID == 0 {
		return m.deleteSecretIfOurs(ctx, m.runner.Ref())
	}
	if err := kube.IgnoreNotFound(m.Kube.Secrets(namespace).Delete(ctx, name, metav1.DeleteOptions{})); err != nil {
		return fmt.Errorf("deleting the Secret: %w", err)
	}
	return nil
}

// deleteWhatHooksMade waits for no kubelet if the runner's node may be lost, since the job's pod may be on it too.
func (r *Reaper) deleteWhatHooksMade(ctx context.Context, runner events.Ref, nodeLost bool) error {
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if nodeLost {
		options.GracePeriodSeconds = new(int64(0))
	}
	made := metav1.ListOptions{LabelSelector: hooksLabel + "=" + runner.Name}
	err := errors.Join(
		r.Kube.BatchJobs(runner.Namespace).DeleteCollection(ctx, options, made),
		r.Kube.Pods(runner.Namespace).DeleteCollection(ctx, options, made),
		r.Kube.Secrets(runner.Namespace).DeleteCollection(ctx, options, made),
	)
	if err != nil {
		return fmt.Errorf("deleting what the container hooks made: %w", err)
	}
	return nil
}
