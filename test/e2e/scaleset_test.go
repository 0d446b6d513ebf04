package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

// setWorld is an install with no webhook, whose pool linux is a scale set.
type setWorld struct {
	*world.World
	t *testing.T
}

type setFaults = simgithub.ScaleSetFaults

func newSetWorld(t *testing.T, faults setFaults) setWorld {
	t.Parallel()
	return setWorld{world.New(t, world.Options{NoWebhook: true, GitHub: simgithub.Options{Faults: simgithub.Faults{ScaleSets: faults}}}), t}
}

func (w setWorld) listen(changes ...world.PoolChange) simgithub.ScaleSet {
	w.t.Helper()
	w.CreatePool("linux", append(changes, world.ScaleSet())...)
	return w.AwaitListening("linux")
}

func (w setWorld) setFaults(faults setFaults) {
	w.GitHub.UpdateFaults(func(f *simgithub.Faults) { f.ScaleSets = faults })
}

func (w setWorld) passUntilRunning(n int) time.Duration {
	w.t.Helper()
	return w.PassUntil(fmt.Sprint(n, " jobs to run"), time.Second, func() bool { return w.CountJobs(simgithub.JobInProgress) == n })
}

// finish ends the running jobs, and waits until nothing is left and no job's record is open.
func (w setWorld) finish() {
	w.t.Helper()
	w.GitHub.FinishAll()
	took := w.PassUntil("the pool to empty", 5*time.Second, func() bool {
		left, err := w.Monitor.Leftovers(w.t.Context())
		return err == nil && len(left)+len(w.Monitor.Unfinished()) == 0 &&
			!slices.ContainsFunc(w.Jobs(), func(job v1alpha1.WorkflowJob) bool { return job.Phase() != v1alpha1.JobDone })
	})
	// After ten minutes, records are pruned whatever they say.
	if took > 8*time.Minute {
		w.t.Errorf("the pool took %s to empty", took)
	}
}

// serve runs n more jobs, and checks that each job so far has cost one runner.
func (w setWorld) serve(n int) {
	w.t.Helper()
	w.QueueJobs("linux", n, 0)
	w.passUntilRunning(n)
	w.finish()
	w.ExpectRunners(len(w.GitHub.Jobs()))
}

func (w setWorld) passUntilReason(reason string) (message string) {
	w.t.Helper()
	w.PassUntil("the pool to say "+reason, 2*time.Second, func() bool {
		ready := meta.FindStatusCondition(w.Pool("linux").Status.Conditions, v1alpha1.ConditionReady)
		if ready != nil {
			message = ready.Message
		}
		return ready != nil && ready.Reason == reason
	})
	return message
}

func (w setWorld) deletePool() {
	w.t.Helper()
	w.Must(w.Kube.Delete(w.t.Context(), w.NewPool("linux")))
}

func (w setWorld) passUntilPoolIsGone() {
	w.t.Helper()
	pool := w.NewPool("linux")
	w.PassUntil("the pool to go", 2*time.Second, func() bool {
		return apierrors.IsNotFound(w.Kube.Get(w.t.Context(), client.ObjectKeyFromObject(pool), pool))
	})
}

func (w setWorld) set(name string) simgithub.ScaleSet {
	set, _ := w.GitHub.ScaleSet(name)
	return set
}

func TestAScaleSetRunsJobsWithNoWebhook(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]world.Options{
		"github.com":        {},
		"Enterprise Server": {GitHub: simgithub.Options{Faults: simgithub.Faults{ScaleSets: setFaults{Offers: true, NoJobID: true}}}},
		"one function":      {Topology: world.AllInOne},
		"standalone":        {Topology: world.StandaloneOnly, Replicas: map[world.Role]int{world.Standalone: 2}},
		"cold functions":    {Cold: []world.Role{world.Score, world.Provision, world.Reap, world.Sweep}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options.NoWebhook = true
			w := setWorld{world.New(t, options), t}
			if set := w.listen(world.MaxRunners(3)); set.Capacity != 3 || !slices.Equal(set.Labels, []string{"linux", "self-hosted"}) {
				t.Errorf("the set is %+v", set)
			}
			w.QueueJobs("linux", 5, 0)
			w.passUntilRunning(3)
			w.GitHub.FinishAll()
			w.passUntilRunning(2)
			w.finish()
			w.ExpectRunners(5)
			for _, job := range w.Jobs() {
				if job.Status.Conclusion != "success" || job.Status.Runner == "" || job.Spec.Repository != "acme/web" {
					t.Errorf("a job's record has %+v and %+v", job.Spec, job.Status)
				}
			}
			if len(w.Jobs()) != 5 {
				t.Errorf("%d jobs have records, want 5", len(w.Jobs()))
			}
		})
	}
}

func TestAScaleSetServesEveryScopeAndGroup(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		scope, group string
		repositories []string
	}{
		"a repository":        {scope: "acme/web"},
		"an enterprise":       {scope: "enterprises/acme-corp"},
		"a named group":       {scope: "acme", group: "deploy"},
		"listed repositories": {scope: "acme", repositories: []string{"web"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSetWorld(t, setFaults{})
			w.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: "deploy", Selected: []string{"web"}})
			set := w.listen(func(p *v1alpha1.RunnerPool) {
				p.Spec.GitHub.URL, p.Spec.GitHub.RunnerGroup, p.Spec.Repositories = w.GitHubURL+"/"+c.scope, c.group, c.repositories
			})
			w.serve(1)
			if set.Scope != c.scope {
				t.Errorf("the set is in %s", set.Scope)
			}
			if name != "an enterprise" {
				w.GitHub.Queue(simgithub.JobSpec{Repository: "api", Labels: []string{"linux"}})
				if assigned := w.set("linux").Assigned; assigned > 0 {
					t.Error("the set was given another repository's job")
				}
			}
			w.deletePool()
			w.passUntilPoolIsGone()
			if left := w.GitHub.ScaleSets(); len(left) > 0 {
				t.Errorf("%+v is left", left)
			}
		})
	}
}

func TestIdleScaleSetsCostNoEventAndNoWriteButLeases(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	w.listen()
	w.CreatePool("other", world.ScaleSet())
	w.AwaitListening("other")
	w.serve(1)
	for range 40 {
		w.Advance(time.Second)
		time.Sleep(10 * time.Millisecond)
	}
	w.Settle()
	var polls atomic.Int64
	w.Services.Intercept(world.Listen, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		switch path := request.URL.Path; {
		case world.IsPoll(request):
			polls.Add(1)
		case request.Header.Get("Ce-Type") != "":
			t.Errorf("listen sent %s", request.Header.Get("Ce-Type"))
		case request.Method != http.MethodGet && strings.Contains(path, "/namespaces/") && !strings.Contains(path, "/leases"):
			t.Errorf("listen wrote to %s", path)
		}
		return next.RoundTrip(request)
	})
	w.PassUntil("ten polls", 10*time.Second, func() bool { return polls.Load() >= 10 })
}

func TestAPausedScaleSetLeavesItsJobsToAnother(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	w.listen()
	w.UpdatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.Paused = true })
	w.Eventually("a capacity of 0", func() bool { return w.set("linux").Capacity == 0 })
	w.CreatePool("other", world.ScaleSet(), func(p *v1alpha1.RunnerPool) { p.Spec.Labels = []string{"self-hosted", "linux"} })
	w.serve(3)
	if got := w.Monitor.Pool(w.Namespace, "other").Runners; got != 3 {
		t.Errorf("the other pool ran %d jobs, want 3", got)
	}
}

func TestSettingsThatCannotHoldForAScaleSetAreRefused(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	for field, change := range map[string]world.PoolChange{
		"priority":            func(p *v1alpha1.RunnerPool) { p.Spec.Priority = 5 },
		"acceptUnlabeledJobs": func(p *v1alpha1.RunnerPool) { p.Spec.AcceptUnlabeledJobs = true },
		"searchRepositories":  func(p *v1alpha1.RunnerPool) { p.Spec.SearchRepositories = []string{"web"} },
		"repositoryNames": func(p *v1alpha1.RunnerPool) {
			p.Spec.Metrics = []v1alpha1.Metric{{Type: v1alpha1.MetricQueue, RepositoryNames: []string{"web"}}}
		},
	} {
		err := w.Kube.Create(t.Context(), w.NewPool("linux", world.ScaleSet(), change))
		if err == nil || !strings.Contains(err.Error(), field) || !strings.Contains(err.Error(), "cannot hold for a scale set") {
			t.Errorf("%s: got %v", field, err)
		}
	}
	w.CreatePool("linux", world.ScaleSet())
	w.CreatePool("hooked")
	for name, patch := range map[string]string{"linux": `null`, "hooked": `{}`} {
		for _, value := range []string{patch, `{"name": "other"}`} {
			err := w.Kube.Patch(t.Context(), w.NewPool(name), client.RawPatch("application/merge-patch+json", []byte(`{"spec": {"github": {"scaleSet": `+value+`}}}`)))
			if err == nil || !strings.Contains(err.Error(), "immutable") {
				t.Errorf("setting %s's scaleSet to %s gave %v", name, value, err)
			}
		}
	}
}
