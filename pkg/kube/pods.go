package kube

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/events"
)

// patchedMetadata is what a merge patch sets. A resource version makes the patch conditional.
type patchedMetadata struct {
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Annotations     map[string]string `json:"annotations,omitempty"`
	Finalizers      *[]string         `json:"finalizers,omitempty"`
}

func (m patchedMetadata) mergePatch() []byte {
	patch, _ := json.Marshal(map[string]patchedMetadata{"metadata": m}) // Strings cannot fail to encode.
	return patch
}

// AnnotatePod adds annotations to a pod. A pod that is gone is no error.
func (c *Client) AnnotatePod(ctx context.Context, pod events.Ref, annotations map[string]string) error {
	return c.patchPod(ctx, pod, patchedMetadata{Annotations: annotations})
}

func (c *Client) patchPod(ctx context.Context, pod events.Ref, metadata patchedMetadata) error {
	_, err := c.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, metadata.mergePatch(), metav1.PatchOptions{})
	return IgnoreNotFound(err)
}

const (
	annotationWoken = "startline.dev/woken-at"
	// annotationWakes counts the calls of WakePodAgain. With the one of WakePod, a pod has at most three.
	annotationWakes = "startline.dev/wakes"
	maxWakes        = 2
	// wakeGap is how long a kubelet takes to report what came of a wake.
	wakeGap = 2 * time.Second
)

// WakePod makes the kubelet look for the pod's Secret now, and not in 10 to 15 seconds. It is for
// the one caller that made the Secret.
func (c *Client) WakePod(ctx context.Context, pod events.Ref, now time.Time) error {
	return c.AnnotatePod(ctx, pod, map[string]string{annotationWoken: now.UTC().Format(time.RFC3339Nano)})
}

// NextWake tells when WakePodAgain is allowed, if ever. A wake can overtake its Secret on the way to the kubelet.
func NextWake(pod *corev1.Pod) (at time.Time, allowed bool) {
	if wakes(pod) >= maxWakes {
		return time.Time{}, false
	}
	last, _ := time.Parse(time.RFC3339Nano, pod.Annotations[annotationWoken])
	return last.Add(wakeGap), true
}

// WakePodAgain is WakePod for any other caller. It leaves a pod alone that has changed since it was read.
func (c *Client) WakePodAgain(ctx context.Context, pod *corev1.Pod, now time.Time) error {
	err := c.patchPod(ctx, events.Ref{Namespace: pod.Namespace, Name: pod.Name}, patchedMetadata{
		ResourceVersion: pod.ResourceVersion,
		Annotations:     map[string]string{annotationWoken: now.UTC().Format(time.RFC3339Nano), annotationWakes: strconv.Itoa(wakes(pod) + 1)},
	})
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}

func wakes(pod *corev1.Pod) int {
	n, _ := strconv.Atoi(pod.Annotations[annotationWakes])
	return max(n, 0)
}

// SetFinalizers succeeds only if the pool is still as it was read. It patches, because an update
// would also write back the spec as this release understands it.
func (c *Client) SetFinalizers(ctx context.Context, pool *v1alpha1.RunnerPool, finalizers []string, dryRun ...string) (*v1alpha1.RunnerPool, error) {
	patch := patchedMetadata{ResourceVersion: pool.ResourceVersion, Finalizers: &finalizers}.mergePatch()
	return c.Pools(pool.Namespace).Patch(ctx, pool.Name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
}

// CreatePod creates a pool's pod. If that is refused, it tries once more without startline's default
// requests, which a LimitRange may not allow.
func (c *Client) CreatePod(ctx context.Context, pool *v1alpha1.RunnerPool, pod *corev1.Pod, options metav1.CreateOptions) (*corev1.Pod, error) {
	made, err := c.Pods(pool.Namespace).Create(ctx, pod, options)
	if podstate.RefusalOf(err) != record.PodRefused {
		return made, err
	}
	if pod = runnerpod.WithoutDefaultRequests(pool, pod); pod == nil {
		return made, err
	}
	return c.Pods(pool.Namespace).Create(ctx, pod, options)
}
