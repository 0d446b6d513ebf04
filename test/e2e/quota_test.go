package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/simbroker"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

func requesting(pairs ...string) world.PoolChange {
	return func(p *v1alpha1.RunnerPool) {
		runner := corev1.Container{Name: "runner", Resources: corev1.ResourceRequirements{Limits: world.Resources(pairs...)}}
		p.Spec.Template = &v1alpha1.PodTemplate{Spec: corev1.PodSpec{Containers: []corev1.Container{runner}}}
	}
}

func (s *scene) awaitTargetReason(pool, words string) {
	s.t.Helper()
	s.Await(func() error {
		if reason := s.Pool(pool).Status.TargetReason; !strings.Contains(reason, words) {
			return fmt.Errorf("pool %s says %q, want %q", pool, reason, words)
		}
		return nil
	})
}

func (s *scene) running(jobs []int64) (running []int64) {
	for _, job := range jobs {
		if s.GitHub.Job(job).State == simgithub.JobInProgress {
			running = append(running, job)
		}
	}
	return running
}

func (s *scene) awaitRunning(jobs []int64, n int) []int64 {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("%d of %d jobs to run", n, len(jobs)), func() bool { return len(s.running(jobs)) == n })
	return s.running(jobs)
}

func (s *scene) expectPeak(n int) {
	s.t.Helper()
	if all := s.Monitor.AllPools(s.Namespace); all.PeakRunners != n || all.PeakPods != n {
		s.t.Errorf("the pools peaked at %d runners and %d pods, want %d", all.PeakRunners, all.PeakPods, n)
	}
}

func TestReplicasAndDuplicatesNeitherPassAQuotaNorWasteARunner(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Replicas: map[world.Role]int{world.Source: 3, world.Score: 3, world.Provision: 3, world.Reap: 3, world.Sweep: 3}})
	s.Broker.SetFaults(simbroker.Faults{Copies: 2, MaxDelay: 20 * time.Millisecond})
	pools := []string{"a", "b", "c"}
	s.CreateQuota(s.NewQuota(10, world.ShareFor("a"), world.ShareFor("b"), world.ShareFor("c")))
	for _, pool := range pools {
		s.CreatePool(pool)
	}
	for range 25 {
		for _, pool := range pools {
			s.QueueJobs(pool, 1, 0)
		}
	}
	s.AwaitJobs(simgithub.JobInProgress, 10)
	s.finishJobs()

	s.expectPeak(10)
	if runners, registered := s.Monitor.Runners(), s.GitHub.Registrations(); runners != 75 || registered != 75 {
		t.Errorf("%d runners were created and %d registered, want 75", runners, registered)
	}
	t.Logf("%d records", len(s.Runners()))
}

func TestADeployTakesTheFirstFreeSlotAheadOfOlderJobs(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]world.Options{"warm": {}, "cold": {Cold: []world.Role{world.Score}}, "standalone": {Topology: world.StandaloneOnly}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options.ExtraNamespaces = 1
			s := newScene(t, options)
			deploy, pool := world.ShareFor("deploy"), s.RunnerNamespaces[1]+"/deploy"
			deploy.Priority = 100
			s.CreateQuota(s.NewQuota(3, deploy, world.ShareFor("linux")))
			s.CreatePool("linux")
			s.CreatePool(pool)
			older := s.QueueJobs("linux", 30, 0)
			first := s.awaitRunning(older, 3)
			urgent := s.QueueJobs("deploy", 1, 0)
			s.awaitTargetReason(pool, "1 waiting for quota fleet: runners 3/3, held by linux 3; next is deploy")
			s.Eventually("the quota's status", func() bool { status := s.Quota().Status; return status.Waiting == 28 && status.Next == "deploy" })
			awaitReadyReason(s.World, pool, "Ready")

			s.GitHub.Finish(first[0])
			s.awaitRunning(urgent, 1)
			s.ExpectRunners(4)
			s.GitHub.Finish(urgent[0])
			s.awaitRunning(older, 3)
			for _, job := range older {
				if s.GitHub.Job(job).State == simgithub.JobQueued {
					s.GitHub.Cancel(job)
				}
			}
			// Otherwise runners start for cancelled jobs, and each cold score keeps a timer for their removal.
			s.Eventually("the cancellations", func() bool {
				return !slices.ContainsFunc(s.Jobs(), func(job v1alpha1.WorkflowJob) bool { return job.Phase() == v1alpha1.JobQueued })
			})
			s.finishJobs()
		})
	}
}

func TestStandbyYieldsToAQueuedJobAndComesBackOnce(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreateQuota(s.NewQuota(3, world.ShareFor("warm"), world.ShareFor("linux")))
	s.CreatePool("warm", world.MinRunners(3))
	s.CreatePool("linux")
	s.awaitIdle(3)

	jobs := s.QueueJobs("linux", 2, 0)
	s.awaitRunning(jobs, 2)
	s.awaitIdle(1)
	s.awaitTargetReason("warm", "2 waiting for quota fleet")
	s.passSteps(2, time.Minute)
	s.ExpectRunners(5)
	// Waiting for a share is no work: sweep leaves score asleep.
	before := len(s.Broker.Events(events.PoolDue))
	if s.Pass(time.Minute); len(s.Broker.Events(events.PoolDue)) != before {
		t.Error("a sweep woke score while nothing changed")
	}

	s.GitHub.FinishAll()
	s.awaitIdle(3)
	s.ExpectRunners(7)
	s.expectPeak(3)
}

func TestChangingAQuotaKillsNoJobAndNeedsNoSweep(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Cold: []world.Role{world.Score}})
	s.CreateQuota(s.NewQuota(3))
	s.CreatePool("linux")
	jobs := s.QueueJobs("linux", 8, 0)
	first := s.awaitRunning(jobs, 3)

	s.SetLimits(world.Resources("runners", "1"))
	s.GitHub.Finish(first[0])
	s.AwaitRunners(v1alpha1.RunnerFinished, 1)
	s.ExpectRunners(3)
	s.expectRunning(first[1])
	s.expectRunning(first[2])

	s.SetLimits(world.Resources("runners", "4"))
	s.awaitRunning(jobs, 4)
	s.Must(s.Kube.Delete(t.Context(), s.Quota()))
	s.awaitRunning(jobs, 7)
	s.finishJobs()
}

func TestRoomThatWasGrantedAheadGoesToAnotherPool(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Replicas: map[world.Role]int{world.Score: 2}})
	s.CreateQuota(s.NewQuota(16, world.ShareFor("quiet"), world.ShareFor("linux")))
	s.CreatePool("quiet")
	s.CreatePool("linux")
	s.awaitRunning(s.QueueJobs("quiet", 1, 0), 1)
	if grants := s.Quota().Status.Grants; len(grants) != 1 || grants[0].Through < 2 {
		t.Fatalf("grants: %+v", grants)
	}
	s.awaitRunning(s.QueueJobs("linux", 18, 0), 15)
	s.finishJobs()
	s.expectPeak(16)
	s.ExpectRunners(19)

	s.Must(s.Kube.Delete(t.Context(), s.Pool("quiet")))
	s.Eventually("the deleted pool's grant to go", func() bool { return len(s.Quota().Status.Grants) == 1 })
}

func TestARunnerCostsItsPodAndItsJobsPod(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	quota := s.NewQuota(0)
	quota.Spec.Limits = world.Resources("cpu", "8")
	s.CreateQuota(quota)
	s.Must(s.Kube.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: s.named("startline-hooks")}))
	s.Must(s.Kube.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: s.named("hooks"), Data: map[string]string{
		"job.yaml": "spec:\n  containers:\n    - {name: $job, resources: {requests: {cpu: 3}}}\n",
	}}))
	withHooks := func(p *v1alpha1.RunnerPool) {
		p.Spec.ContainerMode = v1alpha1.ContainerModeKubernetes
		pod := &p.Spec.Template.Spec
		pod.Containers[0].Env = []corev1.EnvVar{{Name: "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE", Value: "/hooks/job.yaml"}}
		pod.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "hooks", MountPath: "/hooks"}}
		pod.Volumes = []corev1.Volume{{Name: "hooks", VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "hooks"}},
		}}}
	}
	s.CreatePool("linux", requesting("cpu", "500m"), withHooks)
	jobs := s.QueueJobs("linux", 4, 0)
	s.awaitRunning(jobs, 2)
	s.awaitTargetReason("linux", "2 waiting for quota fleet: cpu 7/8")

	// The running jobs keep the cost that they started with.
	s.UpdatePool("linux", requesting("cpu", "6"), withHooks)
	s.expectTrouble("QuotaTooSmall", "needs cpu 9", "at most 8")
	s.UpdatePool("linux", requesting("cpu", "1"), func(p *v1alpha1.RunnerPool) { p.Spec.ContainerMode = "" })
	s.awaitRunning(jobs, 3)
	s.awaitTargetReason("linux", "1 waiting for quota fleet: cpu 8/8")
	s.finishJobs()
}

func TestJobsSpillFromAPoolThatWaitsToOneWithRoom(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreateQuota(s.NewQuota(2, world.ShareFor("linux"), world.ShareFor("same-quota")))
	for i, name := range []string{"linux", "same-quota", "outside"} {
		s.CreatePool(name, func(p *v1alpha1.RunnerPool) {
			p.Spec.Labels, p.Spec.Priority = []string{"self-hosted", "linux"}, int32(-i)
		})
	}
	s.awaitRunning(s.QueueJobs("linux", 6, 0), 6)
	if outside := s.Monitor.Pool(s.Namespace, "outside").Runners; outside != 4 {
		t.Errorf("%d runners outside the quota, want 4", outside)
	}
	s.finishJobs()
}

func TestRunnersLeaveRoomInAResourceQuotaForTheirJobsPods(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.Must(s.Kube.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: s.named("startline-hooks")}))
	quota := &corev1.ResourceQuota{ObjectMeta: s.named("five"), Spec: corev1.ResourceQuotaSpec{Hard: world.Resources("pods", "5")}}
	s.Must(s.Kube.Create(t.Context(), quota))
	// No controller fills the status in here; admission then keeps it up as pods are made.
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: world.Resources("pods", "0")}
	s.Must(s.Kube.Status().Update(t.Context(), quota))
	s.CreatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.ContainerMode = v1alpha1.ContainerModeKubernetes })
	jobs := s.QueueJobs("linux", 5, 0)
	running := s.awaitRunning(jobs, 2)
	s.expectTrouble("QuotaExceeded", "five", "room for the pods of the runners' jobs")

	for _, job := range running {
		s.Pass(time.Minute)
		runner := s.GitHub.Job(job).RunnerName
		pod := &corev1.Pod{ObjectMeta: s.named(runner + "-workflow"), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "job", Image: "job"}}}}
		pod.Labels = map[string]string{"runner-pod": runner}
		s.Must(s.Kube.Create(t.Context(), pod))
	}
	if s.Pass(time.Minute); len(s.running(jobs)) != 2 {
		t.Errorf("%d jobs run, want 2", len(s.running(jobs)))
	}

	// A job's pod that exists is not counted a second time.
	s.Must(s.Kube.Get(t.Context(), client.ObjectKeyFromObject(quota), quota))
	quota.Spec.Hard = world.Resources("pods", "6")
	s.Must(s.Kube.Update(t.Context(), quota))
	quota.Status.Hard = quota.Spec.Hard
	s.Must(s.Kube.Status().Update(t.Context(), quota))
	s.within(3*time.Minute, "a third job to run", func() bool { return len(s.running(jobs)) == 3 })
}

func TestAScaleSetLearnsOfWaitingJobsAndGetsItsShare(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreateQuota(s.NewQuota(4, world.ShareFor("linux"), world.ShareFor("set")))
	s.CreatePool("linux")
	s.CreatePool("set", world.ScaleSet())
	borrowed := s.awaitRunning(s.QueueJobs("linux", 8, 0), 4)
	jobs := s.QueueJobs("set", 8, 0)
	s.awaitTargetReason("set", "5 waiting for quota fleet: runners 4/4, held by linux 4; next is set")

	s.GitHub.Finish(borrowed[0])
	s.GitHub.Finish(borrowed[1])
	s.awaitRunning(jobs, 2)
	s.finishJobs()
	s.expectPeak(4)
}
