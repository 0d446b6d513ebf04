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

// delete removes what the runner has in the cluster, and frees its slot. A registration that GitHub
// will not release yet is left to sweep.
func (a *attempt) delete(ctx context.Context) error {
	if err := a.recordFailure(ctx); err != nil {
		return err
	}
	keep, err := a.keepsPod(ctx)
	if err == nil {
		err = a.deleteObjects(ctx, keep)
	}
	if err != nil {
		return err
	}
	mayBeRegistered := a.Runner.GitHubID != 0 || !a.Runner.ConflictAt.IsZero() || a.Runner.Leftover || !needsOperator(a.githubErr)
	leftover, wasLive := mayBeRegistered && !a.Unregistered, a.Runner.Live()
	err = a.updateRecord(ctx, func(r *record.Runner, now time.Time) bool {
		a.observe(r, now)
		changed := r.Leftover != leftover || r.PodKept != keep
		r.Leftover, r.PodKept = leftover, keep
		if leftover && r.GitHubURL == "" && len(a.target.Credentials) > 0 {
			r.GitHubURL, r.Credential = a.target.URL, a.target.Credentials[0]
		}
		// A job's event may have made it Busy since it was read, but its pod is gone now.
		r.Retire(record.PodLost, "its pod was deleted", now)
		return r.Finish(now) || changed
	})
	if err != nil {
		return err
	}
	if leftover {
		logging.FromContext(ctx).Warnw("GitHub has not released a registration; sweep will ask again", "error", a.githubErr)
	}
	if wasLive {
		logging.FromContext(ctx).Infow("removed a runner", "reason", a.Runner.Reason)
	}
	if wasLive && keep {
		err = a.trimKeptPods(ctx)
	}
	return errors.Join(err, a.Emit(ctx, events.PoolDue, a.Runner.PoolRef()), a.retryable())
}

func (a *attempt) deleteObjects(ctx context.Context, keepPod bool) error {
	namespace, name := a.Runner.Namespace, a.Runner.Name
	if a.Runner.Hooks || a.Pod != nil && runnerpod.UsesHooks(a.Pod) {
		if err := a.deleteWhatHooksMade(ctx, a.Runner.Ref(), a.Pod == nil || podstate.Lost(a.Pod, a.Now)); err != nil {
			return err
		}
	}
	if a.Pod != nil && !keepPod {
		options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &a.Pod.UID}}
		if podstate.Lost(a.Pod, a.Now) {
			options.GracePeriodSeconds = new(int64(0))
		}
		if err := kube.IgnoreNotFound(a.Kube.Pods(namespace).Delete(ctx, name, options)); err != nil {
			return fmt.Errorf("deleting the pod: %w", err)
		}
	}
	// A runner that was never registered got no Secret, so one of its name may be anybody's.
	if a.Runner.GitHubID == 0 {
		return a.deleteSecretIfOurs(ctx, a.Runner.Ref())
	}
	if err := kube.IgnoreNotFound(a.Kube.Secrets(namespace).Delete(ctx, name, metav1.DeleteOptions{})); err != nil {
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
