package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

// crashStory is told again and again on one install. In each telling, each step has its first call
// that has not been broken yet broken, until a telling finds none.
type crashStory struct {
	name string
	// roles are those whose calls are broken. Each must turn out to make some.
	roles []world.Role
	// pool is made once. Without it the story makes its own.
	pool []world.PoolChange
	tell func(*crashRun)
}

var crashStories = []crashStory{
	{
		name:  "jobs run",
		roles: []world.Role{world.Source, world.Score, world.Provision, world.Reap},
		pool:  []world.PoolChange{world.MaxRunners(3)},
		tell:  crashJobsRun,
	},
	{
		name:  "an idle runner is retired",
		roles: []world.Role{world.Score, world.Provision, world.Reap},
		pool:  []world.PoolChange{world.MaxRunners(1), world.ScaleDownDelay(0)},
		tell:  crashSurplus,
	},
	{
		name:  "a job beats a removal",
		roles: []world.Role{world.Reap},
		pool:  []world.PoolChange{world.MaxRunners(2), world.ScaleDownDelay(0)},
		tell:  crashVeto,
	},
	{
		name:  "a scale set's jobs run",
		roles: []world.Role{world.Listen, world.Score, world.Provision, world.Reap},
		pool:  []world.PoolChange{world.ScaleSet(), world.MaxRunners(3)},
		tell:  crashSetJobRuns,
	},
	{name: "a scale set is made, changed and deleted", roles: []world.Role{world.Listen}, tell: crashSetLife},
	{name: "a pool is made and deleted", roles: []world.Role{world.Score, world.Provision}, tell: crashPoolLife},
	{
		name:  "sweep makes up for lost events",
		roles: []world.Role{world.Sweep},
		pool:  []world.PoolChange{world.MaxRunners(2)},
		tell:  crashSweeps,
	},
}

func TestThePromisesHoldAtEveryCrashPoint(t *testing.T) {
	t.Parallel()
	for _, story := range crashStories {
		t.Run(story.name, func(t *testing.T) {
			t.Parallel()
			r := newCrashRun(t, story.roles)
			if story.pool != nil {
				r.CreatePool(crashPool, story.pool...)
			}
			for _, mode := range []crashMode{callFails, replyIsLost, processIsKilled} {
				r.exhaust(mode, story.tell)
			}
		})
	}
}

func crashJobsRun(r *crashRun) {
	jobs := 1
	running := func() error { return r.has(crashCounts{busy: jobs}) }
	r.step("a job is queued", func() {
		r.QueueJobs(crashPool, 1, 0)
		// Promise 5: a runner that is stuck holds up no other, so a second job's starts with no sweep.
		if r.settle(running) != nil && r.fault() != nil && r.CountJobs(simgithub.JobInProgress) == 0 {
			r.QueueJobs(crashPool, 1, 0)
			jobs++
			r.Eventually("a job to start beside the fault", func() bool { return r.CountJobs(simgithub.JobInProgress) > 0 })
		}
		r.needed += jobs
	}, running)
	r.step("the job ends", func() { r.GitHub.FinishAll() }, r.isClean)
}

// crashSurplus has more jobs than its pool may have runners, so a replacement must wait for its slot.
func crashSurplus(r *crashRun) {
	var jobs []int64
	r.needed++
	r.GitHub.PauseAssignment()
	r.step("a runner starts at the cap", func() { jobs = r.QueueJobs(crashPool, 2, 0) },
		func() error { return r.has(crashCounts{idle: 1}) }, world.Provision)
	r.prepare(func() { r.GitHub.Cancel(jobs[0]) }, func() error { return nil })
	r.step("its job is cancelled", func() { r.GitHub.Cancel(jobs[1]) }, r.isClean, world.Score, world.Reap)
}

func crashVeto(r *crashRun) {
	var cancelled int64
	r.needed++
	r.GitHub.PauseAssignment()
	r.prepare(func() { cancelled = r.QueueJobs(crashPool, 1, 0)[0] }, func() error { return r.has(crashCounts{idle: 1}) })
	r.step("a runner with an unannounced job is retired", func() {
		r.GitHub.FilterDeliveries(func(d simgithub.Delivery) simgithub.Fate { return simgithub.Fate{Hold: d.JobID != cancelled} })
		if !r.GitHub.Assign(r.QueueJobs(crashPool, 1, 0)[0], r.GitHub.Runners()[0].Name) {
			r.t.Fatal("the idle runner did not take the job")
		}
		r.GitHub.Cancel(cancelled)
	}, func() error { return r.has(crashCounts{busy: 1}) })
	r.prepare(func() {
		r.GitHub.FilterDeliveries(nil)
		r.GitHub.ReleaseHeld()
		r.GitHub.FinishAll()
	}, r.isClean)
}

func crashPoolLife(r *crashRun) {
	ctx, pool := r.t.Context(), r.NewPool(crashPool, world.MaxRunners(2))
	r.needed++
	r.step("the pool is made", func() { r.Must(r.Kube.Create(ctx, pool)) }, func() error { return r.isCounted(0) })
	r.prepare(func() { r.QueueJobs(crashPool, 1, 0) }, func() error { return r.has(crashCounts{busy: 1}) })
	r.step("the pool is deleted", func() { r.Must(r.Kube.Delete(ctx, pool)) }, func() error { return r.isCounted(1) })
	r.step("the pool's last job ends", func() { r.GitHub.FinishAll() }, func() error {
		var pools v1alpha1.RunnerPoolList
		var anchors corev1.ConfigMapList
		r.Must(r.Kube.List(ctx, &pools, client.InNamespace(r.Namespace)))
		r.Must(r.Kube.List(ctx, &anchors, client.InNamespace(r.Namespace), client.HasLabels{v1alpha1.LabelPool}))
		if len(pools.Items)+len(anchors.Items) > 0 {
			return fmt.Errorf("%d pools and %d anchors are left", len(pools.Items), len(anchors.Items))
		}
		return r.isClean()
	})
}

func crashSetJobRuns(r *crashRun) {
	r.needed++
	r.prepare(func() {}, r.isListening)
	r.step("a job is assigned", func() { r.QueueJobs(crashPool, 1, 0) }, func() error { return r.has(crashCounts{busy: 1}) })
	r.step("the job ends", func() { r.GitHub.FinishAll() }, r.isClean)
}

func crashSetLife(r *crashRun) {
	ctx, pool := r.t.Context(), r.NewPool(crashPool, world.ScaleSet())
	r.step("the set is made", func() { r.Must(r.Kube.Create(ctx, pool)) }, r.isListening)
	r.step("its labels change", func() {
		r.Must(r.Kube.Patch(ctx, pool, client.RawPatch("application/merge-patch+json", []byte(`{"spec": {"labels": ["arm64"]}}`))))
	}, r.isListening)
	r.step("the set is deleted", func() { r.Must(r.Kube.Delete(ctx, pool)) }, func() error {
		if sets := r.GitHub.ScaleSets(); len(sets) > 0 || r.Kube.Get(ctx, client.ObjectKeyFromObject(pool), pool) == nil {
			return fmt.Errorf("the pool or one of %+v is left", sets)
		}
		return nil
	})
}

// isListening checks that GitHub has just one set, with the pool's labels, which listen has told its capacity.
func (r *crashRun) isListening() error {
	pool, sets := r.Pool(crashPool), r.GitHub.ScaleSets()
	if len(sets) != 1 || sets[0].ID != pool.ScaleSetID() || sets[0].Capacity == 0 || !slices.Contains(sets[0].Labels, pool.Spec.Labels[0]) {
		return fmt.Errorf("the pool has %+v, and GitHub %+v", pool.Status.ScaleSet, sets)
	}
	return nil
}

func crashSweeps(r *crashRun) {
	r.needed++
	r.GitHub.FilterDeliveries(func(d simgithub.Delivery) simgithub.Fate { return simgithub.Fate{Fail: d.Action != "in_progress"} })
	// Both sweeps make much the same calls, so they share their points.
	const step = "sweep runs"
	r.step(step, func() {
		r.QueueJobs(crashPool, 1, 0)
		r.sweep()
	}, func() error { return r.has(crashCounts{busy: 1}) })
	// This one finds an exit and a job's end that nobody announced, a stray registration, and old records.
	r.step(step, func() {
		r.Broker.SetSourcesDown(true)
		r.GitHub.FinishAll()
		r.Eventually("the runner to exit", func() bool {
			return !slices.ContainsFunc(r.Pods(), func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
		})
		r.GitHub.Register(simgithub.RunnerSpec{Name: r.Pods()[0].Name + "000"})
		r.Advance(16 * time.Minute)
		r.Broker.SetSourcesDown(false)
		r.sweep()
	}, func() error {
		if slices.ContainsFunc(r.Jobs(), func(job v1alpha1.WorkflowJob) bool { return job.Phase() != v1alpha1.JobDone }) {
			return errors.New("a job's record is still open")
		}
		return r.isClean()
	})
}

func TestReplacingEveryServiceInABurstLosesNothing(t *testing.T) {
	t.Parallel()
	for name, graceful := range map[string]bool{"an upgrade": true, "a kill": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newCrashRun(t, nil)
			r.CreatePool(crashPool)
			replace := r.Services.Replace
			if graceful {
				replace = r.Services.Roll
			}
			const jobsPerRole = 3
			roles := slices.DeleteFunc(r.Services.Roles(), func(role world.Role) bool { return role == world.Listen })
			early := r.QueueJobs(crashPool, len(roles), 0)
			r.await(func() error { return r.has(crashCounts{busy: len(early)}) })

			// A graceful stop waits for the timers that the replica holds, and so for the clock.
			var replacing errgroup.Group
			for n, role := range roles {
				r.whenAtWork(role, func() {
					r.QueueJobs(crashPool, jobsPerRole, 0)
					r.GitHub.Finish(early[n])
					if role == world.Sweep {
						go r.sweep()
					}
				})
				old := r.Services.Replicas(role)[0]
				replacing.Go(func() error { return replace(t.Context(), role) })
				r.Eventually("a new replica", func() bool {
					replicas := r.Services.Replicas(role)
					return len(replicas) == 1 && replicas[0] != old
				})
			}
			r.await(func() error { return r.has(crashCounts{busy: jobsPerRole * len(roles)}) })
			r.GitHub.FinishAll()
			r.await(r.isClean)
			r.Advance(time.Minute)
			r.Must(replacing.Wait())

			lost := r.lostConfigs()
			if graceful && lost > 0 {
				t.Errorf("%d configs were lost in a graceful shutdown", lost)
			}
			r.ExpectRunners(len(r.GitHub.Jobs()) + lost)
		})
	}
}

// whenAtWork acts, and returns as soon as a role makes a call. For provision that is a registration.
func (r *crashRun) whenAtWork(role world.Role, act func()) {
	calling := make(chan struct{})
	signal := sync.OnceFunc(func() { close(calling) })
	r.Services.Intercept(role, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if role != world.Provision || strings.HasSuffix(request.URL.Path, "/generate-jitconfig") {
			signal()
		}
		return next.RoundTrip(request)
	})
	act()
	select {
	case <-calling:
	case <-time.After(world.Timeout):
		r.t.Fatalf("%s made no call", role)
	}
}
