package controlplane_test

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"startline.dev/startline/test/controlplane"
)

const privilegedPod = `
# An empty document comes first.
---
apiVersion: v1
kind: Pod
metadata: {name: dind, namespace: team}
spec:
  containers: [{name: dind, image: docker, securityContext: {privileged: true}}]
`

func TestControlPlaneBehavesLikeACluster(t *testing.T) {
	controlplane.SkipIfShort(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx := t.Context()
	cp, err := controlplane.Start(controlplane.Options{})
	must(err)
	t.Cleanup(cp.Stop)
	must(cp.CreateNamespace(ctx, "team"))

	before, err := cp.Requests(ctx)
	must(err)
	must(cp.Apply(ctx, []byte(privilegedPod)))
	after, err := cp.Requests(ctx)
	must(err)
	if writes := after.Since(before).Writes("pods"); writes != 1 {
		t.Errorf("counted %d pod writes, want 1", writes)
	}

	config, err := cp.ServiceAccountConfig(ctx, "team", "default")
	must(err)
	if _, err := kubernetes.NewForConfigOrDie(config).CoreV1().Pods("team").List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("an account with no role listed pods: %v", err)
	}

	must(cp.RestartAPIServer(ctx))
	pod, err := cp.Client.CoreV1().Pods("team").Get(ctx, "dind", metav1.GetOptions{})
	must(err)
	if len(pod.Spec.Volumes) != 1 {
		t.Errorf("admission added %d volumes, want the service account's token", len(pod.Spec.Volumes))
	}

	if err := cp.StartControllerManager(ctx); !errors.Is(err, controlplane.ErrNoControllerManager) {
		must(err)
	}
}
