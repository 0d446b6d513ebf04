package record

import (
	"math"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

func TestAJobsNewsMayComeTwiceAndInAnyOrder(t *testing.T) {
	spec := v1alpha1.WorkflowJobSpec{Host: "github.com", ID: 1}
	news := []JobUpdate{
		{Job: spec, Phase: v1alpha1.JobQueued},
		{Job: spec, Phase: v1alpha1.JobStarted, Runner: "GitHub Actions 5"},
		{Job: spec, Phase: v1alpha1.JobDone, Runner: "GitHub Actions 5", Conclusion: "failure"},
	}
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		job, furthest := &v1alpha1.WorkflowJob{}, -1
		for _, i := range slices.Concat(order, order) {
			if changed := Advance(job, news[i], second(i)); changed != (i > furthest) {
				t.Errorf("order %v: news %d changed the record: %t", order, i, changed)
			}
			furthest = max(furthest, i)
		}
		if s := job.Status; job.Phase() != v1alpha1.JobDone || s.Runner != "GitHub Actions 5" || s.Conclusion != "failure" || s.StartedAt == nil || len(job.Labels) != 1 {
			t.Errorf("order %v gave %v, %+v", order, job.Labels, s)
		}
	}
}

func TestJobNamesAreValidAndKeepHostsApart(t *testing.T) {
	seen := map[string]bool{}
	for _, host := range []string{"github.com", "github-com", "a.b", "a-b", "[::1]:80", "日本", strings.Repeat("a.", 100), strings.Repeat("a.", 101)} {
		name := JobName(host, math.MaxInt64)
		if problems := validation.IsDNS1123Label(name); len(problems) > 0 || seen[name] {
			t.Errorf("%q gives %q: %v, seen before = %t", host, name, problems, seen[name])
		}
		seen[name] = true
	}
}

func TestEveryPoolsTicketsAreShortValidNames(t *testing.T) {
	for _, name := range []string{"a", "linux.large", "7-up-2", strings.Repeat("a", 63), strings.Repeat("a", 36) + ".b"} {
		prefix := Prefix(&v1alpha1.RunnerPool{ObjectMeta: metav1.ObjectMeta{Name: name, UID: "3f9c2d10-0000"}})
		for _, number := range []int64{1, 9_999_999_999} {
			ticket := TicketName(prefix, number)
			gotPrefix, gotNumber := SplitTicket(ticket)
			if !IsTicket(ticket) || len(ticket) > 54 || len(validation.IsDNS1123Label(ticket)) > 0 || gotPrefix != prefix || gotNumber != number || UIDPart(prefix) != "3f9c2" {
				t.Errorf("pool %s issues %s, which splits into %s and %d", name, ticket, gotPrefix, gotNumber)
			}
		}
	}
	for _, name := range []string{"", "linux", "linux-3f9c2", "linux-3f9c2-0", "linux-3f9c2-01", "linux-runne-1", "linux-3f9c2-1\n", "../a-3f9c2-1"} {
		if IsTicket(name) {
			t.Errorf("%q passes for a ticket", name)
		}
	}
}

func TestPhasesMoveOnlyDownButForRetiringToBusy(t *testing.T) {
	phases := []v1alpha1.RunnerPhase{"Requested", "Starting", "Idle", "Busy", "Retiring", "Finished"}
	for name, c := range map[string]struct {
		change func(*Runner) bool
		want   string
	}{
		"Register": {func(r *Runner) bool { return r.Register(1, "url", "github", second(1)) }, "Starting Starting Idle Busy Retiring Finished"},
		"Occupy":   {func(r *Runner) bool { return r.Occupy(second(1)) }, "Busy Busy Busy Busy Busy Finished"},
		"Retire":   {func(r *Runner) bool { return r.Retire(Surplus, "", second(1)) }, "Retiring Retiring Retiring Retiring Retiring Finished"},
		"Finish":   {func(r *Runner) bool { return r.Finish(second(1)) }, "Requested Starting Idle Busy Finished Finished"},
		"Veto after the exit": {func(r *Runner) bool {
			r.ExitedAt = second(1)
			return r.Veto(second(2))
		}, "Requested Starting Idle Busy Retiring Finished"},
	} {
		for i, want := range strings.Fields(c.want) {
			r := &Runner{Phase: phases[i]}
			if changed := c.change(r); string(r.Phase) != want || changed != (r.Phase != phases[i]) || c.change(r) {
				t.Errorf("%s takes %s to %s, and reports %t; want %s, once", name, phases[i], r.Phase, changed, want)
			}
		}
	}
}

func TestACleanExitThatLeftItsRegistrationFailedUnlessAJobTurnsUp(t *testing.T) {
	r := &Runner{Phase: v1alpha1.RunnerIdle}
	r.Retire(Exited, "", second(1))
	if r.Deregister(false); !r.FailedToStart() {
		t.Errorf("the reason is %s", r.Reason)
	}
	if r.Claim("github-com-1", second(2)); r.Failed() || r.Claim("github-com-2", second(3)) {
		t.Errorf("the reason is %s, and the job %s", r.Reason, r.Job)
	}
}

func TestARunnerDidNotTakeAJobThatStartedBeforeIt(t *testing.T) {
	r := &Runner{ObjectMeta: metav1.ObjectMeta{Name: "linux-3f9c2-1"}, RequestedAt: second(5)}
	for at, want := range map[int]bool{4: false, 5: true} {
		job := &v1alpha1.WorkflowJob{Status: v1alpha1.WorkflowJobStatus{Runner: r.Name, StartedAt: new(metav1.NewMicroTime(second(at)))}}
		if r.Took(job) != want {
			t.Errorf("Took is %t for a start at second %d", !want, at)
		}
	}
}
