package simnodes_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
)

// fixture is one namespace with one pod. Its clock stands still unless the test steps it.
type fixture struct {
	t         *testing.T
	namespace string
	core      typedcorev1.CoreV1Interface
	clock     *clocktesting.FakeClock
	github    *simgithub.Server
	nodes     *simnodes.Nodes
}

const podName = "runner"

func TestNodes(t *testing.T) {
	controlplane.SkipIfShort(t)
	cluster, err := controlplane.Start(controlplane.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	cases := map[string]func(*fixture){
		"late secret":     lateSecretWaitsForTheRetry,
		"touched pod":     touchEndsTheWait,
		"deletion":        deletionKillsTheJob,
		"other container": otherContainerKeepsThePodRunning,
		"held back":       podWaitsForNodeAndImage,
		"slow pull":       everyTryPullsAgain,
		"rejected":        behaviorGives(simnodes.Behavior{Rejected: "OutOfpods"}, "Failed OutOfpods"),
		"failing init":    behaviorGives(simnodes.Behavior{FailingInit: "init"}, "Failed PodInitializing"),
		"runtime error":   behaviorGives(simnodes.Behavior{CreateError: "PreCreateHookError"}, "Pending PreCreateHookError"),
		"eviction":        faultGives((*simnodes.Nodes).Evict, "Failed Evicted Error 143"),
		"out of memory":   faultGives((*simnodes.Nodes).OutOfMemory, "Failed OOMKilled 137"),
		"removed node":    faultGives((*simnodes.Nodes).RemoveNode, "gone"),
		"deleted by user": faultGives((*simnodes.Nodes).DeletePod, "gone"),
		"no command":      cannotStart(func(c *corev1.Container) { c.Command = nil }, "Succeeded Completed 0"),
		"no config":       cannotStart(func(c *corev1.Container) { c.Env = nil }, "Succeeded Completed 0"),
		"legacy image":    cannotStart(func(c *corev1.Container) { c.Image = "summerwind/actions-runner" }, "Failed StartError 128"),
		"root": cannotStart(func(c *corev1.Container) {
			c.SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(0))}
		}, "Failed Error 1"),
	}
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fixture{t: t, namespace: strings.ReplaceAll(name, " ", "-"), core: cluster.Client.CoreV1(), clock: clocktesting.NewFakeClock(time.Now())}
			f.must(cluster.CreateNamespace(t.Context(), f.namespace))
			f.github = simgithub.New(simgithub.Options{})
			t.Cleanup(f.github.Close)
			f.nodes = simnodes.New(simnodes.Config{Client: cluster.Client, Namespaces: []string{f.namespace}, Clock: f.clock, Run: f.github.Run})
			t.Cleanup(f.nodes.Stop)
			f.must(f.nodes.Start(t.Context()))
			run(f)
		})
	}
}

func lateSecretWaitsForTheRetry(f *fixture) {
	f.awaitSecondFailure()
	failedAt := f.clock.Now()
	f.createSecret()
	f.await("Running", time.Second)
	if waited := f.clock.Since(failedAt); waited < 10*time.Second {
		f.t.Errorf("started after %v, want at least 10s", waited)
	}
}

func touchEndsTheWait(f *fixture) {
	f.awaitSecondFailure()
	failedAt := f.clock.Now()
	f.createSecret()
	f.until("the pod to run", func() bool {
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"touched": "%d"}}}`, time.Now().UnixNano())
		_, err := f.core.Pods(f.namespace).Patch(f.t.Context(), podName, types.MergePatchType, patch, metav1.PatchOptions{})
		f.must(err)
		f.clock.Step(20 * time.Millisecond)
		return f.state() == "Running"
	})
	if waited := f.clock.Since(failedAt); waited >= 10*time.Second {
		f.t.Errorf("started after %v, want less than 10s", waited)
	}
}

func deletionKillsTheJob(f *fixture) {
	job := f.runJob(nil)
	f.must(f.core.Pods(f.namespace).Delete(f.t.Context(), podName, metav1.DeleteOptions{}))
	f.await("gone", 0)
	if !f.github.Job(job).Killed {
		f.t.Error("the job does not count as killed")
	}
}

func otherContainerKeepsThePodRunning(f *fixture) {
	f.github.Finish(f.runJob(func(spec *corev1.PodSpec) {
		spec.InitContainers = []corev1.Container{{Name: "init", Image: "busybox"}}
		spec.Containers = append(spec.Containers, corev1.Container{Name: "dind", Image: "docker:dind"})
	}))
	f.await("Running Completed 0", 0)
	f.must(f.core.Pods(f.namespace).Delete(f.t.Context(), podName, metav1.DeleteOptions{}))
	f.await("gone", 0)
}

func podWaitsForNodeAndImage(f *fixture) {
	f.nodes.Behave(simnodes.Always(simnodes.Behavior{Unschedulable: "no nodes"}))
	f.createSecret()
	f.createPod(nil)
	f.await("Pending Unschedulable", 0)
	f.nodes.Behave(simnodes.Always(simnodes.Behavior{ImagePullFails: true}))
	f.await("Pending ImagePullBackOff", 100*time.Millisecond)
	f.nodes.Behave(nil)
	f.await("Running", 0)
}

func everyTryPullsAgain(f *fixture) {
	const pull = time.Minute
	f.nodes.Behave(simnodes.Always(simnodes.Behavior{PullTime: pull}))
	created := f.clock.Now()
	f.createPod(nil)
	f.await("Pending CreateContainerConfigError", 2*time.Second)
	f.createSecret()
	f.await("Running", 2*time.Second)
	if waited := f.clock.Since(created); waited < 2*pull {
		f.t.Errorf("started after %v, want two pulls", waited)
	}
}

func behaviorGives(behavior simnodes.Behavior, want string) func(*fixture) {
	return func(f *fixture) {
		f.nodes.Behave(simnodes.Always(behavior))
		f.createSecret()
		f.createPod(func(spec *corev1.PodSpec) { spec.InitContainers = []corev1.Container{{Name: "init", Image: "busybox"}} })
		f.await(want, time.Second)
	}
}

func faultGives(fault func(*simnodes.Nodes, string, string) error, want string) func(*fixture) {
	return func(f *fixture) {
		job := f.runJob(nil)
		f.must(fault(f.nodes, f.namespace, podName))
		f.await(want, 0)
		f.until("the job to count as lost", func() bool { return f.github.Job(job).Lost })
	}
}

func cannotStart(change func(*corev1.Container), want string) func(*fixture) {
	return func(f *fixture) {
		f.createSecret()
		f.createPod(func(spec *corev1.PodSpec) { change(&spec.Containers[0]) })
		f.await(want, time.Second)
		if runner, _ := f.github.Runner(podName); !runner.OnlineAt.IsZero() {
			f.t.Error("the runner came online")
		}
	}
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// awaitSecondFailure returns with the kubelet in its long wait.
func (f *fixture) awaitSecondFailure() {
	f.createPod(nil)
	f.until("the first try", func() bool { return f.state() == "Pending ContainerCreating" && f.clock.HasWaiters() })
	f.until("the error to be reported", func() bool {
		if f.state() == "Pending CreateContainerConfigError" {
			return true
		}
		f.clock.Step(50 * time.Millisecond)
		return false
	})
	f.until("the second try", f.clock.HasWaiters)
}

func (f *fixture) createSecret() {
	_, config := f.github.Register(simgithub.RunnerSpec{Name: podName, Labels: []string{"linux"}})
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: podName}, StringData: map[string]string{"config": config}}
	_, err := f.core.Secrets(f.namespace).Create(f.t.Context(), secret, metav1.CreateOptions{})
	f.must(err)
}

func (f *fixture) createPod(change func(*corev1.PodSpec)) {
	config := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: podName}, Key: "config"}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: podName}, Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever,
		Containers: []corev1.Container{{
			Name: "runner", Image: "ghcr.io/actions/actions-runner", Command: []string{"/home/runner/run.sh"},
			Env: []corev1.EnvVar{{Name: simgithub.JITConfigVariable, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: config}}},
		}},
	}}
	if change != nil {
		change(&pod.Spec)
	}
	_, err := f.core.Pods(f.namespace).Create(f.t.Context(), pod, metav1.CreateOptions{})
	f.must(err)
}

func (f *fixture) runJob(change func(*corev1.PodSpec)) int64 {
	f.createSecret()
	f.createPod(change)
	f.await("Running", time.Second)
	job := f.github.Queue(simgithub.JobSpec{Labels: []string{"linux"}})
	f.until("the job to start", func() bool { return f.github.Job(job).State == simgithub.JobInProgress })
	return job
}

// state sums up the pod's phase, its reasons and the runner's exit code.
func (f *fixture) state() string {
	pod, err := f.core.Pods(f.namespace).Get(f.t.Context(), podName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "gone"
	}
	f.must(err)
	state := fmt.Sprint(pod.Status.Phase, " ", pod.Status.Reason, " ")
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled {
			state += condition.Reason
		}
	}
	for _, status := range pod.Status.ContainerStatuses {
		if waiting := status.State.Waiting; waiting != nil {
			state += waiting.Reason
		} else if ended := status.State.Terminated; ended != nil {
			state += fmt.Sprint(ended.Reason, " ", ended.ExitCode)
		}
	}
	return strings.Join(strings.Fields(state), " ")
}

// await steps the clock between looks.
func (f *fixture) await(want string, step time.Duration) {
	f.t.Helper()
	f.until("state "+want, func() bool {
		f.clock.Step(step)
		return f.state() == want
	})
}

func (f *fixture) until(what string, holds func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("timed out waiting for %s; the pod is %s", what, f.state())
		}
	}
}
