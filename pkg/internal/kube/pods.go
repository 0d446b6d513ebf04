package kube

import (
	"context"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"startline.dev/startline/pkg/events"
)

// metadataPatch is a JSON merge patch. A resource version in it makes it conditional.
type metadataPatch struct {
	Metadata patchedMetadata `json:"metadata"`
}

type patchedMetadata struct {
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Annotations     map[string]string `json:"annotations,omitempty"`
	Finalizers      *[]string         `json:"finalizers,omitempty"`
}

// AnnotatePod adds annotations to a pod. A pod that is gone is no error.
func (c *Client) AnnotatePod(ctx context.Context, pod events.Ref, annotations map[string]string) error {
	patch, err := json.Marshal(metadataPatch{patchedMetadata{Annotations: annotations}})
	if err != nil {
		return err
	}
	_, err = c.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return IgnoreNotFound(err)
}

// AnnotationWoken is when a pod was last woken.
const AnnotationWoken = "startline.dev/woken-at"

// WakePod makes the kubelet look for the pod's Secret now, and not in 10 to 15 seconds.
func (c *Client) WakePod(ctx context.Context, pod events.Ref, now time.Time) error {
	return c.AnnotatePod(ctx, pod, map[string]string{AnnotationWoken: now.UTC().Format(time.RFC3339Nano)})
}

// FinalizersPatch is the merge patch that sets an object's finalizers if it is still as it was read.
// An update would also write back the spec as this release understands it.
func FinalizersPatch(object metav1.Object, finalizers []string) ([]byte, error) {
	return json.Marshal(metadataPatch{patchedMetadata{ResourceVersion: object.GetResourceVersion(), Finalizers: &finalizers}})
}
