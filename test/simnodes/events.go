package simnodes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// publish writes an Event about the pod. As with a kubelet's, a failure is ignored.
func (w *worker) publish(kind, reason, message string) {
	pod := w.pod()
	w.call(func(ctx context.Context) error {
		_, _ = w.nodes.config.Client.CoreV1().Events(pod.Namespace).Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{GenerateName: pod.Name + "."},
			InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			Type:           kind, Reason: reason, Message: message, LastTimestamp: w.now(),
		}, metav1.CreateOptions{})
		return nil
	})
}
