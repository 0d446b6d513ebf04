// Package world runs startline among a real API server and a simulated GitHub, Broker and nodes.
// Each install has its own namespaces, clock and simulators, and runs under the RBAC of config/rbac
// and the Triggers of eventing/, so tests can run in parallel:
//
//	func TestTwoJobs(t *testing.T) {
//		t.Parallel()
//		w := world.New(t, world.Options{})
//		w.CreatePool("linux", world.MaxRunners(5))
//		w.QueueJobs("linux", 2, 0) // They run until they are finished.
//		w.AwaitJobs(simgithub.JobInProgress, 2)
//		w.GitHub.FinishAll()
//		w.AwaitClean()
//		w.ExpectRunners(2)
//	}
//
// Nothing sweeps unless the test calls Sweep. To pass time, call Advance and then Sweep; never sleep.
// To show that something does not happen, call Settle and then look. Faults are switched on at
// w.GitHub, w.Broker, w.Nodes and w.Services, and w.Kube reads and writes anything.
//
// Every test fails if a job was killed, a pool passed its maximum, or a secret showed in a log, event
// or record. A failed test prints the cluster's state and the ends of the services' logs.
//
// Programs, which have no testing.T, call Start and use the Install, whose methods return errors.
package world

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"k8s.io/apimachinery/pkg/util/wait"

	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simgithub"
)

// Timeout bounds every wait. It is generous, because the race detector on a busy machine is slow.
// The flag -world.timeout makes a failing test end sooner.
var Timeout = 4 * time.Minute

var shared struct {
	sync.Mutex
	controlPlane *controlplane.ControlPlane
}

// Main runs a package's tests, and then stops the control plane that they shared. Call it from TestMain.
func Main(m *testing.M) int {
	// The tests mostly wait, so more run at once than there are cores. The command line still wins.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	flag.DurationVar(&Timeout, "world.timeout", Timeout, "how long a test waits for a condition")
	code := m.Run()
	if shared.controlPlane != nil {
		shared.controlPlane.Stop()
	}
	return code
}

// SharedControlPlane returns the control plane that a package's tests share, and starts it on first use.
func SharedControlPlane(t testing.TB) *controlplane.ControlPlane {
	t.Helper()
	controlplane.SkipIfShort(t)
	shared.Lock()
	defer shared.Unlock()
	if shared.controlPlane == nil {
		started, err := controlplane.Start(controlplane.Options{})
		if err != nil {
			t.Fatal(err)
		}
		shared.controlPlane = started
	}
	return shared.controlPlane
}

// PrivateControlPlane starts a control plane for one test that restarts the API server, counts its
// requests or needs the controller manager. It skips the test if that program is not installed.
func PrivateControlPlane(t testing.TB, options controlplane.Options) *controlplane.ControlPlane {
	t.Helper()
	controlplane.SkipIfShort(t)
	started, err := controlplane.Start(options)
	if errors.Is(err, controlplane.ErrNoControllerManager) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(started.Stop)
	return started
}

// World is an Install for a test. Its own methods fail the test instead of returning errors, so call
// them from the test's goroutine.
type World struct {
	*Install
	t testing.TB
	// What Pass last saw of the activity, and its value at the last lull.
	activityAtLull, lullReachedAt int64
}

// New starts an install that is checked and stopped when the test ends.
func New(t testing.TB, options Options) *World {
	t.Helper()
	if options.ControlPlane == nil {
		options.ControlPlane = SharedControlPlane(t)
	}
	install, err := Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	w := &World{Install: install, t: t}
	t.Cleanup(w.finish)
	return w
}

func (w *World) finish() {
	defer w.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	report, err := w.Monitor.Report(ctx)
	if err != nil {
		w.t.Errorf("check the promises: %v", err)
	}
	for _, violation := range report.Violations() {
		w.t.Errorf("broken promise: %s", violation)
	}
	if w.t.Failed() {
		w.t.Log(w.Describe(ctx))
	}
}

// Must fails the test on an error.
func (w *World) Must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// Eventually waits until a condition holds. What completes the sentence "timed out waiting for".
func (w *World) Eventually(what string, holds func() bool) {
	w.t.Helper()
	w.Await(func() error {
		if holds() {
			return nil
		}
		return errors.New("waiting for " + what)
	})
}

// Await waits until check returns nil, and else fails the test with its last error.
func (w *World) Await(check func() error) {
	w.t.Helper()
	deadline := time.Now().Add(Timeout)
	pause := wait.Backoff{Duration: pollInterval, Factor: 1.3, Steps: 9}
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			w.t.Fatalf("timed out: %v", err)
		}
		time.Sleep(pause.Step())
	}
}

// AwaitJobs waits until exactly n jobs are in a state at GitHub.
func (w *World) AwaitJobs(state simgithub.JobState, n int) {
	w.t.Helper()
	w.Await(func() error { return wantCount(w.CountJobs(state), n, "jobs are "+string(state)) })
}

func wantCount(got, want int, what string) error {
	if got != want {
		return fmt.Errorf("%d %s, want %d", got, what, want)
	}
	return nil
}

// AwaitClean waits until every job has completed, and no pod, Secret, registration or live record is left.
func (w *World) AwaitClean() {
	w.t.Helper()
	w.Await(func() error {
		if jobs := w.Monitor.Unfinished(); len(jobs) > 0 {
			return fmt.Errorf("%d jobs are unfinished, such as: %s", len(jobs), jobs[0])
		}
		left, err := w.Monitor.Leftovers(w.t.Context())
		if len(left) > 0 {
			return fmt.Errorf("left behind: %s", strings.Join(left, ", "))
		}
		return err
	})
}

// ExpectRunners settles, and then checks that exactly n runners were ever created.
func (w *World) ExpectRunners(n int) {
	w.t.Helper()
	w.Settle()
	if err := wantCount(w.Monitor.Runners(), n, "runners were created"); err != nil {
		w.t.Error(err)
	}
}

// Settle waits until nothing is under way but timers. See AwaitQuiet.
func (w *World) Settle() {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), Timeout)
	defer cancel()
	w.Must(w.AwaitQuiet(ctx))
}

// Sweep sends one ping, and waits for sweep's answer. Use Ping where that may be an error.
func (w *World) Sweep() {
	w.t.Helper()
	w.Must(w.Ping(w.t.Context()))
}

// Advance moves the clock of the services and the simulators forward. The API server keeps real time.
func (w *World) Advance(d time.Duration) {
	w.t.Helper()
	if w.Services.binary != "" {
		w.t.Fatal("separate processes follow the real clock")
	}
	w.Clock.Advance(d)
}

// Post publishes an event, which may be forged. See NewEvent.
func (w *World) Post(e *event.Event) {
	w.t.Helper()
	w.Must(w.Publish(w.t.Context(), e))
}

// Deliver hands an event straight to a role, once and past the Broker, and returns its answer.
func (w *World) Deliver(role Role, e *event.Event) Reply {
	w.t.Helper()
	return w.Do(EventRequest(role.URL(), e))
}

// Do sends any request, such as a WebhookRequest or a malformed one to a Role.URL.
func (w *World) Do(request *http.Request) Reply {
	w.t.Helper()
	reply, err := w.Send(w.t.Context(), request)
	w.Must(err)
	return reply
}

// Report returns the monitor's report.
func (w *World) Report() Report {
	w.t.Helper()
	report, err := w.Monitor.Report(w.t.Context())
	w.Must(err)
	return report
}
