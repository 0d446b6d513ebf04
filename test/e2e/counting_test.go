package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/simbroker"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

// awaitListening waits until n of startline's runners could take a job, by both GitHub's account and its own.
func awaitListening(w *world.World, n int) []v1alpha1.EphemeralRunner {
	w.Await(func() error {
		listening := slices.DeleteFunc(w.GitHub.Runners(), func(r simgithub.Runner) bool { return r.Foreign || !r.Online || r.Busy })
		if len(listening) != n {
			return fmt.Errorf("%d runners are online and idle, want %d", len(listening), n)
		}
		return nil
	})
	return w.AwaitRunners(v1alpha1.RunnerIdle, n)
}

func awaitReadyReason(w *world.World, pool, reason string) {
	w.Await(func() error {
		ready := meta.FindStatusCondition(w.Pool(pool).Status.Conditions, v1alpha1.ConditionReady)
		if ready == nil || ready.Reason != reason {
			return fmt.Errorf("pool %s has the condition %+v, want the reason %s", pool, ready, reason)
		}
		return nil
	})
}

func TestAStandbyRunnerIsNeverSwapped(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("linux", world.MinRunners(1), world.ScaleDownDelay(0))
	awaitListening(w, 1)

	jobs := w.QueueJobs("linux", 2, 0)
	w.AwaitRunners(v1alpha1.RunnerBusy, 2)
	standby := awaitListening(w, 1)[0].Name
	for i, job := range jobs {
		w.GitHub.Finish(job)
		w.AwaitRunners(v1alpha1.RunnerFinished, i+1)
		w.ExpectRunners(3)
	}

	if pods := w.Pods(); len(pods) != 1 || pods[0].Name != standby {
		t.Errorf("%d pods are left, want only that of %s", len(pods), standby)
	}
}

func TestReplicasAndDuplicatesNeitherPassTheCapNorWasteARunner(t *testing.T) {
	t.Parallel()
	const jobs, limit = 50, 10
	w := world.New(t, world.Options{Replicas: map[world.Role]int{world.Source: 3, world.Score: 3, world.Provision: 3, world.Reap: 3, world.Sweep: 3}})
	w.Broker.SetFaults(simbroker.Faults{Copies: 3, MaxDelay: 20 * time.Millisecond})
	w.CreatePool("linux", world.MaxRunners(limit))

	w.QueueJobs("linux", jobs, 0)
	w.AwaitJobs(simgithub.JobInProgress, limit)
	w.Eventually("every job to run", func() bool {
		w.GitHub.FinishAll()
		return w.CountJobs(simgithub.JobCompleted) == jobs
	})
	w.AwaitClean()

	if runners, registered := w.Monitor.Runners(), w.GitHub.Registrations(); runners != jobs || registered != jobs {
		t.Errorf("%d runners were created and %d registered, want %d", runners, registered, jobs)
	}
	if peak := w.Monitor.Pool(w.Namespace, "linux").PeakPods; peak != limit {
		t.Errorf("the pool peaked at %d pods, want %d", peak, limit)
	}
}

func TestJobsRunWithEveryFunctionStartedColdForEachEvent(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{Cold: []world.Role{world.Score, world.Provision, world.Reap}})
	w.CreatePool("linux", world.MaxRunners(2))

	w.QueueJobs("linux", 4, 100*time.Millisecond)
	w.AwaitClean()
	w.ExpectRunners(4)
}

func TestAnIdleInstallWakesOnlySweep(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("empty")
	w.CreatePool("standby", world.MinRunners(1))
	awaitListening(w, 1)
	w.Eventually("the pool's status to show its runner", func() bool { return w.Pool("standby").Status.Idle == 1 })
	awaitReadyReason(w, "empty", "Ready")
	// The first sweep notes that the runner is online, and raises the pool's floor past it.
	w.Advance(11 * time.Minute)
	w.Sweep()
	w.Settle()

	before := w.Broker.Accepted() - len(w.Broker.Events(events.Ping))
	for _, pause := range []time.Duration{time.Minute, time.Minute, 11 * time.Minute, time.Hour} {
		w.Advance(pause)
		w.Sweep()
	}
	w.Settle()
	if after := w.Broker.Accepted() - len(w.Broker.Events(events.Ping)); after != before {
		t.Errorf("%d events were sent in an idle hour; the last: %v", after-before, w.Broker.Events()[w.Broker.Accepted()-1])
	}
}

func TestARunnerThatTakesAJobAsItIsRetiredFinishesIt(t *testing.T) {
	t.Parallel()
	for name, race := range map[string]simgithub.DeleteRace{"removal refused": simgithub.RaceRefused, "removal granted": simgithub.RaceGranted} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world.New(t, world.Options{GitHub: simgithub.Options{Faults: simgithub.Faults{AssignOnDelete: race, StaleBusy: true}}})
			w.CreatePool("linux", world.MinRunners(1), world.ScaleDownDelay(0))
			awaitListening(w, 1)
			w.GitHub.PauseAssignment()
			w.GitHub.FilterDeliveries(func(simgithub.Delivery) simgithub.Fate { return simgithub.Fate{Drop: true} })
			job := w.QueueJobs("linux", 1, 0)[0]

			w.UpdatePool("linux", world.MinRunners(0))
			w.AwaitJobs(simgithub.JobInProgress, 1)
			w.Settle()
			// This is longer than reap waits for a silent runner.
			for range 3 {
				w.Advance(6 * time.Minute)
				w.Sweep()
				w.Settle()
			}

			if !w.GitHub.Finish(job) {
				t.Fatalf("the job no longer runs: %+v", w.GitHub.Job(job))
			}
			w.AwaitClean()
			w.ExpectRunners(1)
		})
	}
}

func TestADuplicateThatIsOvertakenRegistersNothing(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{Replicas: map[world.Role]int{world.Provision: 2, world.Reap: 0}})
	w.CreatePool("linux")
	w.Broker.SetFaults(simbroker.Faults{Drop: simbroker.OfType(events.RunnerRequested)})
	w.QueueJobs("linux", 1, time.Millisecond)
	requested := world.NewEvent(events.RunnerRequested, events.Ref{Namespace: w.Namespace, Name: w.AwaitRunners(v1alpha1.RunnerRequested, 1)[0].Name})
	deliverTo := func(replica int) error {
		_, err := w.Send(t.Context(), world.EventRequest(w.Services.Replicas(world.Provision)[replica].URL, requested))
		return err
	}

	// The first delivery has read the record, and stalls while the second sees the job through.
	var stalled atomic.Bool
	w.Services.Intercept(world.Provision, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/pods") && stalled.CompareAndSwap(false, true) {
			err := errors.Join(deliverTo(1), wait.PollUntilContextCancel(r.Context(), 10*time.Millisecond, true, func(context.Context) (bool, error) {
				return w.CountJobs(simgithub.JobCompleted) == 1, nil
			}))
			if err != nil {
				return nil, err
			}
		}
		return next.RoundTrip(r)
	})
	w.Must(deliverTo(0))

	w.AwaitJobs(simgithub.JobCompleted, 1)
	if registered := w.GitHub.Registrations(); registered != 1 {
		t.Errorf("the runner was registered %d times", registered)
	}
}
