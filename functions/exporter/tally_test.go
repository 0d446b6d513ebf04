package exporter

import (
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

const never = -1

func at(second int) time.Time {
	if second == never {
		return time.Time{}
	}
	return time.Unix(1_800_000_000+int64(second), 0)
}

func jobAt(queued, started, done int) *v1alpha1.WorkflowJob {
	micro := func(second int) *metav1.MicroTime {
		if second == never {
			return nil
		}
		return new(metav1.NewMicroTime(at(second)))
	}
	return &v1alpha1.WorkflowJob{ObjectMeta: metav1.ObjectMeta{Name: "job", UID: "1"}, Status: v1alpha1.WorkflowJobStatus{
		Pool: "ci/linux", Runner: "runner", QueuedAt: micro(queued), StartedAt: micro(started), DoneAt: micro(done),
	}}
}

func runnerAt(requested, registered, scheduled, running int) *record.Runner {
	return &record.Runner{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "runner"}, Pool: "linux", Phase: v1alpha1.RunnerBusy, Job: "job",
		RequestedAt: at(requested), RegisteredAt: at(registered), ScheduledAt: at(scheduled), RunningAt: at(running),
	}
}

// counts gives the series that are not zero, with the value of their label other than pool.
func counts(t *testing.T, tally *tally) map[string]float64 {
	t.Helper()
	families, err := tally.registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := family.GetName()[len(prefix):]
			for _, label := range metric.GetLabel() {
				if label.GetName() != "pool" {
					name += " " + label.GetValue()
				}
			}
			if value := metric.GetCounter().GetValue() + float64(metric.GetHistogram().GetSampleCount()); value > 0 {
				got[name] += value
			}
		}
	}
	return got
}

func TestStagesAddUpToTheWait(t *testing.T) {
	for name, tc := range map[string]struct {
		runner *record.Runner
		want   [len(stages)]time.Duration
	}{
		"a new node":           {runnerAt(101, 103, 160, 190), [...]time.Duration{1, 2, 57, 30, 10}},
		"a node at once":       {runnerAt(101, 110, 102, 190), [...]time.Duration{1, 9, 0, 80, 10}},
		"a standby runner":     {runnerAt(1, 2, 3, 4), [...]time.Duration{0, 0, 0, 0, 100}},
		"an earlier job's":     {runnerAt(50, 51, 120, 190), [...]time.Duration{0, 0, 20, 70, 10}},
		"late news of the pod": {runnerAt(101, 103, 104, 260), [...]time.Duration{1, 2, 1, 96, 0}},
		"no news of the pod":   {runnerAt(101, 103, never, never), [...]time.Duration{1, 2, 0, 97, 0}},
	} {
		got := splitWait(jobAt(100, 200, never), tc.runner)
		for i := range got {
			if got[i] != tc.want[i]*time.Second {
				t.Errorf("%s: %s took %v, want %d s", name, stages[i], got[i], tc.want[i])
			}
		}
	}
}

func TestStagesAreObservedOnceWhicheverWatchIsFirst(t *testing.T) {
	for _, runnerFirst := range []bool{true, false} {
		var known *record.Runner
		tally := newTally(func(string) *record.Runner { return known })
		job, runner := jobAt(100, 200, never), runnerAt(101, 102, 103, 104)
		if runnerFirst {
			known = runner
			tally.runnerChanged(nil, runner)
		}
		tally.jobChanged(nil, job)
		tally.runnerChanged(known, runner)
		tally.runnerChanged(runner, runner)
		tally.jobChanged(job, job)
		if got := counts(t, tally)["job_wait_stage_seconds start"]; got != 1 || len(tally.unsplit) > 0 {
			t.Errorf("runner first %t: %v observations, and %d jobs held", runnerFirst, got, len(tally.unsplit))
		}
	}
}

func TestUnknownTimesAreNotObservedAndOddWordsBecomeOther(t *testing.T) {
	for name, job := range map[string]*v1alpha1.WorkflowJob{
		"the end told of the start": jobAt(100, 200, 200),
		"only the end was heard":    jobAt(never, 200, 200),
	} {
		job.Status.Conclusion, job.Status.Recovered = "<any text>", true
		tally := newTally(func(string) *record.Runner { return nil })
		tally.jobChanged(nil, job)
		tally.jobChanged(job, nil)
		tally.runnerChanged(nil, &record.Runner{Phase: v1alpha1.RunnerFinished, Reason: "FromALaterRelease"})
		want := map[string]float64{
			"jobs_recorded_total sweep": 1, "jobs_started_total": 1, "jobs_completed_total other": 1,
			"runners_finished_total": 1, "runner_failures_total other": 1,
		}
		if diff := cmp.Diff(want, counts(t, tally)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestEveryReasonThatIsStoredIsALabelValue(t *testing.T) {
	for _, file := range []string{"../../pkg/core/record/reason.go", "../../pkg/github/errors.go", "../../pkg/core/scaling/status.go"} {
		source, err := os.ReadFile(file)
		constants := regexp.MustCompile(`(?m)^\t\w+ +(?:Reason +)?= "(\w+)"`).FindAllStringSubmatch(string(source), -1)
		if len(constants) == 0 {
			t.Fatalf("no reason in %s: %v", file, err)
		}
		for _, constant := range constants {
			runner := record.Runner{Reason: record.Reason(constant[1])}
			// The second belongs to the condition Warning.
			if runner.Failed() && runner.Reason != "SlowNodeScaling" && !slices.Contains(poolReasons, runner.Reason) {
				t.Errorf("%s would be reported as %s", runner.Reason, other)
			}
		}
	}
}
