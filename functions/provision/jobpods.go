package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/quota"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/kube"
)

// noRoomError means that a runner's pod would take the room that jobs' pods need in a ResourceQuota.
type noRoomError string

func (e noRoomError) Error() string { return string(e) }

// createPod creates a runner's pod. The API server counts a job's pod only once the job has started, when
// a refusal fails the job, so every runner must leave room for the pods that are still to come.
func (p *Provisioner) createPod(ctx context.Context, pool *v1alpha1.RunnerPool, pod *corev1.Pod) (*corev1.Pod, error) {
	if runnerpod.UsesHooks(pod) || slices.ContainsFunc(p.pools[pod.Namespace].All(), makesPods) {
		quotas, err := p.Kube.ResourceQuotas(pod.Namespace).List(ctx, metav1.ListOptions{Limit: 1})
		// Without the right to look, the quotas are left to the API server.
		if err != nil && !kube.Unavailable(err) {
			return nil, fmt.Errorf("listing ResourceQuotas: %w", err)
		}
		if err == nil && len(quotas.Items) > 0 {
			turn, _ := p.quotaTurns.LoadOrStore(pod.Namespace, &sync.Mutex{})
			turn.(*sync.Mutex).Lock()
			defer turn.(*sync.Mutex).Unlock()
			if err := p.checkRoom(ctx, pool, pod); err != nil {
				return nil, err
			}
		}
	}
	return p.Kube.CreatePod(ctx, pool, pod, metav1.CreateOptions{})
}

func makesPods(pool *v1alpha1.RunnerPool) bool { return pool.Status.JobPod != nil }

// checkRoom reads the pods before the quotas, so that a job's pod that comes in between counts twice rather than never.
func (p *Provisioner) checkRoom(ctx context.Context, pool *v1alpha1.RunnerPool, wanted *corev1.Pod) error {
	awaited, made := map[string]*v1alpha1.RunnerPool{}, map[string]bool{}
	err := kube.Each(ctx, p.Kube.Pods(wanted.Namespace), "", func(pod *corev1.Pod) {
		switch name, ours := pod.Labels[v1alpha1.LabelPool]; {
		case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed || pod.DeletionTimestamp != nil:
		case ours && runnerpod.UsesHooks(pod):
			awaited[pod.Name] = cmp.Or(p.pools[pod.Namespace].Get(name), pool)
		default:
			made[pod.Labels[runnerpod.LabelRunnerPod]] = true
		}
	})
	if err != nil || awaited[wanted.Name] != nil {
		return err
	}
	charges := quota.Charge(runnerpod.Requests(pool), runnerpod.Limits(wanted))
	if runnerpod.UsesHooks(wanted) {
		awaited[wanted.Name] = pool
	} else if len(awaited) == 0 {
		return nil
	}
	for runner, pool := range awaited {
		if job := cmp.Or(pool.Status.JobPod, &v1alpha1.JobPod{}); !made[runner] {
			charges.Add(quota.Charge(job.Requests, job.Limits))
		}
	}
	quotas, err := p.Kube.ResourceQuotas(wanted.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing ResourceQuotas: %w", err)
	}
	if refusal := quota.Refusal(quotas.Items, charges); refusal != "" {
		return noRoomError(refusal)
	}
	return nil
}
