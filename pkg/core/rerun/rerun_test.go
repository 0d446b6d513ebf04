package rerun

import (
	"strings"
	"testing"
	"time"

	"startline.dev/startline/pkg/core/record"
)

func TestDecide(t *testing.T) {
	at := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	runners := map[string]*record.Runner{}
	for _, name := range []string{"mine", "also-killed"} {
		runners[name] = &record.Runner{InterruptedAt: at, Rerun: record.RerunPending}
		runners[name].Name = name
	}
	job := func(id int64, attempt int, name, runner, conclusion string) Job {
		return Job{ID: id, Attempt: attempt, Name: name, Runner: runner, Conclusion: conclusion, CompletedAt: at}
	}
	ended := func(attempt int, jobs ...Job) Run {
		return Run{Attempt: attempt, Completed: true, Conclusion: "failure", Jobs: jobs}
	}
	mine, early := job(1, 1, "a", "mine", "failure"), job(1, 1, "a", "mine", "failure")
	early.CompletedAt = at.Add(-10 * time.Second)
	for name, c := range map[string]struct {
		run  Run
		want Decision
	}{
		"the run goes on":               {Run{Attempt: 1, Jobs: []Job{mine}}, Decision{}},
		"the run has ended":             {ended(1, mine, job(2, 1, "b", "other", "success")), Decision{Job: 1}},
		"the run was cancelled":         {Run{1, true, "cancelled", []Job{mine}}, Decline("cancelled")},
		"the job passed":                {ended(1, job(1, 1, "a", "mine", "success")), Decline("success")},
		"the job had failed by itself":  {ended(1, early), Decline("had failed before")},
		"the run has no such job":       {ended(1, job(1, 1, "a", "other", "failure")), Decline("no job")},
		"another job failed by itself":  {ended(1, mine, job(2, 1, "b", "other", "failure")), Decision{Job: 1}},
		"all failures are interrupted":  {ended(1, mine, job(2, 1, "b", "also-killed", "failure")), Decision{AllFailed: true}},
		"another job ran out of time":   {ended(1, mine, job(2, 1, "b", "also-killed", "failure"), job(3, 1, "c", "other", "cancelled")), Decision{Job: 1}},
		"another job has its name":      {ended(1, mine, job(2, 1, "a", "other", "success")), Decision{Job: 1}},
		"another runner asks for all":   {ended(1, job(2, 1, "b", "also-killed", "failure"), mine), Decision{}},
		"it is running again already":   {Run{Attempt: 2, Jobs: []Job{mine, job(3, 2, "a", "", "")}}, Decision{State: record.RerunRequested}},
		"another job was run again":     {ended(2, mine, job(3, 2, "a", "mine", "failure")), Decision{Job: 3}},
		"it has had all of its re-runs": {ended(2, job(1, 1, "a", "earlier", "failure"), job(3, 2, "a", "mine", "failure")), Decline("maxReruns (1)")},
	} {
		got := Decide(c.run, runners["mine"], runners, 1)
		if strings.Contains(got.Message, c.want.Message) {
			got.Message = c.want.Message
		}
		if got != c.want {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}
