package e2e_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

// poolKinds are the ways in which a pool hears of its jobs.
var poolKinds = map[string]func(*v1alpha1.RunnerPool){
	"webhooks":    func(*v1alpha1.RunnerPool) {},
	"a scale set": world.ScaleSet(),
}

func (s *scene) pod(name string) *corev1.Pod {
	s.t.Helper()
	pod := &corev1.Pod{}
	if !s.exists(name, pod) {
		s.t.Fatalf("there is no pod %s", name)
	}
	return pod
}

// drain starts kubectl drain on a pod's node, and gives a function that tells whether it has ended.
func (s *scene) drain(pod string) (ended func() bool) {
	s.t.Helper()
	assets, err := controlplane.Assets()
	s.Must(err)
	name := s.pod(pod).Spec.NodeName
	cmd := exec.CommandContext(s.t.Context(), filepath.Join(assets, "kubectl"), "--kubeconfig", s.Kubeconfig, "--cache-dir", s.t.TempDir(), "drain", name)
	done := make(chan struct{})
	var output []byte
	go func() {
		defer close(done)
		output, err = cmd.CombinedOutput()
	}()
	s.Eventually("the cordon", func() bool {
		node, err := s.ControlPlane.Client.CoreV1().Nodes().Get(s.t.Context(), name, metav1.GetOptions{})
		return err == nil && node.Spec.Unschedulable
	})
	return func() bool {
		select {
		case <-done:
			if err != nil {
				s.t.Fatalf("kubectl drain: %v\n%s", err, output)
			}
			return true
		default:
			return false
		}
	}
}

func (s *scene) evictable(pod string) bool {
	s.t.Helper()
	eviction := &policyv1.Eviction{ObjectMeta: s.named(pod), DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}}
	err := s.ControlPlane.Client.PolicyV1().RESTClient().Post().AbsPath("/api/v1/namespaces", s.Namespace, "pods", pod, "eviction").
		Body(eviction).MaxRetries(0).Do(s.t.Context()).Error()
	if !apierrors.IsTooManyRequests(err) {
		s.Must(err)
	}
	return err == nil
}

func (s *scene) awaitCountedBudget(pods int32) *policyv1.PodDisruptionBudget {
	s.t.Helper()
	budget := &policyv1.PodDisruptionBudget{}
	s.Eventually("the disruption controller to count the pods", func() bool {
		return s.exists("startline-linux", budget) && budget.Status.ObservedGeneration == budget.Generation && budget.Status.CurrentHealthy == pods
	})
	return budget
}

func TestDrainingANode(t *testing.T) {
	t.Parallel()
	cluster := world.PrivateControlPlane(t, controlplane.Options{ControllerManager: true})
	for kind, option := range poolKinds {
		t.Run("waits for a job and not for a standby, with "+kind, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{ControlPlane: cluster})
			s.CreatePool("linux", world.MinRunners(1), option)
			s.awaitIdle(1)
			job := s.startJob()
			idle := s.awaitIdle(1)[0]
			s.awaitCountedBudget(2)
			if s.evictable(job.RunnerName) || s.evictable(idle) {
				t.Fatal("a runner can be evicted")
			}

			busyNodeDrained, idleNodeDrained := s.drain(job.RunnerName), s.drain(idle)
			s.Sweep()
			s.Eventually("the standby's node to be drained", idleNodeDrained)
			s.goneWithin(0, idle)
			s.awaitIdle(1)
			s.expectRunning(job.ID)
			if busyNodeDrained() {
				t.Fatal("the drain did not wait for the job")
			}
			s.GitHub.Finish(job.ID)
			s.Eventually("the job's node to be drained", busyNodeDrained)
			s.awaitReadiness("Ready")
			s.ExpectRunners(3)
		})
	}
	t.Run("spares a job's own pod, unless the pool opts out", func(t *testing.T) {
		t.Parallel()
		s := newScene(t, world.Options{ControlPlane: cluster})
		s.Must(s.Kube.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: s.named("jobs")}))
		s.CreatePool("linux", world.Image("runner"), func(p *v1alpha1.RunnerPool) {
			p.Spec.ContainerMode, p.Spec.Template.Spec.ServiceAccountName = v1alpha1.ContainerModeKubernetes, "jobs"
		})
		runner := s.startJob().RunnerName
		// The hooks start a job's pod from the template.
		workflow := &corev1.Pod{}
		s.Must(yaml.Unmarshal([]byte(s.pod(runner).Annotations["startline.dev/hook-template"]), workflow))
		workflow.Namespace, workflow.Name, workflow.Spec = s.Namespace, runner+"-workflow", corev1.PodSpec{Containers: []corev1.Container{{Name: "job", Image: "job"}}}
		s.Must(s.Kube.Create(t.Context(), workflow))
		budget := s.awaitCountedBudget(2)
		if s.evictable(workflow.Name) {
			t.Error("the job's pod can be evicted")
		}

		s.Must(s.Kube.Delete(t.Context(), budget))
		s.Sweep()
		s.awaitCountedBudget(2)

		s.UpdatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.AllowEviction = true })
		s.Eventually("both pods to be evictable", func() bool { return s.evictable(runner) && s.evictable(workflow.Name) })
	})
}

func (s *scene) reruns() (paths []string) {
	for _, call := range s.GitHub.Calls() {
		if strings.Contains(call.Route, "/rerun") {
			paths = append(paths, filepath.Base(call.Route))
		}
	}
	return paths
}

// runningJob waits until the newest job of a name is a later one than the given, and runs.
func (s *scene) runningJob(name string, after int64) (job simgithub.Job) {
	s.t.Helper()
	s.within(15*time.Minute, "job "+name+" to run", func() bool {
		for _, candidate := range s.GitHub.Jobs() {
			if candidate.Name == name {
				job = candidate
			}
		}
		return job.ID > after && job.State == simgithub.JobInProgress
	})
	s.Eventually("its runner to be Busy", func() bool {
		return s.noted(job.RunnerName, "job") != "" && s.noted(job.RunnerName, "running-at") != ""
	})
	return job
}

func maxReruns(n int32) func(*v1alpha1.RunnerPool) {
	return func(p *v1alpha1.RunnerPool) { p.Spec.MaxReruns = n }
}

func TestAnInterruptedJobRunsAgainOnceEachTimeUpToTheLimit(t *testing.T) {
	t.Parallel()
	for kind, option := range poolKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{
				Replicas: map[world.Role]int{world.Reap: 2}, GitHub: simgithub.Options{Faults: simgithub.Faults{DeadRunnerHold: 3 * time.Minute}},
			})
			s.CreatePool("linux", maxReruns(3), option)
			job := s.startJob()
			for _, interrupt := range []func(namespace, name string) error{s.Nodes.Evict, s.Nodes.RemoveNode, s.Nodes.LoseNode} {
				runner := job.RunnerName
				s.Must(interrupt(s.Namespace, runner))
				s.within(15*time.Minute, "the runner to finish", func() bool { return s.noted(runner, "rerun") != "" })
				var copies sync.WaitGroup
				for range 6 {
					copies.Go(func() {
						_ = s.Publish(t.Context(), world.NewEvent(events.RunnerRetired, events.Ref{Namespace: s.Namespace, Name: runner}))
					})
				}
				copies.Wait()
				job = s.runningJob(job.Name, job.ID)
			}
			s.Must(s.Nodes.Evict(s.Namespace, job.RunnerName))
			s.within(3*time.Minute, "the limit to be reached", func() bool { return strings.Contains(s.noted(job.RunnerName, "rerun-message"), "maxReruns") })
			if got := s.reruns(); len(got) != 3 {
				t.Errorf("GitHub was asked for %v, want three re-runs", got)
			}
		})
	}
}

func TestOnlyInterruptedJobsRunAgainAndOnlyOnceTheirRunHasEnded(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux", maxReruns(1))
	s.CreatePool("plain")
	start := func(label, run, name, conclusion string) simgithub.Job {
		s.awaitJob(s.GitHub.Queue(simgithub.JobSpec{Labels: []string{"self-hosted", label}, Run: run, Name: name, Conclusion: conclusion}), simgithub.JobInProgress)
		return s.runningJob(name, 0)
	}
	s.Must(s.Nodes.Evict(s.Namespace, start("plain", "", "not opted in", "").RunnerName))
	s.Must(s.Nodes.OutOfMemory(s.Namespace, start("linux", "", "greedy", "").RunnerName))
	s.GitHub.Finish(start("linux", "", "wrong", "failure").ID)
	first, second, slow := start("linux", "matrix", "first", ""), start("linux", "matrix", "second", ""), start("linux", "matrix", "slow", "")
	s.Must(s.Nodes.Evict(s.Namespace, first.RunnerName))
	s.Must(s.Nodes.Evict(s.Namespace, second.RunnerName))
	// The jobs' records would be pruned by now.
	s.passSteps(3, 11*time.Minute)
	s.Settle()
	if got := s.reruns(); len(got) > 0 {
		t.Fatalf("GitHub was asked for %v", got)
	}

	s.GitHub.Finish(slow.ID)
	s.runningJob("first", slow.ID)
	s.runningJob("second", slow.ID)
	s.finishJobs()
	s.within(2*time.Minute, "both records to show it", func() bool {
		return s.noted(first.RunnerName, "rerun") == "Requested" && s.noted(second.RunnerName, "rerun") == "Requested"
	})
	if got := s.reruns(); !slices.Equal(got, []string{"rerun-failed-jobs"}) {
		t.Errorf("GitHub was asked for %v, want one attempt for both", got)
	}
}

func TestWhyNamesALostNodeAndAMissingPermissionToRunAgain(t *testing.T) {
	t.Parallel()
	for kind, option := range poolKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			u := newCLIUser(t, world.Options{})
			s := &scene{u.World, t}
			s.GitHub.AddToken(s.Token, simgithub.WithPermissions(simgithub.ManageRunners, simgithub.ReadActions))
			s.CreatePool("linux", maxReruns(1), option)
			job := s.startJob()
			s.Must(s.Nodes.LoseNode(s.Namespace, job.RunnerName))
			s.within(3*time.Minute, "the silence to be noted", func() bool { return s.noted(job.RunnerName, "interrupted-at") != "" })
			u.why(job.URL, "RunnerDied", "stopped answering")

			s.within(20*time.Minute, "the re-run to be refused", func() bool { return s.noted(job.RunnerName, "rerun") == "Declined" })
			u.why(job.URL, "RunnerDied", "stopped answering", "Actions: write")
		})
	}
}

func TestACrashLeavesItsLastOutputAndABoundedNumberOfPods(t *testing.T) {
	t.Parallel()
	for kind, option := range poolKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			u := newCLIUser(t, world.Options{})
			s := &scene{u.World, t}
			s.Nodes.Behave(simnodes.Always(simnodes.Behavior{CrashCode: 1, Output: "+ run.sh --jitconfig $" + simgithub.JITConfigVariable + "\nlibicu is missing\n"}))
			s.CreatePool("linux", option, func(p *v1alpha1.RunnerPool) { p.Spec.KeepFailedPods = &v1alpha1.KeepFailedPods{Count: 2} })
			job := s.GitHub.Job(s.queue())
			s.awaitReadiness("Crashed")
			u.expect(u.run("status"), 0, "--jitconfig [removed]", "libicu is missing")
			u.why(job.URL, "BackingOff", "--jitconfig [removed]", "libicu is missing")

			s.UpdatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.Paused = true })
			s.Eventually("two pods and no Secret or registration to be left", func() bool {
				return len(s.Pods()) == 2 && len(s.Secrets()) == 0 && len(s.GitHub.Runners()) == 0 && len(s.Runners(v1alpha1.RunnerFinished)) == len(s.Runners())
			})
			s.passSteps(2, 25*time.Minute)
			s.Settle()
			if pods := len(s.Pods()); pods != 2 {
				t.Fatalf("%d pods are left within the hour, want 2", pods)
			}
			s.Pass(11 * time.Minute)
			s.cleanWithin(time.Minute)
		})
	}
}
