package demand

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/scope"
	"startline.dev/startline/pkg/events"
)

var (
	pool = events.Ref{Namespace: "runners", Name: "linux"}
	acme = scope.Scope{Server: scope.Server{Scheme: "https", Host: "github.com"}, Owner: "acme"}
)

func at(seconds int) time.Time { return time.Unix(1_800_000_000+int64(seconds), 0) }

func reading(state *v1alpha1.ScaleSetDemand, seconds int, assigned, running int32) *v1alpha1.ScaleSetDemand {
	s := events.Statistics{AssignedJobs: assigned, RunningJobs: running, RegisteredRunners: running, BusyRunners: running}
	return Observe(state, events.Message{ScaleSetID: 1, At: at(seconds), Statistics: &s})
}

func message(seconds int, entries ...events.Entry) events.Message {
	return events.Message{Ref: pool, At: at(seconds), Entries: entries}
}

func recordOf(messages ...events.Message) *v1alpha1.WorkflowJob {
	job := &v1alpha1.WorkflowJob{}
	for _, m := range messages {
		for _, update := range Updates(m, acme) {
			Advance(job, update)
		}
	}
	return job
}

var (
	assigned  = events.Entry{Type: events.EntryAssigned, RunID: 7, JobID: "guid", Owner: "acme", Repository: "web"}
	cancelled = with(events.EntryCompleted, "", "canceled")
	started   = with(events.EntryStarted, "linux-abcde-1", "")
	succeeded = with(events.EntryCompleted, "linux-abcde-1", "succeeded")
)

func with(kind events.EntryType, runner, result string) events.Entry {
	entry := assigned
	entry.Type, entry.Runner, entry.Result = kind, runner, result
	return entry
}

func TestCount(t *testing.T) {
	queued := []*v1alpha1.WorkflowJob{recordOf(message(0, assigned))}
	for name, c := range map[string]struct {
		in                 Input
		queued, keep, gone int
	}{
		"statistics raise demand with no record": {Input{State: reading(nil, 0, 400, 0), Now: at(0)}, 400, 400, 0},
		"a record outlasts statistics of zero":   {Input{State: reading(nil, 900, 0, 0), Queued: queued, Now: at(900)}, 1, 1, 0},
		"a fall keeps runners for a while":       {Input{State: reading(reading(nil, 0, 9, 0), 5, 0, 0), Now: at(34)}, 0, 9, 0},
		"and then no longer":                     {Input{State: reading(reading(nil, 0, 9, 0), 5, 0, 0), Now: at(35)}, 0, 0, 0},
		"an older reading is ignored":            {Input{State: reading(reading(nil, 5, 2, 0), 0, 9, 0), Now: at(5)}, 2, 2, 0},
		"jobs on another system's runners":       {Input{State: reading(nil, 0, 12, 10), Now: at(0)}, 2, 2, 0},
		"a job that ended since the reading": {
			Input{State: reading(nil, 0, 1, 0), Runners: []Runner{{TookAt: at(5), EndedAt: at(9)}}, Now: at(500)}, 0, 0, 0},
		"a job that runs unseen on a runner counts on both sides": {
			Input{State: reading(nil, 10, 2, 1), Runners: []Runner{{RunningAt: at(1), IdleSince: at(1)}}, Now: at(500)}, 2, 2, 0},
		"a record that an idle runner leaves is gone": {Input{Queued: queued, Runners: []Runner{{IdleSince: at(10)}}, Now: at(130)}, 0, 0, 1},
		"but not too soon":                            {Input{Queued: queued, Runners: []Runner{{IdleSince: at(10)}}, Now: at(129)}, 1, 1, 0},
		"even if no later reading comes": {
			Input{State: reading(nil, 2, 0, 0), Queued: queued, Runners: []Runner{{TookAt: at(2), EndedAt: at(2), Unnamed: true}}, Now: at(151)}, 0, 0, 1},
		"a record whose job ran with no entry is gone": {
			Input{State: reading(nil, 60, 0, 0), Queued: queued, Runners: []Runner{{TookAt: at(20), EndedAt: at(20), Unnamed: true}}, Now: at(60)}, 0, 0, 1},
	} {
		if got := Count(c.in); got.Queued != c.queued || got.Keep != c.keep || len(got.Gone) != c.gone {
			t.Errorf("%s: %d queued, %d kept and %d gone, want %d, %d and %d", name, got.Queued, got.Keep, len(got.Gone), c.queued, c.keep, c.gone)
		}
	}
}

func TestPhantomsAreWrittenOffAndTestedAgain(t *testing.T) {
	state := reading(nil, 0, 15, 0)
	step := func(seconds, want int, runners ...Runner) Result {
		t.Helper()
		result := Count(Input{State: state, Runners: runners, Now: at(seconds)})
		if state = result.State; result.Queued != want {
			t.Fatalf("at %d s the demand is %d, want %d", seconds, result.Queued, want)
		}
		return result
	}
	step(600, 15)
	idle := Runner{IdleSince: at(600)}
	if result := step(610, 15, idle); !result.NextAt.Equal(at(730)) {
		t.Errorf("the next count is at %v, want two minutes on", result.NextAt)
	}
	step(730, 0, idle)
	state = reading(state, 800, 17, 0)
	step(800, 2)
	state = reading(state, 900, 15, 0)
	step(730+899, 0)
	step(730+900, 1)
	step(1700, 1, Runner{IdleSince: at(1690)})
	step(1820, 0, Runner{IdleSince: at(1690)})
	state = reading(reading(state, 1900, 0, 0), 1901, 3, 0)
	step(1901, 3)
}

func TestARecordIsTheSameInAnyOrderOfMessages(t *testing.T) {
	for name, c := range map[string]struct {
		messages   []events.Message
		phase      v1alpha1.JobPhase
		conclusion string
	}{
		"a whole life":               {[]events.Message{message(1, assigned), message(2, started), message(3, succeeded)}, v1alpha1.JobDone, "success"},
		"a cancellation":             {[]events.Message{message(1, assigned), message(2, cancelled)}, v1alpha1.JobDone, "cancelled"},
		"a reassignment":             {[]events.Message{message(1, assigned), message(2, cancelled), message(3, assigned)}, v1alpha1.JobQueued, ""},
		"one within a message":       {[]events.Message{message(1, assigned), message(2, cancelled, assigned)}, v1alpha1.JobQueued, ""},
		"one that is then under way": {[]events.Message{message(1, assigned), message(2, cancelled), message(3, assigned, started)}, v1alpha1.JobStarted, ""},
	} {
		want := recordOf(c.messages...)
		if want.Phase() != c.phase || want.Status.Conclusion != c.conclusion || !want.Status.QueuedAt.Time.Equal(at(1)) {
			t.Errorf("%s: the record is %s with %+v", name, want.Phase(), want.Status)
		}
		random := rand.New(rand.NewPCG(1, 0))
		for range 30 {
			shuffled := append(append([]events.Message{}, c.messages...), c.messages...)
			random.Shuffle(len(shuffled), func(a, b int) { shuffled[a], shuffled[b] = shuffled[b], shuffled[a] })
			if diff := cmp.Diff(want, recordOf(shuffled...)); diff != "" {
				t.Fatalf("%s: %s", name, diff)
			}
		}
	}
}

func TestARerunUnderTheSameGUIDIsQueuedAgain(t *testing.T) {
	job := recordOf(message(1, assigned, started, succeeded), message(9, assigned))
	if job.Phase() != v1alpha1.JobQueued || job.Status.Runner != "" || !job.Status.QueuedAt.Time.Equal(at(9)) {
		t.Errorf("the record is %s with %+v", job.Phase(), job.Status)
	}
}

func TestJobsAreToldApartAndTheirTextIsHarmless(t *testing.T) {
	odd := events.Entry{Type: events.EntryAssigned, RunID: 7, JobID: "../A\x1b" + strings.Repeat("x", 999), Owner: "a/b", Repository: "..", Name: "a\nb"}
	updates := Updates(message(1, assigned, odd,
		events.Entry{Type: events.EntryAssigned, RunID: 8, JobID: "guid"},
		events.Entry{Type: events.EntryAssigned, RunID: 7, RequestID: 1}, events.Entry{Type: events.EntryAssigned, RunID: 7, RequestID: 2},
		events.Entry{Type: events.EntryAssigned, RunID: 7}, events.Entry{Type: "JobPaused", RunID: 9, JobID: "guid"}), acme)
	if len(updates) != 5 {
		t.Fatalf("%d jobs, want 5", len(updates))
	}
	if got := updates[0].Job.URL; got != "https://github.com/acme/web/actions/runs/7" {
		t.Errorf("the URL is %s", got)
	}
	if u := updates[1]; u.Job.URL != "" || u.Job.Name != "a b" || len(validation.IsDNS1123Label(u.Name)) > 0 {
		t.Errorf("an odd entry gave %+v", u)
	}
}
