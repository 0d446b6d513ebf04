package removal

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func podIn(state corev1.ContainerState) *corev1.Pod {
	return &corev1.Pod{
		Spec:   corev1.PodSpec{NodeName: "node"},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "runner", State: state}}},
	}
}

var (
	unscheduled = &corev1.Pod{}
	starting    = podIn(corev1.ContainerState{})
	noImage     = podIn(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}})
	running     = podIn(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	exited      = podIn(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}})
	crashed     = podIn(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}})
)

func TestDecide(t *testing.T) {
	fresh := &record.Runner{GitHubID: 1}
	lately := &record.Runner{GitHubID: 1, RemovalAt: now.Add(time.Second - ExitTimeout)}
	longAgo := &record.Runner{GitHubID: 1, RemovalAt: now.Add(-ExitTimeout)}
	for name, c := range map[string]struct {
		Facts
		want Action
	}{
		"it exited":                               {Facts{Runner: fresh, Pod: exited, Unregistered: true}, Delete},
		"it died, and GitHub thinks it busy":      {Facts{Runner: fresh, Pod: crashed, Busy: true}, Delete},
		"its pod is gone, and GitHub is down":     {Facts{Runner: fresh}, Delete},
		"it has a job":                            {Facts{Runner: longAgo, Pod: running, Busy: true}, MarkBusy},
		"it has a job, and its status is late":    {Facts{Runner: fresh, Pod: starting, Busy: true}, MarkBusy},
		"it never started, and is removed":        {Facts{Runner: fresh, Pod: starting, Unregistered: true}, Delete},
		"it has no node, and GitHub is down":      {Facts{Runner: fresh, Pod: unscheduled}, Delete},
		"it has no image, and GitHub is down":     {Facts{Runner: fresh, Pod: noImage}, Delete},
		"it has no config, and GitHub is down":    {Facts{Runner: &record.Runner{}, Pod: starting}, Delete},
		"its record was lost, and GitHub is down": {Facts{Runner: &record.Runner{Reason: record.RecordLost}, Pod: starting}, Postpone},
		"it may have started, and GitHub is down": {Facts{Runner: fresh, Pod: starting}, Postpone},
		"it runs, and is still registered":        {Facts{Runner: longAgo, Pod: running}, Postpone},
		"it runs, and was just removed":           {Facts{Runner: longAgo, Pod: running, Unregistered: true, JustRemoved: true}, AwaitExit},
		"it runs, and was just found unknown":     {Facts{Runner: fresh, Pod: running, Unregistered: true}, AwaitExit},
		"it runs soon after its removal":          {Facts{Runner: lately, Pod: running, Unregistered: true}, AwaitExit},
		"it runs long after its removal":          {Facts{Runner: longAgo, Pod: running, Unregistered: true}, Inspect},
	} {
		if c.Now = now; c.Decide() != c.want {
			t.Errorf("%s: %s, want %s", name, c.Decide(), c.want)
		}
	}
}

func TestWhatIsAskedFirst(t *testing.T) {
	started := []*v1alpha1.WorkflowJob{{}}
	started[0].Labels = map[string]string{v1alpha1.LabelPhase: string(v1alpha1.JobStarted)}
	type asked struct{ needsJobs, hasRunningJob, mayBeRegistered bool }
	for name, c := range map[string]struct {
		Facts
		want asked
	}{
		"a normal end costs no call":      {Facts{Runner: &record.Runner{Job: "j"}, Pod: exited}, asked{}},
		"the same, with its pod gone":     {Facts{Runner: &record.Runner{Job: "j", ExitCode: new(int32(0))}}, asked{}},
		"a crash in a job":                {Facts{Runner: &record.Runner{Job: "j"}, Pod: crashed}, asked{mayBeRegistered: true}},
		"a clean exit with no known job":  {Facts{Runner: &record.Runner{}, Pod: exited}, asked{true, false, true}},
		"a clean exit that a job names":   {Facts{Runner: &record.Runner{}, Pod: exited, Jobs: started}, asked{needsJobs: true}},
		"it runs a job":                   {Facts{Runner: &record.Runner{}, Pod: running, Jobs: started}, asked{true, true, true}},
		"it runs, deregistered":           {Facts{Runner: &record.Runner{Deregistered: true}, Pod: running}, asked{needsJobs: true}},
		"finished":                        {Facts{Runner: &record.Runner{Phase: v1alpha1.RunnerFinished}}, asked{}},
		"finished, but still registered":  {Facts{Runner: &record.Runner{Phase: v1alpha1.RunnerFinished, Leftover: true}}, asked{mayBeRegistered: true}},
		"finished, but a late pod is run": {Facts{Runner: &record.Runner{Phase: v1alpha1.RunnerFinished}, Pod: running}, asked{true, false, true}},
	} {
		if got := (asked{c.NeedsJobs(), c.HasRunningJob(), c.MayBeRegistered()}); got != c.want {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAfterInspection(t *testing.T) {
	const unknown = podstate.ActivityUnknown
	for name, c := range map[string]struct {
		atGitHub, inLog podstate.Activity
		want            Action
	}{
		"nothing is known":                        {unknown, unknown, Search},
		"its log shows no job":                    {unknown, podstate.NoJobYet, Delete},
		"its log shows a job":                     {unknown, podstate.JobRunning, MarkBusy},
		"its log shows the job's end":             {unknown, podstate.JobEnded, Delete},
		"GitHub shows a job, and its log the end": {podstate.JobRunning, podstate.JobEnded, MarkBusy},
		"it hangs in a job that GitHub has ended": {podstate.JobEnded, podstate.JobRunning, Delete},
	} {
		if got := AfterInspection(c.atGitHub, c.inLog); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}
