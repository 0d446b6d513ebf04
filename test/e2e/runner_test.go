package e2e_test

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

func TestARunnersNormalLifeCostsOneCallToGitHub(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("linux")
	awaitReadyReason(w, "linux", "Ready")
	before := len(w.GitHub.Calls())

	w.QueueJobs("linux", 3, 0)
	w.AwaitRunners(v1alpha1.RunnerBusy, 3)
	w.GitHub.FinishAll()
	w.AwaitClean()
	w.Settle()

	calls := w.GitHub.Calls()[before:]
	if len(calls) != 3 || slices.ContainsFunc(calls, func(c simgithub.Call) bool { return !c.IsRegistration() }) {
		t.Errorf("three runners cost these calls, want a registration each: %+v", calls)
	}
}

func TestABusyPodNamesItsJobWhateverTheText(t *testing.T) {
	t.Parallel()
	const (
		name     = " build \"ü\"\r\nX-Injected: 1\t$(id) 100% 日本語 \x1b[31m"
		workflow = "it's {{ CI }}\n- a: b"
		label    = "größe \"XL\" 大"
	)
	w := world.New(t, world.Options{})
	w.CreatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.Labels = []string{"self-hosted", label} })
	w.GitHub.Queue(simgithub.JobSpec{Labels: []string{"self-hosted", "no\nsuch"}, Hosted: true})
	id := w.GitHub.Queue(simgithub.JobSpec{Repository: "api", Name: name, Workflow: workflow, Branch: "a\"b'ü", Labels: []string{"Self-Hosted", label}})

	var pod corev1.Pod
	w.Eventually("the pod to name its job", func() bool {
		pod = w.AwaitPods(1)[0]
		return pod.Annotations["startline.dev/job"] != ""
	})
	for key, want := range map[string]string{"repository": "acme/api", "workflow": workflow, "job": name, "job-url": w.GitHub.Job(id).URL} {
		if got := pod.Annotations["startline.dev/"+key]; got != want {
			t.Errorf("the annotation %s is %q, want %q", key, got, want)
		}
	}
	if jobs := w.Jobs(); len(jobs) != 1 || jobs[0].Spec.Name != name || jobs[0].Spec.Labels[1] != label {
		t.Errorf("the jobs on record are %+v, want one with the text as it came", jobs)
	}
	for _, delivery := range w.GitHub.Deliveries() {
		if !delivery.OK() {
			t.Errorf("a webhook failed: %+v", delivery)
		}
	}
	w.GitHub.FinishAll()
	w.AwaitClean()
}

func TestAPodIsWokenWhenItsSecretComesLate(t *testing.T) {
	t.Parallel()
	for name, topology := range map[string]world.Topology{"five services": world.FiveServices, "standalone": world.StandaloneOnly} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world.New(t, world.Options{Topology: topology})
			w.CreatePool("linux")
			missed := make(chan struct{})
			release := sync.OnceFunc(func() { close(missed) })
			defer release()
			w.Services.Intercept(world.Provision, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/secrets") {
					<-missed
				}
				return next.RoundTrip(r)
			})

			w.QueueJobs("linux", 1, 0)
			w.Eventually("the kubelet to miss the Secret", func() bool {
				return slices.ContainsFunc(w.AwaitPods(1)[0].Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
					return s.State.Waiting != nil && s.State.Waiting.Reason == "CreateContainerConfigError"
				})
			})
			if at := w.Pods()[0].Annotations["startline.dev/woken-at"]; at != "" {
				t.Errorf("the pod was woken at %s, before it had a Secret", at)
			}
			release()

			w.AwaitJobs(simgithub.JobInProgress, 1)
			if w.Pods()[0].Annotations["startline.dev/woken-at"] == "" {
				t.Error("the pod was left to the kubelet's own retry")
			}
		})
	}
}
