// Package simnodes plays the scheduler and the kubelet for some namespaces. It binds each pod to a
// node of its own, writes the statuses that a kubelet would, and runs the container named runner as
// a simulated runner program. A pod that GitHub's runner image could not start from fails as it
// would there. Other containers run until the pod is deleted, and init containers succeed
// unless a Behavior says otherwise.
//
// A container whose Secret is missing waits, and is tried again only after 10 to 15 s on the clock,
// or when the pod's labels or annotations change.
//
//	nodes.Behave(simnodes.Always(simnodes.Behavior{Unschedulable: "0/3 nodes are available"}))
//	nodes.Behave(simnodes.ForImage("runner:old", simnodes.Behavior{Runner: simgithub.RunnerProcess{Outdated: true}}))
//	nodes.Behave(nil) // healthy again; waiting pods go on
//	err := nodes.Evict(namespace, name)
package simnodes

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"startline.dev/startline/test/simgithub"
)

// Config describes the nodes.
type Config struct {
	Client     kubernetes.Interface
	Namespaces []string
	Clock      clock.Clock
	// Run is the runner program: simgithub.Server.Run.
	Run func(context.Context, simgithub.RunnerProcess) int
	// Output is what that program has printed: simgithub.Server.Output.
	Output func(simgithub.RunnerProcess) string
}

// Behavior is how a pod fares. The zero value starts it at once.
type Behavior struct {
	// Ignored leaves an unscheduled pod untouched, as if no scheduler ran.
	Ignored bool
	// Unschedulable, if set, is the scheduler's reason for giving the pod no node.
	Unschedulable string
	// Rejected, if set, is the reason for which the kubelet turns the pod away, such as OutOfpods.
	Rejected string
	// StartDelay is the time from getting a node to having a sandbox.
	StartDelay time.Duration
	// PullTime is how long the kubelet takes over the images before it looks for a Secret. With
	// imagePullPolicy Always every try takes that long, and the last try's error stays in the status meanwhile.
	PullTime time.Duration
	// ImagePullFails keeps the pod in ErrImagePull and ImagePullBackOff.
	ImagePullFails bool
	// FailingInit names an init container that exits with 1. That fails the pod, unless it is a
	// sidecar, which goes into CrashLoopBackOff.
	FailingInit string
	// CreateError, if set, is the reason for which the container runtime cannot make the runner's container.
	CreateError string
	// Output, if set, is all that the runner container prints, with $NAME filled in from its environment.
	Output string
	// CrashCode, if not 0, is the runner container's exit code after CrashAfter. It never connects.
	CrashCode  int
	CrashAfter time.Duration
	// Runner holds the switches of the runner program. Its config and Env come from the pod.
	Runner simgithub.RunnerProcess
}

// Rule chooses a pod's Behavior. It is called concurrently, at each step of the pod's start.
type Rule func(*corev1.Pod) Behavior

// Always gives every pod the same behaviour.
func Always(behavior Behavior) Rule { return func(*corev1.Pod) Behavior { return behavior } }

// ForImage gives a behaviour to the pods whose runner has this image. Others are healthy.
func ForImage(image string, behavior Behavior) Rule {
	return func(pod *corev1.Pod) Behavior {
		if runner := runnerContainer(pod); runner != nil && runner.Image == image {
			return behavior
		}
		return Behavior{}
	}
}

// Nodes is the scheduler and the kubelets. Its methods are safe for concurrent use.
type Nodes struct {
	config   Config
	alive    context.Context
	stop     context.CancelCauseFunc
	work     sync.WaitGroup
	secrets  map[string]cache.Store // by namespace
	kubelet  *httptest.Server
	logFault atomic.Int32
	calls    atomic.Int64

	mu      sync.Mutex
	rule    Rule
	workers map[types.NamespacedName]*worker
}

// New returns nodes that do nothing until Start.
func New(config Config) *Nodes {
	n := &Nodes{config: config, secrets: map[string]cache.Store{}, workers: map[types.NamespacedName]*worker{}}
	// client-go would log every call that is abandoned because its pod has gone.
	n.alive, n.stop = context.WithCancelCause(klog.NewContext(context.Background(), klog.Logger{}))
	n.startKubelet()
	return n
}

// Start begins to run pods, those that exist already included. Call it once.
func (n *Nodes) Start(ctx context.Context) error {
	var synced []cache.InformerSynced
	watch := func(namespace, resource string, kind runtime.Object, handler cache.ResourceEventHandler) cache.Store {
		store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ListerWatcher: cache.NewListWatchFromClient(n.config.Client.CoreV1().RESTClient(), resource, namespace, fields.Everything()),
			ObjectType:    kind,
			Handler:       handler,
		})
		n.work.Go(func() { informer.RunWithContext(n.alive) })
		synced = append(synced, informer.HasSynced)
		return store
	}
	for _, namespace := range n.config.Namespaces {
		n.secrets[namespace] = watch(namespace, "secrets", &corev1.Secret{}, cache.ResourceEventHandlerFuncs{})
	}
	for _, namespace := range n.config.Namespaces {
		watch(namespace, "pods", &corev1.Pod{}, cache.ResourceEventHandlerFuncs{
			AddFunc:    func(pod any) { n.observe(pod.(*corev1.Pod)) },
			UpdateFunc: func(_, pod any) { n.observe(pod.(*corev1.Pod)) },
			DeleteFunc: n.forget,
		})
	}
	if !cache.WaitForCacheSync(ctx.Done(), synced...) {
		return errors.New("the simulated nodes could not list pods and Secrets")
	}
	return nil
}

// Stop ends every container without a trace in the API, and without counting a job as killed.
func (n *Nodes) Stop() {
	n.stop(errStopped)
	n.work.Wait()
	n.kubelet.Close()
}

// Behave replaces the rule; nil makes every pod healthy. Pods that wait for a node or an image
// are looked at again at once. Containers that run already are not affected.
func (n *Nodes) Behave(rule Rule) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.rule = rule
	for _, w := range n.workers {
		signal(w.ruleChanged)
	}
}

// Busy reports whether a write to the API server is under way.
func (n *Nodes) Busy() bool { return n.calls.Load() > 0 }

func (n *Nodes) behavior(pod *corev1.Pod) Behavior {
	n.mu.Lock()
	rule := n.rule
	n.mu.Unlock()
	if rule == nil {
		return Behavior{}
	}
	return rule(pod)
}

func (n *Nodes) observe(pod *corev1.Pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	key := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
	w := n.workers[key]
	if w != nil && w.pod().UID != pod.UID {
		w.vanish()
		w = nil
	}
	if w == nil {
		w = newWorker(n, pod)
		n.workers[key] = w
		n.work.Go(w.run)
	}
	w.update(pod)
}

func (n *Nodes) forget(pod any) {
	name, err := cache.DeletionHandlingObjectToName(pod)
	if err != nil {
		panic(fmt.Sprintf("simnodes: the pod informer delivered %T", pod))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if w := n.workers[name.AsNamespacedName()]; w != nil {
		w.vanish()
		delete(n.workers, name.AsNamespacedName())
	}
}

func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
