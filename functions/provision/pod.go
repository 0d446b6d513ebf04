package provision

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
)

// annotationRecord ties a pod to the very record that it was made for.
const annotationRecord = "startline.dev/record-uid"

// pod is what provision keeps of a runner's pod.
type pod struct {
	uid       types.UID
	record    types.UID
	revision  string
	scheduled bool
	hooks     bool
	// usable is false for a pod that is not ours, or will never start.
	usable bool
}

func summarise(p *corev1.Pod) *pod {
	return &pod{
		uid:       p.UID,
		record:    types.UID(p.Annotations[annotationRecord]),
		revision:  p.Annotations[runnerpod.AnnotationRevision],
		scheduled: p.Spec.NodeName != "",
		hooks:     runnerpod.UsesHooks(p),
		usable:    podstate.Ours(p) && p.DeletionTimestamp == nil && p.Status.Phase != corev1.PodFailed,
	}
}

// ensurePod comes before GitHub's call, so that scheduling, node scale-up and the image pull overlap
// with it. It gives nil if the runner cannot have a pod now.
func (p *Provisioner) ensurePod(ctx context.Context, pool *v1alpha1.RunnerPool, runner *record.Runner) (*pod, error) {
	wanted, err := runnerpod.Build(pool, runner.Name, p.proxy)
	if err != nil {
		return nil, p.block(ctx, runner, record.PodRefused, err.Error())
	}
	// A quota has counted the runner at the size that it was requested with.
	if requests, _ := runnerpod.Usage(pool); runner.Revision != wanted.Annotations[runnerpod.AnnotationRevision] && runner.Requests != record.FormatRequests(requests) {
		return nil, p.retire(ctx, runner, record.Replaced, "the pool's runner settings changed")
	}
	metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, annotationRecord, string(runner.UID))
	client := p.Kube.Pods(runner.Namespace)
	made, err := p.createPod(ctx, pool, wanted)
	if err == nil {
		return summarise(made), nil
	}
	if noRoom, ok := errors.AsType[noRoomError](err); ok {
		return nil, p.block(ctx, runner, record.QuotaExceeded, noRoom.Error())
	}
	refusal := podstate.RefusalOf(err)
	if refusal == "" && !apierrors.IsAlreadyExists(err) {
		return nil, p.failed(ctx, runner, record.PodCreationFailed, fmt.Errorf("creating the pod: %w", err))
	}
	// Admission comes before the check of the name, so a full quota may be full of this very pod.
	existing, readErr := client.Get(ctx, runner.Name, metav1.GetOptions{})
	if readErr != nil {
		if refusal != "" {
			return nil, p.block(ctx, runner, refusal, err.Error())
		}
		return nil, fmt.Errorf("reading the pod: %w", readErr)
	}
	switch found := summarise(existing); {
	case found.record != runner.UID:
		return nil, p.retire(ctx, runner, record.RecordLost, "a pod of its name was there before it")
	case !found.usable:
		if state := podstate.Read(existing, p.Clock.Now()); state.Ended {
			return nil, p.retire(ctx, runner, state.Reason, state.Message)
		}
		return nil, p.retire(ctx, runner, record.PodLost, "its pod ended before it was registered")
	}
	// The delivery that made the pod is ahead of this one, so the record is read again. A second
	// registration costs budget, and GitHub even grants it once the runner has done its job.
	current, err := p.Kube.FindRunner(ctx, runner.Ref())
	if needed, fault := p.needsRegistration(ctx, current); !needed {
		return nil, errors.Join(err, fault)
	}
	return summarise(existing), nil
}
