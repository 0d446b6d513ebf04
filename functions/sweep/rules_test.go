package sweep

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func linux() *v1alpha1.RunnerPool {
	return &v1alpha1.RunnerPool{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "linux", UID: "3f9c2d10"},
		Spec:       v1alpha1.RunnerPoolSpec{GitHub: v1alpha1.GitHubSpec{Credentials: []string{"github"}}},
		Status:     v1alpha1.RunnerPoolStatus{Floor: 1000},
	}
}

func ticket(number int, r record.Runner) *record.Runner {
	r.Namespace, r.Name, r.Pool = "ci", fmt.Sprint("linux-3f9c2-", number), "linux"
	return &r
}

func podIn(state corev1.ContainerState) *corev1.Pod {
	return &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "runner", State: state}}}}
}

func typesOf(due []reminder) string {
	var types []string
	for _, r := range due {
		types = append(types, r.eventType)
	}
	return strings.Join(types, " ")
}

func TestRemindersSendAgainWhatWasLost(t *testing.T) {
	old := now.Add(-time.Minute)
	pending := &corev1.Pod{}
	running := podIn(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	exited := podIn(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}})
	asleep := podIn(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError"}})
	leaving := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.NewTime(now))}}
	for name, c := range map[string]struct {
		runner record.Runner
		pod    *corev1.Pod
		secret bool
		want   string
	}{
		"just requested":            {record.Runner{Phase: "Requested", RequestedAt: now}, nil, false, ""},
		"no pod":                    {record.Runner{Phase: "Requested", RequestedAt: old}, nil, false, events.RunnerRequested},
		"no registration":           {record.Runner{Phase: "Requested", RequestedAt: old}, pending, false, events.RunnerRequested},
		"its name was taken":        {record.Runner{Phase: "Requested", ConflictAt: old}, pending, false, events.RunnerRequested},
		"refused, so score probes":  {record.Runner{Phase: "Requested", Waiting: record.QuotaExceeded}, nil, false, ""},
		"no Secret":                 {record.Runner{Phase: "Starting", RegisteredAt: old}, pending, false, events.RunnerRequested},
		"a Secret that was missed":  {record.Runner{Phase: "Starting", RegisteredAt: old}, asleep, true, events.ResourceUpdated},
		"an unnoticed start":        {record.Runner{Phase: "Starting", RegisteredAt: old}, running, true, events.ResourceUpdated},
		"idle":                      {record.Runner{Phase: "Idle", RunningAt: old}, running, true, ""},
		"an unnoticed exit":         {record.Runner{Phase: "Busy", RunningAt: old}, exited, true, events.ResourceUpdated},
		"an unnoticed deletion":     {record.Runner{Phase: "Busy", RunningAt: old}, nil, true, events.ResourceDeleted},
		"just retired":              {record.Runner{Phase: "Retiring", RetiredAt: now}, exited, true, ""},
		"retired long ago":          {record.Runner{Phase: "Retiring", RetiredAt: old}, exited, true, events.RunnerRetired},
		"a tombstone":               {record.Runner{Phase: "Finished", FinishedAt: old}, leaving, false, ""},
		"a tombstone with a pod":    {record.Runner{Phase: "Finished", FinishedAt: old}, running, false, events.RunnerRetired},
		"a tombstone with a Secret": {record.Runner{Phase: "Finished", FinishedAt: old}, nil, true, events.RunnerRetired},
		"still registered":          {record.Runner{Phase: "Finished", FinishedAt: old, Leftover: true}, nil, false, events.RunnerRetired},
	} {
		runner := ticket(1, c.runner)
		found := contents{pods: map[string]*corev1.Pod{}, secrets: map[string]bool{"not-a-runners": true}}
		if c.pod != nil {
			found.pods[runner.Name] = c.pod
		}
		if c.secret {
			found.secrets[runner.Name] = true
		}
		records := record.Snapshot{Pools: []*v1alpha1.RunnerPool{linux()}, Runners: []*record.Runner{runner}}
		if got := typesOf(reminders("ci", records, found, now)); got != c.want {
			t.Errorf("%s: sent %q, want %q", name, got, c.want)
		}
	}
}

func TestALargeBacklogCostsOneEvent(t *testing.T) {
	waiting := slices.Repeat([]*record.Runner{ticket(1, record.Runner{})}, fewWaiting+1)
	if got := typesOf(backlogReminders(linux(), waiting, now)); got != events.RegistrationDue {
		t.Errorf("sent %s", got)
	}
}

func TestATombstoneGoesOnlyWhenNothingNeedsIt(t *testing.T) {
	finished := func(number int, age time.Duration, r record.Runner) *record.Runner {
		r.Phase, r.FinishedAt = v1alpha1.RunnerFinished, now.Add(-age)
		return ticket(number, r)
	}
	registered := map[events.Ref]bool{ticket(2, record.Runner{}).Ref(): true}
	for name, c := range map[string]struct {
		runner           *record.Runner
		goes, goesNoPool bool
	}{
		"settled":             {finished(1, settled, record.Runner{}), true, true},
		"young":               {finished(1, settled-1, record.Runner{}), false, false},
		"live":                {ticket(1, record.Runner{Phase: v1alpha1.RunnerRetiring}), false, false},
		"at the floor":        {finished(1000, time.Hour, record.Runner{}), false, true},
		"listed by GitHub":    {finished(2, time.Hour, record.Runner{}), false, false},
		"not yet released":    {finished(1, settled, record.Runner{Leftover: true}), false, false},
		"today's failure":     {finished(1, time.Hour, record.Runner{Reason: record.Crashed}), false, true},
		"yesterday's failure": {finished(1, failureKept, record.Runner{Reason: record.Crashed}), true, true},
	} {
		goes := func(pool *v1alpha1.RunnerPool) bool {
			return len(expiredRunners(pool, []*record.Runner{c.runner}, registered, now)) == 1
		}
		if goes(linux()) != c.goes || goes(nil) != c.goesNoPool {
			t.Errorf("%s: goes = %t, and %t once its pool has vanished", name, goes(linux()), goes(nil))
		}
	}

	var failures []*record.Runner
	for i := range maxFailuresKept + 1 {
		failures = append(failures, finished(i+1, time.Hour-time.Duration(i), record.Runner{Reason: record.Crashed}))
	}
	if got := expiredRunners(linux(), failures, nil, now); len(got) != 1 || got[0] != failures[0] {
		t.Errorf("%d failures go, want only the oldest", len(got))
	}
}

func TestAJobsRecordLastsAsLongAsItCanMatter(t *testing.T) {
	live := ticket(1, record.Runner{Phase: v1alpha1.RunnerBusy})
	for _, c := range []struct {
		phase v1alpha1.JobPhase
		pool  string
		kept  time.Duration
	}{
		{v1alpha1.JobQueued, "ci/linux", queuedJobKept},
		{v1alpha1.JobQueued, "ci/gone", settled},
		{v1alpha1.JobStarted, "ci/linux", startedJobKept},
		{v1alpha1.JobDone, "ci/linux", doneJobKept},
	} {
		job := &v1alpha1.WorkflowJob{Status: v1alpha1.WorkflowJobStatus{Pool: c.pool}}
		record.Advance(job, record.JobUpdate{Phase: c.phase}, now)
		records := record.Snapshot{Pools: []*v1alpha1.RunnerPool{linux()}, Runners: []*record.Runner{live}, Jobs: []*v1alpha1.WorkflowJob{job}}
		if len(expiredJobs(records, now.Add(c.kept-1))) != 0 || len(expiredJobs(records, now.Add(c.kept))) != 1 {
			t.Errorf("a job that is %s in %s is not kept for %s", c.phase, c.pool, c.kept)
		}
		if job.Status.Runner = live.Name; len(expiredJobs(records, now.Add(2*startedJobKept))) != 0 {
			t.Errorf("a job that is %s goes before its runner", c.phase)
		}
	}
}

func TestASightingIsWrittenOnlyWhenItIsNews(t *testing.T) {
	r := &record.Runner{Phase: v1alpha1.RunnerIdle}
	online, offline, busy := github.Runner{Online: true}, github.Runner{}, github.Runner{Online: true, Busy: true}
	for i, seen := range []github.Runner{offline, online, offline, online, busy} {
		if !r.Sight(seen.Online, seen.Busy, now) || r.Sight(seen.Online, seen.Busy, now) {
			t.Errorf("sighting %d was not news exactly once", i)
		}
		if r.OfflineSince.IsZero() != seen.Online || (r.Phase == v1alpha1.RunnerBusy) != seen.Busy {
			t.Errorf("sighting %d leaves it %s, offline since %s", i, r.Phase, r.OfflineSince)
		}
	}
}
