package reap

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/removal"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
)

// recordFailure stores what a failed runner's pod can tell, before that is deleted, and what its pool wants done.
// A normal end costs no call.
func (a *attempt) recordFailure(ctx context.Context) error {
	ended := *a.Runner
	a.observe(&ended, a.Now)
	if a.JustRemoved {
		ended.Deregister(len(a.Jobs) > 0)
	}
	if !ended.Live() || !ended.Failed() {
		return nil
	}
	pool, err := a.poolOf(ctx, a.Runner)
	if err != nil {
		return err
	}
	var output string
	if ended.Output == "" && ended.BusyAt.IsZero() && ended.InterruptedAt.IsZero() && len(a.Jobs) == 0 {
		output = a.lastOutput(ctx)
	}
	hasRun := !ended.RunningAt.IsZero() || !ended.BusyAt.IsZero()
	reruns := pool != nil && pool.Spec.MaxReruns > 0 && !ended.InterruptedAt.IsZero() && hasRun
	keeps := removal.KeepsPods(pool) && a.Keepable()
	if output == "" && !reruns && !keeps {
		return nil
	}
	return a.updateRecord(ctx, func(r *record.Runner, now time.Time) bool {
		a.observe(r, now)
		r.Output, r.PodKept = cmp.Or(r.Output, output), keeps
		if reruns {
			r.Rerun = cmp.Or(r.Rerun, record.RerunPending)
		}
		return true
	})
}

func (a *attempt) observe(r *record.Runner, now time.Time) {
	if a.Pod != nil && a.Container().Ended {
		podstate.Observe(r, a.Pod, now)
	}
}

// lastOutput is empty if it cannot be read: that is no reason to hold the runner's slot.
func (a *attempt) lastOutput(ctx context.Context) string {
	if a.Pod == nil || a.Pod.Spec.NodeName == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	output := &podstate.Output{Pod: a.Pod}
	secret, err := kube.Find(ctx, a.Kube.Secrets(a.Pod.Namespace), a.Pod.Name)
	if secret != nil {
		output.Config = string(secret.Data[runnerpod.ConfigKey])
	}
	if container, previous := podstate.FailedContainer(a.Pod); err == nil {
		err = a.Kube.ReadLog(ctx, a.Runner.Ref(), corev1.PodLogOptions{Container: container, Previous: previous}, output.Add)
	}
	if err != nil {
		logging.FromContext(ctx).Debugw("a failed runner's output cannot be read", "error", err)
		return ""
	}
	return output.String()
}

// keptPods parts the pool's runners whose pods were kept, by whether they may stay.
func (a *attempt) keptPods(ctx context.Context) (kept, expired []*record.Runner, err error) {
	pool, err := a.poolOf(ctx, a.Runner)
	if pool == nil {
		return nil, nil, err
	}
	selector := v1alpha1.LabelPool + "=" + pool.Name + "," + v1alpha1.LabelPhase + "=" + string(v1alpha1.RunnerFinished)
	finished, err := a.Kube.ListRunners(ctx, pool.Namespace, selector)
	kept, expired = removal.KeptPods(pool, finished, a.Now)
	return kept, expired, err
}

// keepsPod tells whether the runner's pod is to stay.
func (a *attempt) keepsPod(ctx context.Context) (bool, error) {
	if !a.Runner.PodKept || a.Pod == nil || a.Runner.Live() {
		return a.Runner.PodKept && a.Pod != nil, nil
	}
	kept, _, err := a.keptPods(ctx)
	return slices.ContainsFunc(kept, func(r *record.Runner) bool { return r.Name == a.Runner.Name }), err
}

// trimKeptPods has the pods deleted that a newly kept one displaces.
func (a *attempt) trimKeptPods(ctx context.Context) error {
	_, expired, err := a.keptPods(ctx)
	for _, runner := range expired {
		err = errors.Join(err, a.Emit(ctx, events.RunnerRetired, runner.Ref()))
	}
	return err
}
