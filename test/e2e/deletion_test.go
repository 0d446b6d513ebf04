package e2e_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

func TestWithTheControllerManager(t *testing.T) {
	t.Parallel()
	cluster := world.PrivateControlPlane(t, controlplane.Options{ControllerManager: true})
	for name, test := range map[string]func(*scene){
		"a foreground delete lets jobs finish, and a new pool of the name starts cleanly": deletePoolInForeground,
		"a pool and its namespace are deleted after their credential":                     deletePoolWithoutCredential,
		"a pool is deleted while GitHub is down":                                          deletePoolWhileGitHubIsDown,
		"a namespace is deleted with its pool in it":                                      deleteNamespaceWithPool,
		"a pool whose finalizer is taken off lets its job finish":                         deletePoolByForce,
		"a job waits for room in a ResourceQuota":                                         waitForResourceQuota,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newScene(t, world.Options{ControlPlane: cluster}))
		})
	}
}

func (s *scene) poolGone() bool { return !s.exists("linux", &v1alpha1.RunnerPool{}) }

func (s *scene) deleteNamespace() {
	s.t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}
	s.Must(s.Kube.Delete(s.t.Context(), namespace))
	s.Eventually("the namespace to go", func() bool {
		if s.poolGone() {
			return apierrors.IsNotFound(s.Kube.Get(s.t.Context(), client.ObjectKeyFromObject(namespace), namespace))
		}
		return false
	})
}

func (s *scene) anchors() int {
	s.t.Helper()
	var list corev1.ConfigMapList
	s.Must(s.Kube.List(s.t.Context(), &list, client.InNamespace(s.Namespace), client.HasLabels{v1alpha1.LabelPool}))
	return len(list.Items)
}

func deletePoolInForeground(s *scene) {
	pool := s.CreatePool("linux", world.MinRunners(1))
	s.awaitIdle(1)
	job := s.startJob()
	idle := s.awaitIdle(1)[0]

	s.Must(s.Kube.Delete(s.t.Context(), pool, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	s.goneWithin(0, idle)
	s.Eventually("the garbage collector to be done with the pool", func() bool { return len(s.Pool("linux").Finalizers) == 1 })
	s.awaitReadiness("Deleting")
	waiting := s.queue()
	s.passSteps(2, 11*time.Minute)
	s.expectRunning(job.ID)

	s.GitHub.Finish(job.ID)
	s.Eventually("the pool and its anchor to go", func() bool { return s.poolGone() && s.anchors() == 0 })
	s.cleanWithin(0)

	s.CreatePool("linux")
	s.runsWithin(time.Minute, waiting)
	if runner := s.GitHub.Job(waiting).RunnerName; runner != s.ticket(1) {
		s.t.Errorf("the new pool's first runner is %s, want %s", runner, s.ticket(1))
	}
	s.finishJobs()
	s.ExpectRunners(3)
}

func deletePoolWithoutCredential(s *scene) {
	pool := s.CreatePool("linux", world.MinRunners(2))
	runners := s.awaitIdle(2)
	s.Must(s.Kube.Delete(s.t.Context(), s.Credential(world.DefaultCredential, nil)))
	s.Pass(time.Minute)
	s.expectTrouble("CredentialMissing", "Secret github")

	s.Must(s.Kube.Delete(s.t.Context(), pool))
	s.AwaitRunners(v1alpha1.RunnerRetiring, 2)
	s.passSteps(2, 11*time.Minute)
	if pods := len(s.Pods()); pods != 2 {
		s.t.Fatalf("%d pods are left of two runners that can still get a job", pods)
	}
	for _, runner := range runners {
		s.Must(s.Nodes.DeletePod(s.Namespace, runner))
	}
	s.within(2*time.Minute, "the pool to go", s.poolGone)
	reports := s.poolEvents("RegistrationsLeft")
	if len(reports) == 0 || !strings.Contains(reports[0].Message, runners[0]) || !strings.Contains(reports[0].Message, runners[1]) {
		s.t.Errorf("no Event names the registrations %v: %v", runners, reports)
	}
	s.deleteNamespace()
}

func deletePoolWhileGitHubIsDown(s *scene) {
	pool := s.CreatePool("linux", world.MinRunners(1))
	runner := s.awaitIdle(1)[0]
	s.GitHub.Intercept(func(simgithub.Request) simgithub.Outcome { return simgithub.Outcome{Status: 503} })
	s.Must(s.Kube.Delete(s.t.Context(), pool))
	s.AwaitRunners(v1alpha1.RunnerRetiring, 1)
	s.Must(s.Nodes.DeletePod(s.Namespace, runner))
	s.within(2*time.Minute, "the pool to go", s.poolGone)

	s.passSteps(2, time.Hour)
	s.GitHub.Intercept(nil)
	s.goneWithin(2*time.Minute, runner)
}

func deleteNamespaceWithPool(s *scene) {
	// The namespace controller sleeps for half of the pods' grace period, in real time.
	s.CreatePool("linux", world.MinRunners(2), world.Image("runner"), func(p *v1alpha1.RunnerPool) {
		p.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(1))
	})
	s.awaitIdle(2)
	s.Sweep()
	s.deleteNamespace()
	s.cleanWithin(2 * time.Minute)
}

func deletePoolByForce(s *scene) {
	pool := s.CreatePool("linux", world.MinRunners(1))
	s.awaitIdle(1)
	job := s.startJob()
	idle := s.awaitIdle(1)[0]
	s.Must(s.Kube.Delete(s.t.Context(), pool))
	s.Must(s.Kube.Patch(s.t.Context(), pool, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))

	s.CreatePool("linux")
	s.goneWithin(time.Minute, idle)
	next := s.startJob()
	s.passSteps(2, 11*time.Minute)
	s.expectRunning(job.ID)
	s.expectRunning(next.ID)
	s.finishJobs()
	s.within(2*time.Minute, "the old pool's anchor to go", func() bool { return s.anchors() == 1 })
}

func waitForResourceQuota(s *scene) {
	quota := &corev1.ResourceQuota{ObjectMeta: s.named("pods"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("2")}}}
	s.Must(s.Kube.Create(s.t.Context(), quota))
	s.Eventually("the quota to apply", func() bool { return s.exists("pods", quota) && len(quota.Status.Used) > 0 })
	s.CreatePool("linux")
	s.QueueJobs("linux", 3, 0)
	busy := s.AwaitRunners(v1alpha1.RunnerBusy, 2)
	s.expectTrouble("QuotaExceeded", "exceeded quota", "raise it")
	s.passSteps(2, 11*time.Minute)
	if registrations, secrets := s.GitHub.Registrations(), len(s.Secrets()); registrations != 2 || secrets != 2 {
		s.t.Errorf("%d registrations and %d Secrets were made for two pods", registrations, secrets)
	}

	first, _ := s.GitHub.Runner(busy[0].Name)
	s.GitHub.Finish(first.JobID)
	s.Eventually("the quota to have room, or the last job to run", func() bool {
		return s.exists("pods", quota) && quota.Status.Used.Pods().Value() < 2 || s.CountJobs(simgithub.JobQueued) == 0
	})
	s.within(time.Minute, "the last job to run", func() bool { return s.CountJobs(simgithub.JobQueued) == 0 })
	s.awaitReadiness("Ready")
	s.finishJobs()
	s.ExpectRunners(3)
}
