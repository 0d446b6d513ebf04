package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

func offering(priority int32, labels ...string) world.PoolChange {
	return func(p *v1alpha1.RunnerPool) {
		p.Spec.Priority, p.Spec.Labels = priority, append([]string{"self-hosted"}, labels...)
	}
}

func pausedIs(paused bool) world.PoolChange {
	return func(p *v1alpha1.RunnerPool) { p.Spec.Paused = paused }
}

// awaitPlaced waits until a pool of the given name counts the job as its own.
func awaitPlaced(w *world.World, id int64, pool string) {
	w.Await(func() error {
		for _, job := range w.Jobs() {
			if job.Spec.ID == id && !strings.HasSuffix(job.Status.Pool, "/"+pool) {
				return fmt.Errorf("job %d is in pool %q, want %s", id, job.Status.Pool, pool)
			} else if job.Spec.ID == id {
				return nil
			}
		}
		return fmt.Errorf("job %d has no record", id)
	})
}

// expectRunsIn waits for the job to start, and checks whose runner it got.
func expectRunsIn(t *testing.T, w *world.World, id int64, pool string) {
	t.Helper()
	w.Eventually(fmt.Sprintf("job %d to start in %s", id, pool), func() bool { return w.GitHub.Job(id).State == simgithub.JobInProgress })
	if runner := w.GitHub.Job(id).RunnerName; !strings.HasPrefix(runner, pool+"-") {
		t.Fatalf("job %d runs on %s, want a runner of %s", id, runner, pool)
	}
}

func TestPoolsAreChosenByRoomPriorityLabelsAndName(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{ExtraNamespaces: 1})
	other := w.RunnerNamespaces[1]
	w.CreatePool("big", offering(0, "linux", "gpu"), world.MaxRunners(1))
	w.CreatePool("plain-b", offering(0, "linux"), world.MaxRunners(1))
	w.CreatePool(other+"/plain-a", offering(0, "linux"), world.MaxRunners(1))
	w.CreatePool(other+"/spot", offering(10, "linux", "spot", "cheap"), world.MaxRunners(1))
	w.CreatePool("api-only", offering(20, "linux"), func(p *v1alpha1.RunnerPool) { p.Spec.Repositories = []string{"api"} })

	for i, pool := range []string{"spot", "plain-a", "plain-b", "big"} {
		expectRunsIn(t, w, w.QueueJobs("LINUX", 1, 0)[0], pool)
		w.AwaitRunners(v1alpha1.RunnerBusy, i+1)
	}
	expectRunsIn(t, w, w.GitHub.Queue(simgithub.JobSpec{Repository: "api", Labels: []string{"linux"}}), "api-only")
	unserved := w.QueueJobs("windows", 1, 0)[0]
	w.ExpectRunners(5)

	for _, pod := range w.Pods() {
		if pool := pod.Labels[v1alpha1.LabelPool]; (pod.Namespace == other) != (pool == "spot" || pool == "plain-a") {
			t.Errorf("pod %s is in %s, which is not its pool's namespace", pod.Name, pod.Namespace)
		}
	}
	if jobs := w.Jobs(); len(jobs) != 5 {
		t.Errorf("%d jobs are on record, want the 5 that a pool covers", len(jobs))
	}
	w.GitHub.Cancel(unserved)
	w.GitHub.FinishAll()
	w.AwaitClean()
}

func TestARepositorysPoolServesOnlyThatRepository(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.URL = w.GitHubURL + "/acme/api" })
	foreign := w.GitHub.Queue(simgithub.JobSpec{Repository: "web", Labels: []string{"linux"}})
	expectRunsIn(t, w, w.GitHub.Queue(simgithub.JobSpec{Repository: "api", Labels: []string{"linux"}}), "linux")

	if scope := w.GitHub.Runners()[0].Scope; scope != "acme/api" {
		t.Errorf("the runner is registered in %s, want acme/api", scope)
	}
	w.ExpectRunners(1)
	w.GitHub.Cancel(foreign)
	w.GitHub.FinishAll()
	w.AwaitClean()
}

func TestTheRunnerOfAJobThatAForeignRunnerTookGoesAfterTheDelay(t *testing.T) {
	t.Parallel()
	const delay = 110 * time.Second
	w := world.New(t, world.Options{})
	w.CreatePool("linux", world.ScaleDownDelay(delay))
	w.GitHub.PauseAssignment()
	job := w.QueueJobs("linux", 1, 0)[0]
	awaitListening(w, 1)

	w.GitHub.AddForeignRunner(simgithub.RunnerSpec{Name: "desk", Labels: []string{"self-hosted", "linux"}})
	if !w.GitHub.Assign(job, "desk") {
		t.Fatal("the foreign runner could not take the job")
	}
	w.Settle()
	if idle := w.Runners(v1alpha1.RunnerIdle); len(idle) != 1 {
		t.Fatalf("%d runners are idle before the delay is over, want 1", len(idle))
	}

	w.Advance(delay)
	w.AwaitRunners(v1alpha1.RunnerFinished, 1)
	w.GitHub.FinishAll()
	w.AwaitClean()
	w.ExpectRunners(1)
}

func TestAGPUJobGetsAnotherRunnerWhenASmallJobTakesItsOwn(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("small", offering(0, "linux"))
	w.CreatePool("gpu", offering(0, "linux", "gpu"))
	w.GitHub.PauseAssignment()
	gpuJob := w.QueueJobs("gpu", 1, 0)[0]
	gpuRunner := awaitListening(w, 1)[0].Name
	smallJob := w.QueueJobs("linux", 1, 0)[0]
	awaitListening(w, 2)

	if !w.GitHub.Assign(smallJob, gpuRunner) {
		t.Fatal("the GPU runner could not take the small job")
	}
	w.GitHub.ResumeAssignment()
	expectRunsIn(t, w, gpuJob, "gpu")

	w.Advance(time.Minute)
	if gone := w.AwaitRunners(v1alpha1.RunnerFinished, 1)[0]; gone.Labels[v1alpha1.LabelPool] != "small" {
		t.Errorf("%s was removed, want the small pool's runner", gone.Name)
	}
	w.GitHub.FinishAll()
	w.AwaitClean()
	w.ExpectRunners(3)
}

func TestJobsSpillOverFromAPoolThatIsPausedOrDeleted(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("first", offering(2, "linux"))
	w.CreatePool("second", offering(1, "linux"))
	w.CreatePool("third", offering(0, "linux"))
	w.GitHub.PauseAssignment()
	older := w.QueueJobs("linux", 1, 0)[0]
	awaitPlaced(w, older, "first")
	awaitListening(w, 1)

	w.UpdatePool("first", pausedIs(true))
	awaitPlaced(w, older, "second")
	w.AwaitRunners(v1alpha1.RunnerFinished, 1)
	newer := w.QueueJobs("linux", 1, 0)[0]
	awaitListening(w, 2)

	w.Must(w.Kube.Delete(t.Context(), w.Pool("second")))
	w.AwaitRunners(v1alpha1.RunnerFinished, 3)
	w.GitHub.ResumeAssignment()
	expectRunsIn(t, w, older, "third")
	expectRunsIn(t, w, newer, "third")
	for _, job := range w.Jobs() {
		if job.Spec.ID == newer && !slices.Equal(job.Status.LeftPools, []string{w.Namespace + "/second"}) {
			t.Errorf("the newer job went by way of %v, and the first pool was paused by then", job.Status.LeftPools)
		}
	}
	w.ExpectRunners(5)
}

func TestAJobSpillsOverFromAFullPoolToOneThatIsCreatedLater(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("first", offering(10, "linux"), world.MaxRunners(1))
	expectRunsIn(t, w, w.QueueJobs("linux", 1, 0)[0], "first")
	waiting := w.QueueJobs("linux", 1, 0)[0]
	awaitPlaced(w, waiting, "first")

	w.CreatePool("second", offering(0, "linux"))
	expectRunsIn(t, w, waiting, "second")
	w.ExpectRunners(2)
}

func TestAJobNeverSpillsBack(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("first", offering(10, "linux"), world.MaxRunners(0))
	w.GitHub.PauseAssignment()
	job := w.QueueJobs("linux", 1, 0)[0]
	awaitPlaced(w, job, "first")
	w.CreatePool("second", offering(0, "linux", "large"), world.MaxRunners(1))
	runner := awaitListening(w, 1)[0].Name

	// Now the second pool is full, and the first has room.
	if large := w.QueueJobs("large", 1, 0)[0]; !w.GitHub.Assign(large, runner) {
		t.Fatal("the runner could not take the large job")
	}
	w.UpdatePool("first", world.MaxRunners(5))
	w.Sweep()
	w.ExpectRunners(1)

	w.GitHub.FinishAll()
	w.GitHub.ResumeAssignment()
	expectRunsIn(t, w, job, "second")
}

func TestAJobQueuedBeforeItsPoolExistedIsServed(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	job := w.QueueJobs("linux", 1, 0)[0]
	w.Settle()
	w.CreatePool("linux")

	w.Advance(time.Minute)
	w.Sweep()
	expectRunsIn(t, w, job, "linux")
}

func TestAPausedPoolFinishesItsJobsAndStartsNothing(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("linux", world.MinRunners(1), world.ScaleDownDelay(time.Hour))
	running := w.QueueJobs("linux", 1, 0)[0]
	busy := w.AwaitRunners(v1alpha1.RunnerBusy, 1)[0].Name
	awaitListening(w, 1)

	w.UpdatePool("linux", pausedIs(true))
	awaitReadyReason(w, "linux", "Paused")
	if pod := w.AwaitPods(1)[0]; pod.Name != busy {
		t.Errorf("the pod that stayed is %s, want %s", pod.Name, busy)
	}
	waiting := w.QueueJobs("linux", 1, 0)[0]
	w.GitHub.Finish(running)
	w.AwaitPods(0)
	w.ExpectRunners(2)

	w.UpdatePool("linux", pausedIs(false))
	expectRunsIn(t, w, waiting, "linux")
}
