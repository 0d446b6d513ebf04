package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

// applyWorkloadSample applies a file of config/samples to the world's runner namespace and its GitHub.
func applyWorkloadSample(t *testing.T, w *world.World, name string) {
	t.Helper()
	root, err := controlplane.RepositoryRoot()
	w.Must(err)
	sample, err := os.ReadFile(filepath.Join(root, "config", "samples", name+".yaml"))
	w.Must(err)
	w.Must(w.Apply(t.Context(), []byte(strings.NewReplacer(
		"startline-kubernetes-novolume", "startline-runners", "startline-kubernetes", "startline-runners", "https://github.com", w.GitHubURL,
	).Replace(string(sample)))))
}

func startJobInPod(t *testing.T, w *world.World, pool string) (job int64, pod *corev1.Pod) {
	t.Helper()
	w.Eventually("score to count pool "+pool, func() bool { return w.Pool(pool).Status.ObservedGeneration > 0 })
	job, pod = w.QueueJobs(pool, 1, 0)[0], &corev1.Pod{}
	runner := awaitServedBy(t, w, w.GitHub, job, pool)
	w.Must(w.Kube.Get(t.Context(), client.ObjectKey{Namespace: w.Namespace, Name: runner.Name}, pod))
	return job, pod
}

func TestADindRunnerGoesAfterItsJobAlthoughItsDaemonStillRuns(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	applyWorkloadSample(t, w, "dind")
	job, pod := startJobInPod(t, w, "docker")

	daemon := pod.Spec.InitContainers[len(pod.Spec.InitContainers)-1]
	sidecar := daemon.RestartPolicy != nil && *daemon.RestartPolicy == corev1.ContainerRestartPolicyAlways
	if !sidecar || !*daemon.SecurityContext.Privileged || !slices.Contains(daemon.Args, "--mtu=1400") {
		t.Errorf("the daemon is %+v, want a privileged sidecar with the sample's MTU", daemon)
	}
	host := slices.IndexFunc(daemon.Args, func(arg string) bool { return strings.HasPrefix(arg, "--host=") })
	expectContainerEnv(t, pod.Spec.Containers[0], map[string]string{"DOCKER_HOST": strings.TrimPrefix(daemon.Args[host], "--host=")})
	w.GitHub.Finish(job)
	w.AwaitClean()
	w.ExpectRunners(1)
}

// containerHooks does what GitHub's container hooks do, with the rights of a runner's pod.
type containerHooks struct {
	t      *testing.T
	w      *world.World
	client client.Client
	runner *corev1.Pod
	// volume is true for the hooks that share a work volume, and run container steps as Jobs.
	volume bool
}

func newContainerHooks(t *testing.T, w *world.World, runner *corev1.Pod) *containerHooks {
	t.Helper()
	if mounted := runner.Spec.AutomountServiceAccountToken; mounted != nil && !*mounted {
		t.Fatal("the runner's pod has no token")
	}
	config, err := w.ControlPlane.ServiceAccountConfig(t.Context(), runner.Namespace, runner.Spec.ServiceAccountName)
	w.Must(err)
	own, err := client.New(config, client.Options{Scheme: w.Kube.Scheme(), Mapper: w.Kube.RESTMapper()})
	w.Must(err)
	volume := slices.Contains(runner.Spec.Containers[0].Env, corev1.EnvVar{Name: "ACTIONS_RUNNER_CONTAINER_HOOKS", Value: "/home/runner/k8s/index.js"})
	return &containerHooks{t: t, w: w, client: own, runner: runner, volume: volume}
}

// checkRights asks what the hooks ask before they start a job.
func (h *containerHooks) checkRights() error {
	all := []string{"get", "list", "create", "delete"}
	needed := map[authorizationv1.ResourceAttributes][]string{
		{Resource: "pods"}:                      all,
		{Resource: "secrets"}:                   all,
		{Resource: "pods", Subresource: "exec"}: {"get", "create"},
		{Resource: "pods", Subresource: "log"}:  {"get", "list", "watch"},
	}
	if h.volume {
		needed[authorizationv1.ResourceAttributes{Group: "batch", Resource: "jobs"}] = all
	}
	for asked, verbs := range needed {
		for _, verb := range verbs {
			asked.Namespace, asked.Verb = h.runner.Namespace, verb
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &asked}}
			if h.w.Must(h.client.Create(h.t.Context(), review)); !review.Status.Allowed {
				return fmt.Errorf("the hooks may not %s %s/%s", verb, asked.Resource, asked.Subresource)
			}
		}
	}
	return nil
}

// prepareJob makes objects that have no owner, and nothing but a label to tell whose they are.
func (h *containerHooks) prepareJob() {
	h.t.Helper()
	h.w.Await(h.checkRights)
	named := func(suffix string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: h.runner.Namespace, Name: h.runner.Name + suffix, Labels: map[string]string{"runner-pod": h.runner.Name}}
	}
	spec := corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "job", Image: "node"}}}
	h.w.Must(h.client.Create(h.t.Context(), &corev1.Pod{ObjectMeta: named("-workflow"), Spec: spec}))
	h.w.Must(h.client.Create(h.t.Context(), &corev1.Secret{ObjectMeta: named("-secret-0a1b2c3d")}))
	if h.volume {
		h.w.Must(h.client.Create(h.t.Context(), &batchv1.Job{ObjectMeta: named("-step-0a1b2c3d"), Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: spec}}}))
	}
	h.w.Eventually("the job's pod to run", func() bool {
		return slices.ContainsFunc(h.w.Pods(), func(p corev1.Pod) bool {
			return p.Name == h.runner.Name+"-workflow" && p.Status.Phase == corev1.PodRunning
		})
	})
}

// made names the hooks' objects that exist now.
func (h *containerHooks) made() (names []string) {
	h.t.Helper()
	for _, kind := range []schema.GroupVersionKind{{Version: "v1", Kind: "PodList"}, {Version: "v1", Kind: "SecretList"}, {Group: "batch", Version: "v1", Kind: "JobList"}} {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(kind)
		h.w.Must(h.w.Kube.List(h.t.Context(), &list, client.InNamespace(h.runner.Namespace), client.MatchingLabels{"runner-pod": h.runner.Name}))
		for _, object := range list.Items {
			names = append(names, object.Name)
		}
	}
	return names
}

func (h *containerHooks) awaitGone(after string) {
	h.t.Helper()
	h.w.Await(func() error {
		if left := h.made(); len(left) > 0 {
			return fmt.Errorf("%v are left after %s", left, after)
		}
		return nil
	})
}

func TestWhatTheContainerHooksMakeGoesWithItsRunner(t *testing.T) {
	t.Parallel()
	for sample, pool := range map[string]string{"kubernetes-mode": "kubernetes", "kubernetes-mode-novolume": "kubernetes-novolume"} {
		t.Run(sample, func(t *testing.T) {
			t.Parallel()
			w := world.New(t, world.Options{})
			applyWorkloadSample(t, w, sample)
			start := func() (int64, *containerHooks) {
				job, pod := startJobInPod(t, w, pool)
				hooks := newContainerHooks(t, w, pod)
				if hooks.volume != (sample == "kubernetes-mode") {
					t.Fatalf("the runner has the wrong hooks: %v", pod.Spec.Containers[0].Env)
				}
				hooks.prepareJob()
				return job, hooks
			}
			lastJob, bystander := start()
			before := bystander.made()

			for end, kill := range map[string]func(namespace, name string) error{
				"the runner ran out of memory": w.Nodes.OutOfMemory,
				"the runner's pod vanished":    w.Nodes.RemoveNode,
			} {
				_, hooks := start()
				w.Must(kill(w.Namespace, hooks.runner.Name))
				hooks.awaitGone(end)
			}

			_, unrecorded := start()
			w.Services.Stop(world.Reap)
			w.Must(w.Kube.Delete(t.Context(), &v1alpha1.EphemeralRunner{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: unrecorded.runner.Name}}))
			w.Must(w.Nodes.RemoveNode(w.Namespace, unrecorded.runner.Name))
			w.Must(w.Services.Add(t.Context(), world.Reap))
			w.Pass(time.Minute)
			unrecorded.awaitGone("the runner's record and pod both vanished")

			if now := bystander.made(); !slices.Equal(now, before) {
				t.Errorf("a running job is left with %v of %v", now, before)
			}
			w.GitHub.Finish(lastJob)
			bystander.awaitGone("the job ended")
			w.AwaitClean()
		})
	}
}

func TestAJobsPodOnALostNodeGoesWithItsRunner(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	applyWorkloadSample(t, w, "kubernetes-mode")
	_, pod := startJobInPod(t, w, "kubernetes")
	hooks := newContainerHooks(t, w, pod)
	hooks.prepareJob()

	// The two share a volume, and so a node. No kubelet will confirm that they have stopped.
	w.Must(w.Nodes.LoseNode(w.Namespace, pod.Name))
	w.Must(w.Nodes.LoseNode(w.Namespace, pod.Name+"-workflow"))
	for minutes := 0; minutes < 30 && len(w.Runners(v1alpha1.RunnerFinished)) == 0; minutes += 2 {
		w.Pass(2 * time.Minute)
	}
	hooks.awaitGone("the node was lost")
	w.AwaitJobs(simgithub.JobCompleted, 1)
	w.AwaitClean()
}
