package world

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// A pool, runner or pod is named NAME in the first runner namespace, and NAMESPACE/NAME in any.
func (w *World) key(name string) client.ObjectKey {
	if namespace, name, qualified := strings.Cut(name, "/"); qualified {
		return client.ObjectKey{Namespace: namespace, Name: name}
	}
	return client.ObjectKey{Namespace: w.Namespace, Name: name}
}

// CreatePool creates NewPool(name, changes...), and waits until score has counted it. The name may be
// NAMESPACE/NAME. To create a pool without waiting, use Kube.Create.
func (w *World) CreatePool(name string, changes ...PoolChange) *v1alpha1.RunnerPool {
	w.t.Helper()
	key := w.key(name)
	pool := w.NewPool(key.Name, append([]PoolChange{func(p *v1alpha1.RunnerPool) { p.Namespace = key.Namespace }}, changes...)...)
	w.Must(w.Kube.Create(w.t.Context(), pool))
	return w.awaitCounted(pool)
}

// UpdatePool changes a pool, and waits until score has counted the change.
func (w *World) UpdatePool(name string, changes ...PoolChange) *v1alpha1.RunnerPool {
	w.t.Helper()
	for {
		pool := w.Pool(name)
		for _, change := range changes {
			change(pool)
		}
		if err := w.Kube.Update(w.t.Context(), pool); !apierrors.IsConflict(err) {
			w.Must(err)
			return w.awaitCounted(pool)
		}
	}
}

func (w *World) awaitCounted(pool *v1alpha1.RunnerPool) *v1alpha1.RunnerPool {
	w.t.Helper()
	name, generation := client.ObjectKeyFromObject(pool).String(), pool.Generation
	w.Eventually("score to count pool "+name, func() bool {
		pool = w.Pool(name)
		return pool.Status.ObservedGeneration >= generation
	})
	return pool
}

// Pool reads a pool, which must exist.
func (w *World) Pool(name string) *v1alpha1.RunnerPool {
	w.t.Helper()
	pool := &v1alpha1.RunnerPool{}
	w.Must(w.Kube.Get(w.t.Context(), w.key(name), pool))
	return pool
}

// SetCredential creates or replaces a credentials Secret for the simulated GitHub, and protects its
// token or key from leaking. It does not add the token to GitHub.
func (w *World) SetCredential(name string, keys map[string]string) {
	w.t.Helper()
	w.Monitor.Protect(strings.TrimSpace(keys["github_token"]), strings.TrimSpace(keys["github_app_private_key"]))
	err := w.Kube.Create(w.t.Context(), w.Credential(name, keys))
	if apierrors.IsAlreadyExists(err) {
		err = w.Kube.Update(w.t.Context(), w.Credential(name, keys))
	}
	w.Must(err)
}

// Runners reads the EphemeralRunners in the given phases, or all of them, tombstones included.
func (w *World) Runners(phases ...v1alpha1.RunnerPhase) []v1alpha1.EphemeralRunner {
	w.t.Helper()
	runners, err := w.ListRunners(w.t.Context())
	w.Must(err)
	return slices.DeleteFunc(runners, func(r v1alpha1.EphemeralRunner) bool { return len(phases) > 0 && !slices.Contains(phases, r.Phase()) })
}

// AwaitRunners waits until exactly n runners are in a phase, and returns them.
func (w *World) AwaitRunners(phase v1alpha1.RunnerPhase, n int) (runners []v1alpha1.EphemeralRunner) {
	w.t.Helper()
	w.Await(func() error {
		runners = w.Runners(phase)
		return wantCount(len(runners), n, "runners are "+string(phase))
	})
	return runners
}

// Jobs reads the WorkflowJobs.
func (w *World) Jobs() []v1alpha1.WorkflowJob {
	w.t.Helper()
	var list v1alpha1.WorkflowJobList
	w.Must(w.Kube.List(w.t.Context(), &list, client.InNamespace(w.SystemNamespace)))
	return list.Items
}

// Pods reads all pods of the runner namespaces.
func (w *World) Pods() []corev1.Pod {
	w.t.Helper()
	pods, err := listAll[corev1.Pod](w.t.Context(), w.Install, &corev1.PodList{})
	w.Must(err)
	return pods
}

// AwaitPods waits until there are exactly n pods, and returns them.
func (w *World) AwaitPods(n int) (pods []corev1.Pod) {
	w.t.Helper()
	w.Await(func() error {
		pods = w.Pods()
		return wantCount(len(pods), n, "pods exist")
	})
	return pods
}

// Secrets reads all Secrets of the runner namespaces.
func (w *World) Secrets() []corev1.Secret {
	w.t.Helper()
	secrets, err := listAll[corev1.Secret](w.t.Context(), w.Install, &corev1.SecretList{})
	w.Must(err)
	return secrets
}

// ListRunners reads the EphemeralRunners of all runner namespaces.
func (i *Install) ListRunners(ctx context.Context) ([]v1alpha1.EphemeralRunner, error) {
	return listAll[v1alpha1.EphemeralRunner](ctx, i, &v1alpha1.EphemeralRunnerList{})
}

func listAll[Item any](ctx context.Context, i *Install, empty client.ObjectList) (items []Item, err error) {
	for _, namespace := range i.RunnerNamespaces {
		list := empty.DeepCopyObject().(client.ObjectList)
		if err := i.Kube.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			items = append(items, *any(item).(*Item))
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return items, nil
}
