package e2e_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

func TestAFailedRunnersRecordExplainsItForADay(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux")
	oom, evicted, fine := s.startJob(), s.startJob(), s.startJob()
	wanted := map[string]map[string]string{
		oom.RunnerName:     {"reason": "OutOfMemory", "exit-code": "137"},
		evicted.RunnerName: {"reason": "Evicted"},
	}
	for _, job := range s.Jobs() {
		if notes, pod := wanted[job.Status.Runner], (&corev1.Pod{}); notes != nil && s.exists(job.Status.Runner, pod) {
			notes["job"], notes["node"] = job.Name, pod.Spec.NodeName
		}
	}
	s.Must(s.Nodes.OutOfMemory(s.Namespace, oom.RunnerName))
	s.Must(s.Nodes.Evict(s.Namespace, evicted.RunnerName))
	s.finishJobs()

	s.passSteps(3, 7*time.Hour+50*time.Minute)
	if s.phase(fine.RunnerName) != "" || len(s.Jobs()) > 0 {
		t.Error("the records of a runner that ended well, or of the jobs, are still there")
	}
	for runner, notes := range wanted {
		for _, key := range []string{"reason", "exit-code", "job", "node"} {
			if got := s.noted(runner, key); got == "" || notes[key] != "" && got != notes[key] {
				t.Errorf("runner %s has the %s %q, want %q", runner, key, got, notes[key])
			}
		}
	}
	if s.Pass(time.Hour); len(s.Runners()) > 0 {
		t.Error("failed runners' records outlast their day")
	}
}

func TestOnlyTheLatestHundredFailedRunnersAreKept(t *testing.T) {
	t.Parallel()
	const failed, kept = 110, 100
	s := newScene(t, world.Options{})
	s.CreatePool("linux")
	job := s.startJob()
	s.Must(s.Nodes.Evict(s.Namespace, job.RunnerName))
	model := s.AwaitRunners(v1alpha1.RunnerFinished, 1)[0]
	for number := 2; number <= failed; number++ {
		later := &v1alpha1.EphemeralRunner{ObjectMeta: s.named(s.ticket(number))}
		later.Labels, later.Annotations = model.Labels, model.Annotations
		later.Annotations["startline.dev/finished-at"] = s.Clock.Now().Format(time.RFC3339Nano)
		s.Must(s.Kube.Create(t.Context(), later))
	}

	s.passSteps(2, 11*time.Minute)
	if left := len(s.Runners()); left != kept || s.phase(s.ticket(failed-kept)) != "" || s.phase(s.ticket(failed-kept+1)) == "" {
		t.Errorf("%d records are left, want the latest %d", left, kept)
	}
}

func TestPruningNeverFreesANumberOrALiveRunner(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux")
	long := s.startJob()
	s.GitHub.Finish(s.startJob().ID)
	s.GitHub.Finish(s.startJob().ID)
	s.AwaitRunners(v1alpha1.RunnerFinished, 2)

	s.Pass(11 * time.Minute)
	s.Pass(5 * time.Minute)
	if floor, records := s.Pool("linux").Status.Floor, len(s.Runners()); floor != 4 || records != 3 {
		t.Fatalf("under a young floor of %d there are %d records, want 4 and 3", floor, records)
	}
	s.Pass(6 * time.Minute)
	if runners, jobs := s.Runners(), s.Jobs(); len(runners) != 1 || len(jobs) != 1 {
		t.Fatalf("%d runners and %d jobs have records, want only the running ones", len(runners), len(jobs))
	}
	s.expectRunning(long.ID)

	s.Settle()
	version := s.Pool("linux").ResourceVersion
	if s.Pass(11 * time.Minute); s.Pool("linux").ResourceVersion != version {
		t.Error("the pool was written although its floor did not move")
	}
	s.Must(s.Services.Replace(t.Context(), world.Score))
	if next := s.startJob().RunnerName; next != s.ticket(4) {
		t.Errorf("the next runner is %s, want %s", next, s.ticket(4))
	}
	s.finishJobs()
}

func TestDeadLettersAreLoggedCountedAndMadeUpFor(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Cold: []world.Role{world.Sweep}})
	s.CreatePool("linux")
	s.awaitReadiness("Ready")
	s.Services.Stop(world.Provision)
	s.QueueJobs("linux", 2, 0)
	s.AwaitRunners(v1alpha1.RunnerRequested, 2)
	s.Eventually("two dead letters", func() bool {
		s.Advance(10 * time.Second)
		return len(s.Broker.DeadLetters()) == 2
	})

	s.Eventually("the dead letters to be counted", func() bool {
		var lease coordinationv1.Lease
		err := s.Kube.Get(t.Context(), client.ObjectKey{Namespace: s.SystemNamespace, Name: "startline-dead-letters"}, &lease)
		return err == nil && lease.Annotations["startline.dev/dead-letters"] == "2"
	})
	for _, letter := range s.Broker.DeadLetters() {
		logged := false
		for line := range strings.Lines(s.Services.Log(world.Sweep)) {
			logged = logged || strings.Contains(line, "dead letter") && strings.Contains(line, letter.Event.ID()) && strings.Contains(line, events.RunnerRequested)
		}
		if !logged {
			t.Errorf("sweep's log does not have %s", letter)
		}
	}

	s.Must(s.Services.Add(t.Context(), world.Provision))
	s.Sweep()
	s.finishJobs()
	s.ExpectRunners(2)
}

func TestJobsPastMaxQueuedJobsAreRefusedAndFoundLater(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Configure: func(_ world.Role, c *runtime.Config) { c.MaxQueuedJobs = 2 }})
	s.CreatePool("linux")
	s.GitHub.PauseAssignment()
	s.QueueJobs("linux", 2, 0)
	runner := s.awaitIdle(2)[0]

	s.setWebhookFate(simgithub.Fate{Drop: true}, "queued")
	extra := s.queue()
	reply := s.Deliver(world.Score, world.NewEvent(events.JobQueued, s.GitHub.Payload(extra, "queued")))
	if reply.Status != http.StatusServiceUnavailable || !strings.Contains(reply.Body, "MAX_QUEUED_JOBS") || len(s.Jobs()) != 2 {
		t.Errorf("the third job was answered with %d %q, and %d jobs have records", reply.Status, reply.Body, len(s.Jobs()))
	}

	// News of a start is taken even at the limit, and makes room.
	s.GitHub.Assign(s.GitHub.Jobs()[0].ID, runner)
	s.AwaitRunners(v1alpha1.RunnerBusy, 1)
	s.Sweep()
	s.GitHub.ResumeAssignment()
	s.finishJobs()
	s.ExpectRunners(3)
}
