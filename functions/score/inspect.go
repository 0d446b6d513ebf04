package score

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
)

const (
	// inspectionGap spaces out the inspections of a pool that find nothing.
	inspectionGap = 15 * time.Second
	// inspectionTime keeps a node that does not answer from holding up the pool's counts.
	inspectionTime = 2 * time.Second
)

// inspect looks for the trouble that a pod's status does not show. A finding changes the runner's record,
// which brings another count and so the next runner. A failure is worth no retry: sweep asks again.
func (s *Scorer) inspect(ctx context.Context, runner *record.Runner, state *poolState) {
	if runner == nil || s.Clock.Since(state.inspectedAt) < inspectionGap {
		return
	}
	inspect := s.inspectEvents
	if runner.Phase == v1alpha1.RunnerIdle {
		inspect = s.inspectLog
	}
	found, err := inspect(ctx, runner)
	if err != nil {
		logging.FromContext(ctx).Debugw("a runner could not be inspected", "runner", runner.Name, "error", err)
	}
	if !found || err != nil {
		state.inspectedAt = s.Clock.Now()
	}
}

func (s *Scorer) inspectEvents(ctx context.Context, runner *record.Runner) (found bool, err error) {
	reading, cancel := context.WithTimeout(ctx, inspectionTime)
	defer cancel()
	listed, listErr := s.Kube.Events(runner.Namespace).List(reading, metav1.ListOptions{FieldSelector: "involvedObject.name=" + runner.Name})
	pod, err := kube.Find(reading, s.Kube.Pods(runner.Namespace), runner.Name)
	if err := errors.Join(listErr, err); err != nil {
		return false, fmt.Errorf("reading the pod and its Events: %w", err)
	}
	_, err = s.changeRunner(ctx, runner, func(r *record.Runner) bool {
		// No event comes for a pod that stays unschedulable.
		now := s.Clock.Now()
		found = podstate.Read(pod, now).Reason == record.Unschedulable && podstate.Observe(r, pod, now) || podstate.ObserveEvents(r, pod, listed.Items, now)
		return found
	})
	return found, err
}

func (s *Scorer) inspectLog(ctx context.Context, runner *record.Runner) (found bool, err error) {
	reading, cancel := context.WithTimeout(ctx, inspectionTime)
	defer cancel()
	var connectError string
	var listening bool
	options := corev1.PodLogOptions{Container: runnerpod.Container, TailLines: new(int64(500))}
	err = s.Kube.ReadLog(reading, runner.Ref(), options, func(line string) {
		found, connectError = found || podstate.SaysOutdated(line), podstate.ConnectError(connectError, line)
		listening = listening || podstate.SaysListening(line)
	})
	if !found && err == nil && connectError != "" {
		_, err = s.changeRunner(ctx, runner, func(r *record.Runner) bool {
			found = r.OnlineAt.IsZero() && r.ConnectError == ""
			r.ConnectError = connectError
			return found
		})
		return found, err
	}
	if !found {
		if !listening && runner.Connecting() {
			// The log is silent or cannot be read, so provision asks GitHub. The next sweep may be a minute away.
			err = errors.Join(err, s.Emit(ctx, events.RunnerRequested, runner.Ref()))
		}
		return false, err
	}
	return true, s.retireOne(ctx, scaling.Retirement{Runner: runner, Reason: record.Outdated, Message: "its log says that GitHub refuses the runner's version"})
}
