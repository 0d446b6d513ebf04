// Package reap removes one runner. It acts only on a record that is Retiring, Finished or missing, and
// from there on trusts the pod and GitHub, not the record.
package reap

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/removal"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/pkg/runtime/batch"
	"startline.dev/startline/pkg/runtime/bus"
	"startline.dev/startline/pkg/runtime/logs"
)

const (
	parallelRemovals = 32
	// removalTime is how much of its time a handler must have left to begin a removal.
	removalTime = bus.HandlerTime / 2
)

// Reaper handles reap's event. Any number may run at once.
type Reaper struct {
	*runtime.Deps
	clients    *rest.Clients
	runnersFor github.RunnersFor
	slots      batch.Fair[string]
	duplicates batch.Group[events.Ref]
}

// New makes a reaper.
func New(deps *runtime.Deps, clients *rest.Clients, runnersFor github.RunnersFor) *Reaper {
	return &Reaper{Deps: deps, clients: clients, runnersFor: runnersFor, slots: batch.Fair[string]{Slots: parallelRemovals}}
}

// Retired removes a runner, unless there is any sign that it has a job.
func (r *Reaper) Retired(ctx context.Context, ref events.Ref) error {
	if err := bus.CheckRef(ref, r.RunnerNamespaces); err != nil {
		return err
	}
	if !record.IsTicket(ref.Name) {
		return nil
	}
	pool, _ := record.SplitTicket(ref.Name)
	release, err := r.slots.Acquire(ctx, pool, removalTime)
	if err != nil {
		return fmt.Errorf("waiting behind other runners: %w", err)
	}
	defer release()
	return r.duplicates.Do(logs.About(ctx, "runner", ref.Name), ref, func(ctx context.Context) error { return r.reap(ctx, ref) })
}

func (r *Reaper) reap(ctx context.Context, ref events.Ref) error {
	runner, err := r.Kube.FindRunner(ctx, ref)
	if err != nil || runner != nil && !runner.Ending() {
		return err
	}
	pod, err := r.findPod(ctx, ref)
	switch {
	// A namespace that is being deleted loses its roles, its records and its pods, but not its registrations.
	case runner == nil && pod == nil && (err == nil || apierrors.IsForbidden(err)):
		return r.removeOrphan(ctx, ref)
	case err != nil:
		return err
	case runner == nil:
		if runner, err = r.restore(ctx, pod); err != nil {
			return err
		}
	}
	ctx = logs.About(ctx, "pool", runner.PoolRef().String(), "job", runner.Job)
	a := &attempt{Reaper: r, Facts: removal.Facts{Now: r.Clock.Now(), Runner: runner, Pod: pod}}
	if !runner.Live() && runner.Rerun == record.RerunPending {
		// sweep repeats this event for as long as the job's run lasts, mostly with nothing left to remove.
		if err = a.rerunJob(ctx); pod == nil && !runner.Leftover {
			return err
		}
	}
	return errors.Join(err, a.run(ctx))
}

// findPod is nil unless there is a pod of that name and it is ours.
func (r *Reaper) findPod(ctx context.Context, ref events.Ref) (*corev1.Pod, error) {
	pod, err := kube.Find(ctx, r.Kube.Pods(ref.Namespace), ref.Name)
	if err != nil {
		return nil, fmt.Errorf("reading the pod: %w", err)
	}
	if pod == nil || !podstate.Ours(pod) {
		return nil, nil
	}
	return pod, nil
}

// restore gives a pod its record back, so that it holds a slot and can be marked Busy.
func (r *Reaper) restore(ctx context.Context, pod *corev1.Pod) (*record.Runner, error) {
	return r.Kube.RestoreRunner(ctx, record.Runner{
		ObjectMeta: pod.ObjectMeta,
		Pool:       pod.Labels[v1alpha1.LabelPool], Hooks: runnerpod.UsesHooks(pod), RequestedAt: pod.CreationTimestamp.Time,
	}, r.Clock.Now())
}

// removeOrphan removes what is left of a runner that has neither record nor pod. The name may be
// forged, so GitHub is called only if it comes from a pool of this install.
func (r *Reaper) removeOrphan(ctx context.Context, ref events.Ref) error {
	if err := r.deleteSecretIfOurs(ctx, ref); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	pools, err := r.Kube.ListPools(ctx, ref.Namespace)
	if err != nil {
		return err
	}
	prefix, _ := record.SplitTicket(ref.Name)
	var target *github.Target
	if i := slices.IndexFunc(pools, func(pool *v1alpha1.RunnerPool) bool { return record.Prefix(pool) == prefix }); i >= 0 {
		target = new(github.TargetOf(pools[i]))
		if pools[i].Spec.ContainerMode == v1alpha1.ContainerModeKubernetes {
			if err := r.deleteWhatHooksMade(ctx, ref, true); err != nil && !apierrors.IsForbidden(err) {
				return err
			}
		}
	} else if target, err = r.clients.Remembered(ctx, prefix); target == nil {
		return err
	}
	// The record was looked for in the event's namespace only.
	if target.Namespace != ref.Namespace {
		return nil
	}
	if _, err := r.runnersFor(*target).Remove(ctx, *target, ref.Name, 0); !github.Skippable(err) {
		return err
	}
	return nil
}

func (r *Reaper) deleteSecretIfOurs(ctx context.Context, ref events.Ref) error {
	secret, err := kube.Find(ctx, r.Kube.Secrets(ref.Namespace), ref.Name)
	if secret != nil && secret.Labels[v1alpha1.LabelPool] != "" {
		err = kube.IgnoreNotFound(r.Kube.Secrets(ref.Namespace).Delete(ctx, ref.Name, kube.DeleteUnchanged(secret)))
	}
	if err != nil {
		return fmt.Errorf("removing the Secret: %w", err)
	}
	return nil
}

// poolOf is nil if the runner's pool is gone, even if another has taken its name.
func (r *Reaper) poolOf(ctx context.Context, runner *record.Runner) (*v1alpha1.RunnerPool, error) {
	pool, err := kube.Find(ctx, r.Kube.Pools(runner.Namespace), runner.Pool)
	if err != nil {
		return nil, fmt.Errorf("reading the pool: %w", err)
	}
	if pool == nil || record.Prefix(pool) != runner.Prefix() {
		return nil, nil
	}
	return pool, nil
}

// targetOf says where a runner is registered: with its pool's credentials, and the one that made it.
func (r *Reaper) targetOf(ctx context.Context, runner *record.Runner) (github.Target, error) {
	target := github.Target{Namespace: runner.Namespace, URL: runner.GitHubURL, ScaleSet: runner.ScaleSetID != 0}
	pool, err := r.poolOf(ctx, runner)
	if err != nil {
		return target, err
	}
	if pool != nil {
		target = github.TargetOf(pool)
	} else if target.URL == "" {
		remembered, err := r.clients.Remembered(ctx, runner.Prefix())
		if err != nil {
			return target, err
		}
		if remembered == nil {
			return target, errUnknownTarget
		}
		target = *remembered
	}
	if runner.Credential != "" && !slices.Contains(target.Credentials, runner.Credential) {
		target.Credentials = append(slices.Clone(target.Credentials), runner.Credential)
	}
	return target, nil
}

var errUnknownTarget error = &github.AccessError{Reason: github.ScopeNotFound, Message: "the runner's pool is gone, and with it GitHub's URL"}

// needsOperator tells whether GitHub cannot be asked until the operator acts.
func needsOperator(err error) bool {
	_, ok := errors.AsType[*github.AccessError](err)
	return ok
}
