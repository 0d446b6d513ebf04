package simnodes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/test/simclock"
)

const (
	// relist is how soon a sync follows a change. A real kubelet takes up to 2 s, which would hide
	// a late Secret more often.
	relist          = 100 * time.Millisecond
	configRetry     = 10 * time.Second
	firstPullRetry  = 10 * time.Second
	lastPullRetry   = 5 * time.Minute
	firstRestart    = 10 * time.Second
	lastRestart     = 5 * time.Minute
	firstMountRetry = 500 * time.Millisecond
	lastMountRetry  = 122 * time.Second
	nodeGrace       = 50 * time.Second
	nodeToleration  = 5 * time.Minute
)

// worker takes one pod through its life, in a goroutine of its own.
type worker struct {
	nodes  *Nodes
	latest atomic.Pointer[corev1.Pod]
	// The three contexts are nested: containers run, until the pod is deleted, until it is gone.
	running, undeleted, exists context.Context
	halt                       context.CancelCauseFunc
	markDeleted, markGone      context.CancelFunc
	touched, ruleChanged       chan struct{}
	bound, deletedByUser       atomic.Bool
	output                     atomic.Pointer[func() string]

	status  corev1.PodStatus
	written string
}

func newWorker(nodes *Nodes, pod *corev1.Pod) *worker {
	w := &worker{nodes: nodes, touched: make(chan struct{}, 1), ruleChanged: make(chan struct{}, 1)}
	w.latest.Store(pod)
	w.exists, w.markGone = context.WithCancel(nodes.alive)
	w.undeleted, w.markDeleted = context.WithCancel(w.exists)
	w.running, w.halt = context.WithCancelCause(w.undeleted)
	return w
}

func (w *worker) pod() *corev1.Pod { return w.latest.Load() }

func (w *worker) behavior() Behavior { return w.nodes.behavior(w.pod()) }

func (w *worker) update(pod *corev1.Pod) {
	before := w.latest.Swap(pod)
	if pod.DeletionTimestamp != nil {
		w.terminate()
	}
	if !maps.Equal(before.Annotations, pod.Annotations) || !maps.Equal(before.Labels, pod.Labels) {
		signal(w.touched)
	}
}

func (w *worker) terminate() {
	if w.deletedByUser.Load() {
		w.halt(errDeletedByUser)
	}
	w.halt(errDeleted)
	w.markDeleted()
}

func (w *worker) vanish() {
	w.terminate()
	w.markGone()
}

func (w *worker) run() {
	if !w.schedule() {
		return
	}
	if reason := w.behavior().Rejected; reason != "" {
		w.reject(reason)
	} else {
		w.startPod()
	}
	<-w.running.Done()
	switch cause := context.Cause(w.running); {
	case errors.Is(cause, errNodeLost):
		w.fallSilent()
		return
	case errors.Is(cause, errEvicted):
		w.reportEviction()
	}
	<-w.undeleted.Done()
	w.stopContainers()
	w.writeStatus()
	w.delete(new(int64(0)))
}

func (w *worker) startPod() {
	w.admit()
	if w.sleep(w.behavior().StartDelay, nil) && w.mountVolumes() && w.pullImages() && w.runInitContainers() {
		if env, ok := w.createContainers(); ok {
			w.runContainers(env)
		}
	}
}

func (w *worker) schedule() bool {
	for w.pod().Spec.NodeName == "" {
		switch behavior := w.behavior(); {
		case behavior.Ignored:
		case behavior.Unschedulable != "":
			w.setCondition(corev1.PodScheduled, false, corev1.PodReasonUnschedulable, behavior.Unschedulable)
			w.writeStatus()
		default:
			return w.bind()
		}
		select {
		case <-w.ruleChanged:
		case <-w.running.Done():
			return false
		}
	}
	w.bound.Store(true)
	return true
}

func (w *worker) bind() bool {
	pod := w.pod()
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: w.addNode()},
	}
	w.bound.Store(true)
	w.call(func(ctx context.Context) error {
		return w.nodes.config.Client.CoreV1().Pods(pod.Namespace).Bind(ctx, binding, metav1.CreateOptions{})
	})
	return w.exists.Err() == nil
}

func (w *worker) mountVolumes() bool {
	for retry := firstMountRetry; !w.volumesExist(); retry = min(2*retry, lastMountRetry) {
		w.publish(corev1.EventTypeWarning, "FailedMount", "MountVolume.SetUp failed: a Secret or ConfigMap was not found")
		if !w.sleep(retry, nil) {
			return false
		}
	}
	w.setCondition(corev1.PodReadyToStartContainers, true, "", "")
	return true
}

func (w *worker) pullImages() bool {
	for retry := firstPullRetry; w.behavior().ImagePullFails; retry = min(2*retry, lastPullRetry) {
		first := w.firstContainer()
		w.reportWaiting(first, "ErrImagePull", fmt.Sprintf("failed to pull and unpack image %q: not found", first.Image))
		if !w.sleep(relist, nil) {
			return false
		}
		w.reportWaiting(first, "ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q", first.Image))
		if !w.sleep(retry, w.ruleChanged) {
			return false
		}
	}
	return w.sleep(w.behavior().PullTime, nil)
}

// runInitContainers reports whether the pod gets past Behavior.FailingInit.
func (w *worker) runInitContainers() bool {
	containers := w.pod().Spec.InitContainers
	for retry := firstRestart; ; retry = min(2*retry, lastRestart) {
		failing := w.behavior().FailingInit
		at := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == failing })
		if at < 0 {
			return true
		}
		w.startInitContainers(containers[:at])
		status := w.containerStatus(failing)
		w.start(status)
		w.end(status, termination{code: 1})
		if containers[at].RestartPolicy == nil {
			w.status.Phase = corev1.PodFailed
			w.writeStatus()
			return false
		}
		w.writeStatus()
		if !w.sleep(relist, nil) {
			return false
		}
		status.LastTerminationState, status.RestartCount = status.State, status.RestartCount+1
		w.reportWaiting(&containers[at], "CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", retry, failing, describe(w.pod())))
		if !w.sleep(retry, w.ruleChanged) {
			return false
		}
	}
}

// describe names a pod as the kubelet's messages do.
func describe(pod *corev1.Pod) string {
	return fmt.Sprintf("%s_%s(%s)", pod.Name, pod.Namespace, pod.UID)
}

// createContainers waits until every container's environment can be built, and returns the runner's.
func (w *worker) createContainers() (env map[string]string, ok bool) {
	for first := true; ; first = false {
		select {
		case <-w.touched:
		default:
		}
		if !first && pullsAlways(w.pod()) && !w.sleep(w.behavior().PullTime, nil) {
			return nil, false
		}
		env, blocked, err := w.configure()
		reason := "CreateContainerConfigError"
		if refusal := w.behavior().CreateError; err == nil && refusal != "" {
			reason, blocked, err = refusal, runnerContainer(w.pod()), errors.New("the container runtime refused the container")
		}
		if err == nil {
			return env, true
		}
		// The sandbox's start brings a second sync, and only that one reports the first one's failure.
		if !first && !w.sleep(configRetry+rand.N(configRetry/2), w.touched) {
			return nil, false
		}
		if !w.sleep(relist, nil) {
			return nil, false
		}
		w.reportWaiting(blocked, reason, err.Error())
	}
}

func (w *worker) runContainers(env map[string]string) {
	w.startContainers()
	w.writeStatus()
	if runnerContainer(w.pod()) == nil {
		return
	}
	exit := w.runRunner(env)
	switch cause := context.Cause(w.running); {
	case errors.Is(cause, errNodeLost):
		return
	case errors.Is(cause, errOutOfMemory):
		exit = termination{code: exitKilled, reason: "OOMKilled"}
	case errors.Is(cause, errEvicted):
		w.endRunner(exit) // reportEviction writes it.
		return
	}
	w.endRunner(exit)
	w.writeStatus()
}

// fallSilent plays the node controller, which is all that speaks for a lost node.
func (w *worker) fallSilent() {
	if !simclock.Wait(w.exists, w.nodes.config.Clock, nodeGrace) {
		return
	}
	w.setCondition(corev1.PodReady, false, "", "")
	w.writeStatus()
	if simclock.Wait(w.exists, w.nodes.config.Clock, nodeToleration) {
		w.setCondition(corev1.DisruptionTarget, true, "DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint")
		w.writeStatus()
		w.delete(nil)
	}
}

// sleep waits for d or a signal, and reports whether the pod should still run.
func (w *worker) sleep(d time.Duration, interrupt <-chan struct{}) bool {
	if d <= 0 {
		return w.running.Err() == nil
	}
	timer := w.nodes.config.Clock.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C():
	case <-interrupt:
	case <-w.running.Done():
	}
	return w.running.Err() == nil
}
