package scaling

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/demand"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

// scaleSet makes the pool the set with id 1, whose statistics were read a minute ago.
func (s *scene) scaleSet(assigned, running, registered int32) {
	s.spec.GitHub.ScaleSet, s.status.ScaleSet = &v1alpha1.ScaleSet{}, &v1alpha1.ScaleSetStatus{ID: 1}
	statistics := events.Statistics{AssignedJobs: assigned, RunningJobs: running, BusyRunners: running, RegisteredRunners: registered}
	s.status.Demand = demand.Observe(nil, events.Message{ScaleSetID: 1, At: ago(minute), Statistics: &statistics})
}

func (s *scene) entry(phase v1alpha1.JobPhase, runner string, d time.Duration) {
	job, name := &v1alpha1.WorkflowJob{}, fmt.Sprint("set-job-", len(s.Jobs))
	demand.Advance(job, demand.Update{Name: name, Job: v1alpha1.WorkflowJobSpec{ScaleSetJob: name}, Pool: "ci/linux", Phase: phase, Runner: runner, Assigned: true, At: ago(d)})
	s.Jobs = append(s.Jobs, job)
}

func TestAScaleSetIsCountedByTheSameRule(t *testing.T) {
	run(t, []row{
		{"statistics need no record", func(s *scene) { s.scaleSet(3, 0, 0) }, "target 3; create 1 2 3"},
		{"records need no statistics", func(s *scene) { s.scaleSet(0, 0, 0); s.entry(v1alpha1.JobQueued, "", sec) }, "target 1; create 1"},
		{"both tell of one job", func(s *scene) { s.scaleSet(1, 0, 0); s.entry(v1alpha1.JobQueued, "", sec) }, "target 1; create 1"},
		{"the maximum holds", func(s *scene) { s.scaleSet(9, 0, 0); s.max(2) }, "target 2; create 1 2"},
		{"a job that started since the reading", func(s *scene) {
			s.scaleSet(1, 0, 1)
			s.entry(v1alpha1.JobStarted, s.idle().Name, sec)
		}, "target 1"},
		{"a standby that is busy unseen is replaced once", func(s *scene) {
			s.scaleSet(1, 1, 1)
			s.spec.MinRunners = 1
			s.idle()
		}, "target 2; create 2"},
		{"a webhook adds nothing", func(s *scene) { s.scaleSet(1, 0, 0); s.queuedFor(minute) }, "target 1; create 1"},
		{"a webhook waits for GitHub to assign its job", func(s *scene) { s.scaleSet(0, 0, 0); s.queuedFor(10 * sec) }, "target 0; next 20s"},
		{"and then tries another pool", func(s *scene) { s.scaleSet(0, 0, 0); s.queuedFor(30 * sec) }, "target 0; overflow 1"},
		{"at once if the set is paused", func(s *scene) { s.scaleSet(0, 0, 0); s.queued(); s.spec.Paused = true }, "target 0; overflow 1; Paused"},
		{"statistics of an earlier set", func(s *scene) { s.scaleSet(3, 0, 0); s.status.ScaleSet.ID = 2 }, "target 0"},
		{"a standby of an earlier set", func(s *scene) {
			s.scaleSet(0, 0, 0)
			s.spec.MinRunners, s.idle().ScaleSetID = 1, 7
		}, "target 1; retire 1:Replaced"},
		{"no set yet", func(s *scene) {
			s.scaleSet(0, 0, 0)
			s.spec.MinRunners, s.status.ScaleSet, s.Pool.CreationTimestamp = 1, nil, metav1.NewTime(ago(5*sec))
		}, "target 1; Checking; next 40s"},
		{"no listener", func(s *scene) { s.scaleSet(0, 0, 0); s.status.ScaleSet = nil }, "target 0; NoListener"},
		{"a problem beside a working set", func(s *scene) {
			s.scaleSet(1, 0, 0)
			s.status.ScaleSet.Problem = &v1alpha1.Problem{Reason: v1alpha1.ScaleSetLabelsDropped}
		}, "target 1; create 1; ScaleSetLabelsDropped"},
		{"a broken set is probed with no job", func(s *scene) { s.scaleSet(0, 0, 0); s.crashes(3, minute) }, "target 1; create 4; Crashed"},
	})
}

func TestAScaleSetAnnouncesWhatItCouldRun(t *testing.T) {
	for name, tc := range map[string]struct {
		given func(*scene)
		want  int32
	}{
		"healthy":                      {func(s *scene) { s.busy() }, 5},
		"paused":                       {func(s *scene) { s.spec.Paused = true }, 0},
		"deleted":                      {func(s *scene) { s.Pool.DeletionTimestamp = new(metav1.NewTime(t0)) }, 0},
		"broken":                       {func(s *scene) { s.busy(); s.crashes(3, sec) }, 0},
		"broken, with an older runner": {func(s *scene) { s.busy(); old(s.online(time.Hour)); s.crashes(3, sec) }, 2},
		"out of nodes":                 {func(s *scene) { s.busy(); s.spec.MinRunners = 1; waits(s.starting(), record.Unschedulable, time.Hour) }, 1},
		"draining an earlier set":      {func(s *scene) { s.busy().ScaleSetID = 7 }, 4},
	} {
		s := newScene()
		s.scaleSet(0, 0, 0)
		s.max(5)
		tc.given(s)
		if d := s.decide(t); d.Status.Capacity != tc.want || tc.want > 0 && !d.Binding {
			t.Errorf("%s: the capacity is %d (binding: %t), want %d", name, d.Status.Capacity, d.Binding, tc.want)
		}
	}
}

func TestAJobWhoseEndWasLostIsClosedAfterItsRunner(t *testing.T) {
	s := newScene()
	s.scaleSet(1, 1, 1)
	s.entry(v1alpha1.JobStarted, s.idle().Name, 10*minute)
	s.entry(v1alpha1.JobStarted, s.finished().Name, time.Hour)
	if gone := s.decide(t).Gone; len(gone) != 1 || gone[0] != s.Jobs[1] {
		t.Errorf("%v are gone, want only the finished runner's job", gone)
	}
}
