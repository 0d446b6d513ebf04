package e2e_test

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/demand"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

func losing(types ...string) func(string) bool {
	return func(entryType string) bool { return slices.Contains(types, entryType) }
}

func TestEachJobCostsOneRunnerWhateverTheMessagesSay(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]setFaults{
		"assignments are lost":     {LoseEntry: losing("JobAssigned")},
		"starts are lost":          {LoseEntry: losing("JobStarted")},
		"ends are lost":            {LoseEntry: losing("JobCompleted")},
		"starts and ends are lost": {LoseEntry: losing("JobStarted", "JobCompleted")},
		"every entry is lost":      {LoseEntry: losing("JobAssigned", "JobStarted", "JobCompleted")},
		"offers are lost":          {Offers: true, LoseEntry: losing("JobAvailable")},
		"statistics are zero":      {ZeroStatistics: true},
		"statistics are stale":     {StatisticsLag: 15 * time.Second},
		"polls come back empty":    {EmptyOK: true},
		"tokens are short-lived":   {TokenLifetime: 20 * time.Second, RefreshVoidsToken: true, RefuseFreshToken: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSetWorld(t, faults)
			w.listen()
			w.serve(3)
			w.serve(2)
		})
	}
}

func TestATruncatedBacklogIsServedInFull(t *testing.T) {
	w := newSetWorld(t, setFaults{Truncate: true})
	w.QueueJobs("linux", 55, 0)
	w.listen()
	w.AwaitJobs(simgithub.JobInProgress, 55)
	w.finish()
	w.ExpectRunners(55)
}

func TestPhantomJobsAreWrittenOff(t *testing.T) {
	w := newSetWorld(t, setFaults{Phantoms: 3})
	w.listen(world.MaxRunners(3))
	w.AwaitRunners(v1alpha1.RunnerIdle, 3)
	w.finish()
	// The phantoms fill the pool's capacity at GitHub, and must not keep real jobs out.
	w.QueueJobs("linux", 3, 0)
	w.passUntilRunning(3)
	w.finish()
	w.ExpectRunners(6)
	w.passUntilReason("Ready")
}

func TestAJobThatIsAssignedAgainKeepsItsRunner(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]setFaults{
		"at once": {}, "after a gap": {ReassignGap: 10 * time.Second}, "under a new id": {ReassignGap: 10 * time.Second, ReassignNewID: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSetWorld(t, faults)
			w.Nodes.Behave(simnodes.Always(simnodes.Behavior{StartDelay: 90 * time.Second}))
			w.listen(world.ScaleDownDelay(0))
			job := w.QueueJobs("linux", 1, 0)[0]
			w.AwaitRunners(v1alpha1.RunnerStarting, 1)
			w.GitHub.Reassign(job)
			w.passUntilRunning(1)
			w.finish()
			w.ExpectRunners(1)
		})
	}
}

func TestAnEarlyJobCompletedStopsNoPod(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	w.listen()
	job := w.QueueJobs("linux", 1, 0)[0]
	w.passUntilRunning(1)
	w.GitHub.PostEarlyCompletion(job, "canceled")
	w.PassUntil("the entry", time.Second, func() bool { return len(w.Jobs()) == 1 && w.Jobs()[0].Phase() == v1alpha1.JobDone })
	for range 8 {
		w.Pass(5 * time.Minute)
	}
	if state := w.GitHub.Job(job).State; state != simgithub.JobInProgress {
		t.Fatalf("the job is %s", state)
	}
	w.finish()
}

func TestListeningGoesOnAfterEachBlow(t *testing.T) {
	t.Parallel()
	once := func(route string, outcome simgithub.Outcome) func(setWorld) {
		return func(w setWorld) {
			var done atomic.Bool
			w.GitHub.Intercept(func(r simgithub.Request) simgithub.Outcome {
				if r.Route == route && !done.Swap(true) {
					return outcome
				}
				return simgithub.Outcome{}
			})
			w.GitHub.DropSession("linux")
			w.PassUntil("the fault", time.Second, func() bool {
				w.GitHub.PostBody("linux", "")
				return done.Load()
			})
		}
	}
	for name, blow := range map[string]func(setWorld){
		"the tokens expire":      func(w setWorld) { w.GitHub.ExpireScaleSetTokens() },
		"the session is dropped": func(w setWorld) { w.GitHub.DropSession("linux") },
		"it is dropped with a 404": func(w setWorld) {
			w.setFaults(setFaults{GoneSessionIs404: true})
			w.GitHub.DropSession("linux")
		},
		"a session has no queue": func(w setWorld) {
			w.setFaults(setFaults{NoQueueURL: true})
			w.GitHub.DropSession("linux")
			w.PassUntil("two more sessions", time.Second, func() bool { return w.set("linux").Sessions >= 3 })
			w.setFaults(setFaults{})
		},
		"a session's reply is lost":  once(simgithub.RouteSessions, simgithub.Outcome{LoseReply: true}),
		"a poll gets a 500":          once(simgithub.RoutePoll, simgithub.Outcome{Status: http.StatusInternalServerError}),
		"a poll gets a 429":          once(simgithub.RoutePoll, simgithub.Outcome{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"20"}}}),
		"a poll gets a page of HTML": once(simgithub.RoutePoll, simgithub.Outcome{Status: http.StatusOK, Message: "<html>"}),
		"a message is not deleted":   once(simgithub.RouteMessage, simgithub.Outcome{Status: http.StatusBadGateway}),
		"a poll hangs": func(w setWorld) {
			var polls atomic.Int64
			w.setFaults(setFaults{HangPolls: true})
			w.GitHub.Intercept(func(r simgithub.Request) simgithub.Outcome {
				if r.Route == simgithub.RoutePoll {
					polls.Add(1)
				}
				return simgithub.Outcome{}
			})
			w.PassUntil("three polls to be given up", 5*time.Second, func() bool { return polls.Load() > 3 })
			w.setFaults(setFaults{})
		},
		"entries cannot be read": func(w setWorld) {
			w.GitHub.PostEntry("linux", `{"messageType": "JobAssigned", "workflowRunId": "seven"}`)
			w.GitHub.PostEntry("linux", `{"messageType": "JobTeleported"}`)
			w.GitHub.PostBody("linux", `[{"messageType": "JobAs`)
		},
		"the set is deleted": func(w setWorld) { w.GitHub.DeleteScaleSet("linux") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newSetWorld(t, setFaults{})
			w.listen()
			blow(w)
			w.serve(2)
			w.passUntilReason("Ready")
			w.PassUntil("every message to be deleted", time.Second, func() bool { return w.set("linux").Unread == 0 })
		})
	}
}

func TestADeletedSetIsMadeAgainWithItsStandbyAndItsJobs(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]setFaults{"idle runners go with it": {}, "they stay online": {DeleteKeepsOnline: true}} {
		t.Run(name, func(t *testing.T) {
			w := newSetWorld(t, faults)
			old := w.listen(world.MinRunners(1))
			w.QueueJobs("linux", 1, 0)
			w.passUntilRunning(1)
			w.PassUntil("a standby", time.Second, func() bool {
				return len(w.Runners(v1alpha1.RunnerBusy)) == 1 && len(w.Runners(v1alpha1.RunnerIdle)) == 1
			})
			w.GitHub.DeleteScaleSet("linux")
			w.QueueJobs("linux", 2, 0)
			if waited := w.passUntilRunning(3); waited > time.Minute || w.set("linux").ID == old.ID {
				t.Errorf("the jobs waited %s for set %d", waited, w.set("linux").ID)
			}
			w.UpdatePool("linux", world.MinRunners(0))
			w.finish()
		})
	}
}

func TestAMessageStaysAtGitHubUntilTheBrokerHasIt(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	w.listen()
	w.Services.Intercept(world.Listen, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Header.Get("Ce-Type") != "" {
			return nil, errors.New("the Broker is down")
		}
		return next.RoundTrip(request)
	})
	w.QueueJobs("linux", 1, 0)
	w.passUntilReason(v1alpha1.ScaleSetUnreachable)
	if w.set("linux").Unread == 0 {
		t.Error("the message was deleted")
	}
	w.Services.Intercept(world.Listen, nil)
	w.passUntilRunning(1)
	w.finish()
	if jobs := w.Jobs(); len(jobs) != 1 || jobs[0].Status.QueuedAt == nil {
		t.Errorf("the records are %+v", jobs)
	}
	w.passUntilReason("Ready")
}

func TestALostRegistrationInASetCostsOneRunner(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	w.listen()
	var lost atomic.Bool
	w.GitHub.Intercept(func(r simgithub.Request) simgithub.Outcome {
		return simgithub.Outcome{LoseReply: r.IsRegistration() && !lost.Swap(true)}
	})
	w.QueueJobs("linux", 2, 0)
	w.passUntilRunning(2)
	w.finish()
	w.ExpectRunners(3)
}

func TestASetWaitsOutTheScopesLimit(t *testing.T) {
	t.Parallel()
	for name, omit := range map[string]bool{"with Retry-After": false, "without": true} {
		t.Run(name, func(t *testing.T) {
			w := newSetWorld(t, setFaults{})
			w.GitHub.SetLimits(simgithub.Limits{RegistrationsPerFiveMinutes: 2, OmitRetryAfter: omit})
			w.listen()
			w.QueueJobs("linux", 4, 0)
			w.passUntilReason("RateLimited")
			w.PassUntil("the limit to end", 10*time.Second, func() bool { return w.CountJobs(simgithub.JobInProgress) == 4 })
			w.finish()
			w.ExpectRunners(4)
			if refused := slices.DeleteFunc(w.GitHub.Calls(), func(c simgithub.Call) bool { return !c.Limited }); len(refused) > 8 {
				t.Errorf("GitHub refused %d calls", len(refused))
			}
		})
	}
}

func TestASuccessorTakesOverFromAKilledListener(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]setFaults{
		"by ending its session":     {SessionLinger: time.Hour, NoResume: true},
		"by carrying it on":         {SessionLinger: time.Hour, NoTakeOver: true},
		"while it waits for either": {NoTakeOver: true, NoResume: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSetWorld(t, faults)
			w.listen()
			w.Must(w.Services.Add(t.Context(), world.Listen))
			w.serve(1)
			ended := w.Clock.Now()
			if sessions := w.set("linux").Sessions; sessions != 1 {
				t.Errorf("two replicas opened %d sessions", sessions)
			}
			// For this long, statistics that count one job may be stale ones that count the last.
			w.PassUntil("the first job's end to be old", time.Second, func() bool { return w.Clock.Since(ended) > demand.Grace })
			w.Must(w.Services.Replace(t.Context(), world.Listen))
			w.QueueJobs("linux", 1, 0)
			if waited := w.PassUntil("a runner", time.Second, func() bool { return len(w.Pods()) > 0 }); waited > 30*time.Second {
				t.Errorf("the take-over took %s", waited)
			}
			w.passUntilRunning(1)
			w.PassUntil("every message to be read", time.Second, func() bool { return w.set("linux").Unread == 0 })
			w.finish()
			w.ExpectRunners(2)
		})
	}
}

func TestAnUpgradedListenerHandsOverAtOnce(t *testing.T) {
	w := newSetWorld(t, setFaults{NoTakeOver: true, NoResume: true, SessionLinger: time.Hour})
	w.listen()
	w.Must(w.Services.Roll(t.Context(), world.Listen))
	if waited := w.PassUntil("a new session", time.Second, func() bool { return w.set("linux").Sessions == 2 }); waited > 10*time.Second {
		t.Errorf("the hand-over took %s", waited)
	}
	w.serve(1)
}

func TestAnOrdinaryRunnerMayTakeASetsJob(t *testing.T) {
	w := newSetWorld(t, setFaults{SetsFirst: true, OthersTakeAssigned: true, UnknownRunnerIs404: true})
	w.Nodes.Behave(simnodes.Always(simnodes.Behavior{StartDelay: 20 * time.Second}))
	w.listen()
	job := w.QueueJobs("linux", 1, 0)[0]
	w.AwaitRunners(v1alpha1.RunnerStarting, 1)
	w.GitHub.AddForeignRunner(simgithub.RunnerSpec{Name: "desktop", Labels: []string{"self-hosted", "linux"}})
	if runner := w.GitHub.Job(job).RunnerName; runner != "desktop" {
		t.Fatalf("the job runs on %q", runner)
	}
	w.finish()
	w.ExpectRunners(1)
}

func TestAMessageThatComesAgainWithItsOldStatisticsCostsNoRunner(t *testing.T) {
	w := newSetWorld(t, setFaults{ReplayOldStatistics: true})
	w.listen()
	w.GitHub.Intercept(func(r simgithub.Request) simgithub.Outcome {
		return simgithub.Outcome{Disconnect: r.Route == simgithub.RouteMessage}
	})
	w.QueueJobs("linux", 2, 0)
	w.AwaitJobs(simgithub.JobInProgress, 2)
	w.Services.Kill(world.Listen)
	w.GitHub.Intercept(nil)
	w.Must(w.Services.Add(t.Context(), world.Listen))
	w.PassUntil("the messages to be read again", time.Second, func() bool { return w.set("linux").Sessions == 2 && w.set("linux").Unread == 0 })
	w.finish()
	w.ExpectRunners(2)
}

func TestASetsRunnerThatHangsInAnEndedJobIsDeleted(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]setFaults{"the end is told": {}, "the end is lost": {LoseEntry: losing("JobCompleted")}} {
		t.Run(name, func(t *testing.T) {
			w := newSetWorld(t, faults)
			w.Nodes.Behave(simnodes.Always(simnodes.Behavior{Runner: simgithub.RunnerProcess{StaysAfterJob: true}}))
			// Its log never shows the job's end.
			w.Services.Intercept(world.Reap, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if !strings.HasSuffix(r.URL.Path, "/log") {
					return next.RoundTrip(r)
				}
				return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("2026-01-01 12:00:00Z: Running job: build\n"))}, nil
			})
			w.listen()
			w.QueueJobs("linux", 1, 0)
			w.passUntilRunning(1)
			w.PassUntil("the start", time.Second, func() bool { return len(w.Runners(v1alpha1.RunnerBusy)) == 1 })
			w.GitHub.FinishAll()
			w.PassUntil("the pod to go", time.Minute, func() bool { return len(w.Pods()) == 0 })
		})
	}
}

func TestJobsInNeitherEntriesNorStatisticsAreFound(t *testing.T) {
	w := newSetWorld(t, setFaults{Blind: true})
	w.listen()
	w.QueueJobs("linux", 2, 0)
	if waited := w.PassUntil("two runners", 10*time.Second, func() bool { return len(w.Pods()) == 2 }); waited > 3*time.Minute {
		t.Errorf("the jobs waited %s", waited)
	}
	w.passUntilRunning(2)
	w.finish()
	w.ExpectRunners(2)
}

func TestJobsAboveASetsCapacityAreNotTakenForOverlooked(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	w.listen(world.MaxRunners(1))
	w.QueueJobs("linux", 2, 0)
	w.passUntilRunning(1)
	for range 3 {
		w.Pass(time.Minute)
	}
	w.GitHub.FinishAll()
	w.passUntilRunning(1)
	w.finish()
	if w.ExpectRunners(2); len(w.Jobs()) != 2 {
		t.Errorf("2 jobs have %d records", len(w.Jobs()))
	}
}
