package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

const (
	githubLatency = 150 * time.Millisecond
	floorWorkers  = 64
	configBytes   = 4 << 10
)

// floor times a bare client with every right: for each runner one custom resource, GitHub's latency,
// a Secret and a pod.
func (b *bench) floor(ctx context.Context, n int) (timing, error) { return b.bare(ctx, n, false) }

// fiveWrites is the floor with startline's two further writes, and none of its events, reads or watches.
func (b *bench) fiveWrites(ctx context.Context, n int) (timing, error) { return b.bare(ctx, n, true) }

func (b *bench) bare(ctx context.Context, n int, five bool) (timing, error) {
	namespace := "floor-" + strings.ToLower(rand.Text()[:6])
	if err := b.cluster.CreateNamespace(ctx, namespace); err != nil {
		return timing{}, err
	}
	o, err := observe(ctx, b.cluster, namespace)
	if err != nil {
		return timing{}, err
	}
	defer o.stop()
	return o.time(ctx, n, func() error {
		var workers errgroup.Group
		workers.SetLimit(floorWorkers)
		for i := range n {
			workers.Go(func() error { return b.bareRunner(ctx, namespace, fmt.Sprint("runner-", i), five) })
		}
		return workers.Wait()
	})
}

func (b *bench) bareRunner(ctx context.Context, namespace, name string, five bool) error {
	meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.LabelPool: "floor"}}
	record := &unstructured.Unstructured{}
	record.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("EphemeralRunner"))
	record.SetName(name)
	record.SetLabels(meta.Labels)
	records := b.cluster.Dynamic.Resource(v1alpha1.GroupVersion.WithResource("ephemeralrunners")).Namespace(namespace)
	if five {
		if err := b.bareJob(ctx, namespace, name); err != nil {
			return err
		}
	}
	record, err := records.Create(ctx, record, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	time.Sleep(githubLatency)
	if five {
		record.SetAnnotations(map[string]string{"startline.dev/github-id": "1"})
		record.SetManagedFields([]metav1.ManagedFieldsEntry{{}})
		if _, err := records.Update(ctx, record, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	secret := &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{"jitconfig": make([]byte, configBytes)}}
	if _, err := b.cluster.Client.CoreV1().Secrets(namespace).Create(ctx, secret, metav1.CreateOptions{}); err != nil {
		return err
	}
	config := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Key: "jitconfig"}
	_, err = b.cluster.Client.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever,
		Containers: []corev1.Container{{
			Name: "runner", Image: "ghcr.io/actions/actions-runner:latest", Command: []string{"/home/runner/run.sh"},
			Env: []corev1.EnvVar{{Name: "ACTIONS_RUNNER_INPUT_JITCONFIG", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: config}}},
		}},
	}}, metav1.CreateOptions{})
	return err
}

func (b *bench) bareJob(ctx context.Context, namespace, name string) error {
	job, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&v1alpha1.WorkflowJob{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "WorkflowJob"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.LabelPhase: string(v1alpha1.JobQueued)}},
		Spec:       v1alpha1.WorkflowJobSpec{Host: "github.com", ID: 1, Repository: "acme/web", Labels: []string{"linux"}},
	})
	if err != nil {
		return err
	}
	jobs := b.cluster.Dynamic.Resource(v1alpha1.GroupVersion.WithResource("workflowjobs")).Namespace(namespace)
	_, err = jobs.Create(ctx, &unstructured.Unstructured{Object: job}, metav1.CreateOptions{})
	return err
}
