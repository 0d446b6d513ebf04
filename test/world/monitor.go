package world

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cloudevents/sdk-go/v2/event"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

const (
	defaultMaxRunners = 100
	shortestSecret    = 16
)

// jitConfigPrefix starts every just-in-time config.
var jitConfigPrefix = base64.StdEncoding.EncodeToString([]byte(`{".runner":"`))

// Monitor watches an install all the time, and tells whether the promises hold. See Report.
type Monitor struct {
	install *Install
	changes atomic.Int64

	mu      sync.Mutex
	secrets [][]byte
	leaks   []string
	pools   map[types.NamespacedName]*PoolReport
	// all has the figures of each namespace's pools together.
	all     map[string]*PoolReport
	runners map[types.UID]struct{}
	// lostConfigs are the runners that were given up because their config never reached their pod.
	lostConfigs map[types.UID]struct{}
}

// PoolReport holds the highest figures that a pool has had.
type PoolReport struct {
	// MaxRunners is the highest limit that its spec or a schedule has named.
	MaxRunners int
	// PeakPods leaves out pods that are being deleted. PeakRunners counts records that hold a slot.
	PeakPods, PeakRunners int
	// Runners is the number of runners ever created.
	Runners int

	pods, slots int
}

func newMonitor(install *Install) *Monitor {
	m := &Monitor{
		install: install, pools: map[types.NamespacedName]*PoolReport{},
		runners: map[types.UID]struct{}{}, lostConfigs: map[types.UID]struct{}{},
	}
	m.all = map[string]*PoolReport{}
	m.Protect(jitConfigPrefix)
	return m
}

// Protect adds secrets that must never show in a log, event or record, plain or in base64. The default
// token, the webhook secret and every runner's config are protected from the start. Words too short
// to be told from ordinary text are ignored.
func (m *Monitor) Protect(secrets ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, secret := range secrets {
		if len(secret) < shortestSecret {
			continue
		}
		wholeGroups := secret[:len(secret)/3*3]
		m.secrets = append(m.secrets, []byte(secret), []byte(base64.StdEncoding.EncodeToString([]byte(wholeGroups))))
	}
}

// Pool returns the figures of one pool.
func (m *Monitor) Pool(namespace, name string) PoolReport {
	m.mu.Lock()
	defer m.mu.Unlock()
	return *m.pool(types.NamespacedName{Namespace: namespace, Name: name})
}

// AllPools returns the peaks of a namespace's pools together. Across namespaces, whose watches do not
// keep in step, there could be a false peak.
func (m *Monitor) AllPools(namespace string) PoolReport {
	m.mu.Lock()
	defer m.mu.Unlock()
	return *m.all[namespace]
}

// Runners returns the number of runners ever created, in all pools.
func (m *Monitor) Runners() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.runners)
}

// ResetPeaks starts the peaks again from the present counts.
func (m *Monitor) ResetPeaks() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, pool := range m.pools {
		pool.PeakPods, pool.PeakRunners = pool.pods, pool.slots
	}
}

func (m *Monitor) pool(name types.NamespacedName) *PoolReport {
	if m.pools[name] == nil {
		m.pools[name] = &PoolReport{}
	}
	return m.pools[name]
}

func (m *Monitor) inspectEvent(e *event.Event) {
	m.inspect("an event of type "+e.Type(), e.Data())
	m.inspect("the subject of an event of type "+e.Type(), []byte(e.Subject()))
}

func (m *Monitor) inspect(where string, content []byte) {
	m.mu.Lock()
	secrets := m.secrets
	m.mu.Unlock()
	if !slices.ContainsFunc(secrets, func(secret []byte) bool { return bytes.Contains(content, secret) }) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if leak := "a secret shows in " + where; !slices.Contains(m.leaks, leak) {
		m.leaks = append(m.leaks, leak)
	}
}

// watch follows pods, runners and pools until stop is called.
func (m *Monitor) watch(ctx context.Context) (stop func(), err error) {
	// client-go would log every watch that a restart of the API server breaks.
	alive, cancel := context.WithCancel(klog.NewContext(context.Background(), klog.Logger{}))
	var work sync.WaitGroup
	stop = func() { cancel(); work.Wait() }
	client, err := metadata.NewForConfig(m.install.ControlPlane.Config)
	if err != nil {
		return stop, err
	}
	var synced []cache.InformerSynced
	follow := func(source cache.ListerWatcher, kind runtime.Object, store *tally) {
		store.monitor, store.counted = m, map[types.UID]*PoolReport{}
		reflector := cache.NewReflector(source, kind, store, 0)
		work.Go(func() { reflector.RunWithContext(alive) })
		synced = append(synced, func() bool { return reflector.LastSyncResourceVersion() != "" })
	}
	for _, namespace := range m.install.RunnerNamespaces {
		all := &PoolReport{}
		m.all[namespace] = all
		pods := client.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(namespace)
		runners := client.Resource(v1alpha1.GroupVersion.WithResource("ephemeralrunners")).Namespace(namespace)
		pools := m.install.ControlPlane.Dynamic.Resource(v1alpha1.GroupVersion.WithResource("runnerpools")).Namespace(namespace)
		follow(listWatch(pods.List, pods.Watch), &metav1.PartialObjectMetadata{}, &tally{all: all, see: m.seePod, count: countPods})
		follow(listWatch(runners.List, runners.Watch), &metav1.PartialObjectMetadata{}, &tally{all: all, see: m.seeRunner, count: countSlots})
		follow(listWatch(pools.List, pools.Watch), &unstructured.Unstructured{}, &tally{see: m.seePool})
	}
	if !cache.WaitForCacheSync(ctx.Done(), synced...) {
		return stop, errors.New("the monitor could not list pods, runners and pools")
	}
	return stop, nil
}

func listWatch[List runtime.Object](
	list func(context.Context, metav1.ListOptions) (List, error),
	watch func(context.Context, metav1.ListOptions) (watch.Interface, error),
) cache.ListerWatcher {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return list(ctx, options)
		},
		WatchFuncWithContext: watch,
	}
}

func (m *Monitor) poolOf(object metav1.Object) *PoolReport {
	name, labelled := object.GetLabels()[v1alpha1.LabelPool]
	if !labelled {
		return nil
	}
	return m.pool(types.NamespacedName{Namespace: object.GetNamespace(), Name: name})
}

func (m *Monitor) seePod(pod metav1.Object) *PoolReport {
	if pod.GetDeletionTimestamp() != nil {
		return nil
	}
	return m.poolOf(pod)
}

func (m *Monitor) seeRunner(runner metav1.Object) *PoolReport {
	if runner.GetAnnotations()["startline.dev/reason"] == "Void" {
		return nil
	}
	pool := m.poolOf(runner)
	if _, known := m.runners[runner.GetUID()]; !known && pool != nil {
		m.runners[runner.GetUID()] = struct{}{}
		pool.Runners++
	}
	if runner.GetAnnotations()["startline.dev/reason"] == "RegistrationLost" {
		m.lostConfigs[runner.GetUID()] = struct{}{}
	}
	if runner.GetLabels()[v1alpha1.LabelPhase] == string(v1alpha1.RunnerFinished) {
		return nil
	}
	return pool
}

func (m *Monitor) seePool(object metav1.Object) *PoolReport {
	pool := m.pool(types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()})
	spec, _ := object.(*unstructured.Unstructured).Object["spec"].(map[string]any)
	limit, found := spec["maxRunners"].(int64)
	if !found {
		limit = defaultMaxRunners
	}
	pool.MaxRunners = max(pool.MaxRunners, int(limit))
	schedules, _ := spec["schedules"].([]any)
	for _, schedule := range schedules {
		limit, _ := schedule.(map[string]any)["maxRunners"].(int64)
		pool.MaxRunners = max(pool.MaxRunners, int(limit))
	}
	return nil
}

func countPods(pool *PoolReport, change int) {
	pool.pods += change
	pool.PeakPods = max(pool.PeakPods, pool.pods)
}

func countSlots(pool *PoolReport, change int) {
	pool.slots += change
	pool.PeakRunners = max(pool.PeakRunners, pool.slots)
}

// tally counts one resource by pool. An informer would not do: after a broken watch it reports new
// objects before deleted ones, which makes a false peak.
type tally struct {
	monitor *Monitor
	all     *PoolReport
	// see returns the pool that an object counts against, if any.
	see     func(metav1.Object) *PoolReport
	count   func(pool *PoolReport, change int)
	counted map[types.UID]*PoolReport
}

func (t *tally) Add(object any) error    { return t.apply(false, true, object) }
func (t *tally) Update(object any) error { return t.apply(false, true, object) }
func (t *tally) Delete(object any) error { return t.apply(false, false, object) }
func (t *tally) Resync() error           { return nil }

func (t *tally) Replace(objects []any, _ string) error { return t.apply(true, true, objects...) }

func (t *tally) apply(replace, exists bool, objects ...any) error {
	t.monitor.changes.Add(1)
	t.monitor.mu.Lock()
	defer t.monitor.mu.Unlock()
	if replace {
		for uid := range t.counted {
			t.uncount(uid)
		}
	}
	for _, item := range objects {
		object, err := meta.Accessor(item)
		if err != nil {
			return fmt.Errorf("monitor: %w", err)
		}
		t.uncount(object.GetUID())
		if pool := t.see(object); pool != nil && exists {
			t.counted[object.GetUID()] = pool
			t.count(pool, 1)
			t.count(t.all, 1)
		}
	}
	return nil
}

func (t *tally) uncount(uid types.UID) {
	if pool := t.counted[uid]; pool != nil {
		delete(t.counted, uid)
		t.count(pool, -1)
		t.count(t.all, -1)
	}
}
