package e2e_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/simbroker"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

func TestAWebhookForAScaleSetsJobCountsNothingTwice(t *testing.T) {
	t.Parallel()
	for name, labels := range map[string][]string{"only the set fits": {"self-hosted", "other"}, "both pools fit": {"self-hosted", "linux"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := setWorld{world.New(t, world.Options{}), t}
			w.Nodes.Behave(simnodes.Always(simnodes.Behavior{StartDelay: 100 * time.Second}))
			w.CreatePool("other", withLabels(labels...))
			w.listen()
			w.QueueJobs("linux", 3, 0)
			w.AwaitRunners(v1alpha1.RunnerStarting, 3)
			w.PassUntil("the jobs to run", 10*time.Second, func() bool { return w.CountJobs(simgithub.JobInProgress) == 3 })
			w.Pass(time.Minute)
			w.finish()
			w.ExpectRunners(3)
			if records := len(w.Jobs()); name == "only the set fits" && records != 3 {
				t.Errorf("3 jobs have %d records", records)
			}
		})
	}
}

func TestAWebhookPoolRunsWhatAFullScaleSetLeaves(t *testing.T) {
	t.Parallel()
	w := setWorld{world.New(t, world.Options{}), t}
	w.CreatePool("other", withLabels("self-hosted", "linux"))
	w.listen(world.MaxRunners(1))
	w.QueueJobs("linux", 3, 0)
	if took := w.passUntilRunning(3); took > time.Minute {
		t.Errorf("the jobs waited %s", took)
	}
	w.finish()
	w.ExpectRunners(3)
}

func TestAScaleSetSwapsNoStandbyAmidReplicasAndDuplicates(t *testing.T) {
	t.Parallel()
	const standby, waves, jobs = 3, 3, 8
	w := setWorld{world.New(t, world.Options{NoWebhook: true, Replicas: map[world.Role]int{world.Score: 3}}), t}
	w.Broker.SetFaults(simbroker.Faults{Copies: 2, MaxDelay: 300 * time.Millisecond})
	w.listen(world.MinRunners(standby), world.MaxRunners(6), world.ScaleDownDelay(0))
	for wave := 1; wave <= waves; wave++ {
		w.QueueJobs("linux", jobs, 2*time.Second)
		w.PassUntil("the wave to end", time.Second, func() bool { return w.CountJobs(simgithub.JobCompleted) == wave*jobs })
	}
	w.PassUntil("the standby runners", 5*time.Second, func() bool { return len(w.Runners(v1alpha1.RunnerIdle)) == standby && len(w.Pods()) == standby })
	w.Pass(2 * time.Minute)
	w.ExpectRunners(waves*jobs + standby)
}

func TestAScaleSetsRunnersComeBeforeItsJobsRecords(t *testing.T) {
	t.Parallel()
	w := setWorld{world.New(t, world.Options{NoWebhook: true, NodesOff: true}), t}
	w.Services.Intercept(world.Score, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/workflowjobs") {
			<-r.Context().Done()
		}
		return next.RoundTrip(r)
	})
	w.listen()
	w.QueueJobs("linux", 20, 0)
	w.Eventually("every Secret, while no job can be recorded", func() bool { return len(w.Secrets()) == 20 })
}

func TestABrokenScaleSetAnnouncesNothingAndRecoversWithNoJob(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	w.Nodes.Behave(simnodes.Always(simnodes.Behavior{Rejected: "SysctlForbidden"}))
	w.listen()
	job := w.QueueJobs("linux", 1, 0)[0]
	w.passUntilReason("PodRejected")
	w.PassUntil("no capacity", time.Second, func() bool { return w.set("linux").Capacity == 0 })
	w.GitHub.Cancel(job)
	w.Pass(2 * time.Minute)

	w.Nodes.Behave(nil)
	w.PassUntil("capacity", 10*time.Second, func() bool { return w.set("linux").Capacity > 0 })
	w.passUntilReason("Ready")
	w.finish()
}

func TestForgedMessagesAreRefusedOrFade(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	set := w.listen(world.MaxRunners(2))
	good := events.Message{Ref: events.Ref{Namespace: w.Namespace, Name: "linux"}, ScaleSetID: set.ID, At: w.Clock.Now(), Statistics: &events.Statistics{AssignedJobs: 1 << 30}}
	for name, tc := range map[string]struct {
		change func(*events.Message)
		want   int
	}{
		"another namespace": {func(m *events.Message) { m.Namespace = "kube-system" }, http.StatusBadRequest},
		"no time":           {func(m *events.Message) { m.At = time.Time{} }, http.StatusBadRequest},
		"tomorrow":          {func(m *events.Message) { m.At = m.At.Add(24 * time.Hour) }, http.StatusBadRequest},
		"too many entries":  {func(m *events.Message) { m.Entries = make([]events.Entry, 1001) }, http.StatusBadRequest},
		"another set":       {func(m *events.Message) { m.ScaleSetID++ }, http.StatusAccepted},
		"another pool":      {func(m *events.Message) { m.Name = "unknown" }, http.StatusAccepted},
	} {
		message := good
		tc.change(&message)
		if reply := w.Deliver(world.Score, world.NewEvent(events.ScaleSetMessage, message)); reply.Status != tc.want {
			t.Errorf("%s: score answered %d %s, want %d", name, reply.Status, reply.Body, tc.want)
		}
	}
	w.ExpectRunners(0)

	good.At = w.Clock.Now()
	w.Deliver(world.Score, world.NewEvent(events.ScaleSetMessage, good))
	w.finish()
	w.ExpectRunners(2)
}
