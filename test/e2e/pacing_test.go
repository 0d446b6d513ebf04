package e2e_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/simbroker"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

// pacedWorld has a GitHub that allows so many writes a minute, and services that expect so many.
func pacedWorld(t *testing.T, allowed, expected int) *world.World {
	const pointsPerWrite = 5
	return world.New(t, world.Options{WritesPerMinute: expected, GitHub: simgithub.Options{Limits: simgithub.Limits{PointsPerMinute: allowed * pointsPerWrite}}})
}

// sharingTheLoad adds a credential for each name, with a quota of its own, and gives them to a pool.
func sharingTheLoad(w *world.World, names ...string) world.PoolChange {
	for _, name := range names {
		w.GitHub.AddToken(sharedLoadToken(name))
		w.SetCredential(name, map[string]string{"github_token": sharedLoadToken(name)})
	}
	return func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.Credentials = names }
}

func sharedLoadToken(credential string) string { return "ghp_sharedLoadOfCredential_" + credential }

// awaitBacklog waits until provision has seen to every runner, and all but those that wait run jobs.
// Settle would take long here, because score holds the events of pods that miss their Secrets.
func awaitBacklog(w *world.World, running, waiting int) {
	w.Eventually("provision to answer for every runner", func() bool {
		return len(slices.DeleteFunc(w.Broker.Deliveries(string(world.Provision)), func(d simbroker.Delivery) bool {
			return d.Event.Type() != events.RunnerRequested || !d.Succeeded()
		})) >= running+waiting
	})
	w.AwaitPods(running + waiting)
	w.AwaitJobs(simgithub.JobInProgress, running)
	w.AwaitRunners(v1alpha1.RunnerRequested, waiting)
}

func limitedCalls(w *world.World) int {
	return len(slices.DeleteFunc(w.GitHub.Calls(), func(c simgithub.Call) bool { return !c.Limited }))
}

func TestABurstGetsItsPodsAtOnceAndRegistersAsTheBudgetReturns(t *testing.T) {
	t.Parallel()
	const budget, burst = 6, 15
	w := pacedWorld(t, budget, budget)
	w.CreatePool("large")
	w.CreatePool("small")

	w.QueueJobs("large", burst, 0)
	awaitBacklog(w, budget, burst-budget)
	late := w.QueueJobs("small", 1, 0)[0]
	awaitBacklog(w, budget, burst+1-budget)
	w.Eventually("every pod to have a node", func() bool {
		return !slices.ContainsFunc(w.Pods(), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
	})

	w.Advance(time.Minute)
	awaitBacklog(w, 2*budget, burst+1-2*budget)
	if job := w.GitHub.Job(late); job.State != simgithub.JobInProgress {
		t.Errorf("the small pool's job is %s, behind the large pool's", job.State)
	}

	w.Advance(time.Minute)
	w.AwaitJobs(simgithub.JobInProgress, burst+1)
	w.ExpectRunners(burst + 1)
	if refused := limitedCalls(w); refused > 0 {
		t.Errorf("GitHub refused %d calls", refused)
	}
	if requested := len(w.Broker.Events(events.RunnerRequested)); requested != burst+1 {
		t.Errorf("%d runner.requested events, want one for each of %d runners", requested, burst+1)
	}
	// One for each new pool, and a few for each minute of waiting.
	if due := len(w.Broker.Events(events.RegistrationDue)); due > 10 {
		t.Errorf("%d registration.due events in two minutes", due)
	}
}

func TestCredentialsMultiplyTheRateAndAnUnusableOneIsSkipped(t *testing.T) {
	t.Parallel()
	const budget = 3
	w := pacedWorld(t, budget, budget)
	w.CreatePool("linux", sharingTheLoad(w, "revoked", "limited", "a", "b"))
	awaitReadyReason(w, "linux", "Ready")
	w.GitHub.RevokeToken(sharedLoadToken("revoked"))
	w.GitHub.Throttle(sharedLoadToken("limited"), time.Hour)

	w.QueueJobs("linux", 3*budget, 0)
	awaitBacklog(w, 2*budget, budget)

	w.Advance(time.Minute)
	w.AwaitJobs(simgithub.JobInProgress, 3*budget)
	w.ExpectRunners(3 * budget)
	awaitReadyReason(w, "linux", "Ready")
}

func TestThePaceDropsWhenGitHubRefusesEarly(t *testing.T) {
	t.Parallel()
	const allowed = 4
	w := pacedWorld(t, allowed, 3*allowed)
	w.CreatePool("linux")
	for i := range allowed {
		w.QueueJobs("linux", 1, 0)
		w.AwaitJobs(simgithub.JobInProgress, i+1)
	}
	w.QueueJobs("linux", 1, 0)
	awaitReadyReason(w, "linux", "RateLimited")
	w.QueueJobs("linux", allowed+1, 0)
	awaitBacklog(w, allowed, allowed+2)

	w.Advance(62 * time.Second)
	awaitBacklog(w, 2*allowed, 2)
	w.Advance(62 * time.Second)
	w.AwaitJobs(simgithub.JobInProgress, 2*allowed+2)
	if refused := limitedCalls(w); refused != 1 {
		t.Errorf("GitHub refused %d calls, want only the first that was too many", refused)
	}
}

func TestRetryAfterIsObeyedByEveryServiceAndAcrossARestart(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("standby", world.MinRunners(1), world.ScaleDownDelay(0))
	w.CreatePool("linux")
	awaitListening(w, 1)
	awaitReadyReason(w, "linux", "Ready")
	w.GitHub.Throttle(w.Token, 10*time.Minute)
	w.Nodes.Behave(simnodes.Always(simnodes.Behavior{Ignored: true}))

	job := w.QueueJobs("linux", 1, 0)[0]
	awaitReadyReason(w, "linux", "RateLimited")
	w.Settle()
	calls := len(w.GitHub.Calls())
	w.Must(w.Services.Replace(t.Context(), world.Provision))
	w.UpdatePool("standby", world.MinRunners(0))
	w.QueueJobs("linux", 1, 0)
	w.AwaitPods(3)
	w.Advance(5 * time.Minute)
	w.Sweep()
	w.Settle()
	if early := w.GitHub.Calls()[calls:]; len(early) > 0 {
		t.Errorf("GitHub was called before Retry-After: %+v", early)
	}

	w.Nodes.Behave(nil)
	w.Advance(6 * time.Minute)
	w.Sweep()
	expectRunsIn(t, w, job, "linux")
	w.AwaitJobs(simgithub.JobInProgress, 2)
	if gone := w.AwaitRunners(v1alpha1.RunnerFinished, 1)[0].Name; !strings.HasPrefix(gone, "standby-") {
		t.Errorf("%s was removed, want the standby runner", gone)
	}
	awaitReadyReason(w, "linux", "Ready")
}

func TestPendingPodsThatAreNoLongerNeededGoAtOnceUnlessRegistered(t *testing.T) {
	t.Parallel()
	const delay = 110 * time.Second
	w := pacedWorld(t, 100, 1)
	w.Nodes.Behave(simnodes.Always(simnodes.Behavior{Unschedulable: "0/3 nodes are available"}))
	w.CreatePool("linux", world.ScaleDownDelay(delay))
	jobs := w.QueueJobs("linux", 4, 0)
	w.AwaitPods(4)
	registered := w.AwaitRunners(v1alpha1.RunnerStarting, 1)[0].Name

	for _, job := range jobs {
		w.GitHub.Cancel(job)
	}
	w.AwaitRunners(v1alpha1.RunnerFinished, 3)
	if pod := w.AwaitPods(1)[0]; pod.Name != registered {
		t.Errorf("the pod that stayed is %s, want %s", pod.Name, registered)
	}

	w.Advance(delay)
	w.AwaitClean()
	w.ExpectRunners(4)
}
