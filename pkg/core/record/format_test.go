package record

import (
	"reflect"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// Clusters hold objects like these across upgrades. Add to them; never change what is there.
const (
	storedRunner = `
metadata:
  name: linux-3f9c2-7
  namespace: ci
  labels: {startline.dev/pool: linux, startline.dev/phase: Finished}
  annotations:
    startline.dev/revision: 0a1b2c
    startline.dev/github-id: "9007199254740993"
    startline.dev/github-url: https://github.com/acme
    startline.dev/credential: github
    startline.dev/job: github-com-42
    startline.dev/node: node-1
    startline.dev/hooks: "true"
    startline.dev/waiting: Unschedulable
    startline.dev/reason: Exited
    startline.dev/message: done
    startline.dev/exit-code: "0"
    startline.dev/deregistered: "true"
    startline.dev/leftover: "true"
    startline.dev/requested-at: "2026-01-01T12:00:01.000000Z"
    startline.dev/waiting-since: "2026-01-01T12:00:02.000000Z"
    startline.dev/conflict-at: "2026-01-01T12:00:03.000000Z"
    startline.dev/registered-at: "2026-01-01T12:00:04.000000Z"
    startline.dev/scheduled-at: "2026-01-01T12:00:05.000000Z"
    startline.dev/running-at: "2026-01-01T12:00:06.000000Z"
    startline.dev/online-at: "2026-01-01T12:00:07.000000Z"
    startline.dev/offline-since: "2026-01-01T12:00:08.000000Z"
    startline.dev/unlisted-at: "2026-01-01T12:00:09.000000Z"
    startline.dev/busy-at: "2026-01-01T12:00:10.000000Z"
    startline.dev/vetoed-at: "2026-01-01T12:00:11.000000Z"
    startline.dev/retired-at: "2026-01-01T12:00:12.000000Z"
    startline.dev/removal-at: "2026-01-01T12:00:13.000000Z"
    startline.dev/exited-at: "2026-01-01T12:00:14.000000Z"
    startline.dev/finished-at: "2026-01-01T12:00:15.000000Z"
    startline.dev/from-a-later-release: kept
`
	storedJob = `
metadata:
  name: github-com-42
  labels: {startline.dev/phase: Done, startline.dev/runner: linux-3f9c2-7}
spec:
  host: github.com
  id: 42
  runID: 5
  repository: acme/web
  organization: holding
  enterprise: acme-corp
  public: true
  labels: [self-hosted, linux]
  workflow: CI
  name: build
  url: https://github.com/acme/web/actions/runs/5/job/42
status:
  pool: ci/linux
  leftPools: [ci/spot]
  runner: linux-3f9c2-7
  conclusion: success
  recovered: true
  queuedAt: "2026-01-01T12:00:01.000000Z"
  startedAt: "2026-01-01T12:00:02.000000Z"
  doneAt: "2026-01-01T12:00:03.000000Z"
`
)

func second(n int) time.Time { return time.Date(2026, 1, 1, 12, 0, n, 0, time.UTC) }

func decode[T any](t *testing.T, stored string) *T {
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(stored), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestAStoredRunnerAlwaysReadsAndWritesTheSame(t *testing.T) {
	stored := decode[v1alpha1.EphemeralRunner](t, storedRunner)
	want := &Runner{
		ObjectMeta: metav1.ObjectMeta{Name: "linux-3f9c2-7", Namespace: "ci", Labels: stored.Labels, Annotations: map[string]string{"startline.dev/from-a-later-release": "kept"}},
		Pool:       "linux", Phase: v1alpha1.RunnerFinished, Revision: "0a1b2c",
		GitHubID: 9007199254740993, GitHubURL: "https://github.com/acme", Credential: "github", Job: "github-com-42", Node: "node-1", Hooks: true,
		Waiting: Unschedulable, Reason: Exited, Message: "done", ExitCode: new(int32(0)), Deregistered: true, Leftover: true,
		RequestedAt: second(1), WaitingSince: second(2), ConflictAt: second(3), RegisteredAt: second(4), ScheduledAt: second(5),
		RunningAt: second(6), OnlineAt: second(7), OfflineSince: second(8), UnlistedAt: second(9), BusyAt: second(10),
		VetoedAt: second(11), RetiredAt: second(12), RemovalAt: second(13), ExitedAt: second(14), FinishedAt: second(15),
	}
	if got := ParseRunner(stored); !reflect.DeepEqual(got, want) {
		t.Errorf("read\n%+v\nwant\n%+v", *got, *want)
	}
	if got := want.Object(); !reflect.DeepEqual(got, stored) {
		t.Errorf("wrote\n%v\nwant\n%v", got.Annotations, stored.Annotations)
	}
	for field, value := range reflect.ValueOf(*want).Fields() {
		if value.IsZero() && reflect.ValueOf(laterFields).FieldByName(field.Name).IsZero() {
			t.Errorf("the stored runner lacks %s", field.Name)
		}
	}
}

// The annotations that were added after storedRunner was written, and their values.
var (
	laterAnnotations = map[string]string{
		"startline.dev/requests":         "cpu=2,memory=4Gi",
		"startline.dev/output":           "a\nb",
		"startline.dev/pod-kept":         "true",
		"startline.dev/interrupted-at":   "2026-01-01T12:00:17.000000Z",
		"startline.dev/rerun":            "Declined",
		"startline.dev/rerun-message":    "its run was cancelled",
		"startline.dev/rerun-at":         "2026-01-01T12:00:18.000000Z",
		"startline.dev/searched-through": "acme/web",
		"startline.dev/reserved-until":   "2026-01-01T12:00:16.000000Z",
		"startline.dev/connect-error":    "timed out",
		"startline.dev/refused-for":      "QuotaExceeded",
		"startline.dev/refused-until":    "2026-01-01T12:00:30.000000Z",
		"startline.dev/scale-set-id":     "7",
	}
	laterFields = Runner{
		Requests: "cpu=2,memory=4Gi",
		Output:   "a\nb", PodKept: true, InterruptedAt: second(17), Rerun: RerunDeclined, RerunMessage: "its run was cancelled", RerunAt: second(18),
		SearchedThrough: "acme/web",
		ConnectError:    "timed out",
		RefusedFor:      QuotaExceeded,
		RefusedUntil:    second(30),
		ScaleSetID:      7,
		ReservedUntil:   second(16),
	}
)

func TestLaterAnnotationsAlwaysReadAndWriteTheSame(t *testing.T) {
	stored := laterFields.Object()
	if !reflect.DeepEqual(stored.Annotations, laterAnnotations) {
		t.Errorf("wrote\n%v\nwant\n%v", stored.Annotations, laterAnnotations)
	}
	got := ParseRunner(stored)
	if got.ObjectMeta = laterFields.ObjectMeta; !reflect.DeepEqual(*got, laterFields) {
		t.Errorf("read\n%+v\nwant\n%+v", *got, laterFields)
	}
}

func TestAnUnreadableAnnotationCountsAsAbsent(t *testing.T) {
	r := ParseRunner(decode[v1alpha1.EphemeralRunner](t, `
metadata:
  creationTimestamp: "2026-01-01T12:00:09Z"
  annotations: {startline.dev/github-id: "99999999999999999999", startline.dev/exit-code: x, startline.dev/requested-at: noon}
`))
	if r.GitHubID != 0 || r.ExitCode != nil || !r.RequestedAt.Equal(second(9)) {
		t.Errorf("read the id %d, the exit code %v and the time %s", r.GitHubID, r.ExitCode, r.RequestedAt)
	}
}

func TestAStoredJobIsWhatItsNewsAddUpTo(t *testing.T) {
	spec := v1alpha1.WorkflowJobSpec{
		Host: "github.com", ID: 42, RunID: 5, Repository: "acme/web", Organization: "holding", Enterprise: "acme-corp", Public: true,
		Labels: []string{"self-hosted", "linux"}, Workflow: "CI", Name: "build", URL: "https://github.com/acme/web/actions/runs/5/job/42",
	}
	job := &v1alpha1.WorkflowJob{Status: v1alpha1.WorkflowJobStatus{Pool: "ci/linux", LeftPools: []string{"ci/spot"}}}
	Advance(job, JobUpdate{Job: spec, Phase: v1alpha1.JobQueued, Recovered: true}, second(1))
	Advance(job, JobUpdate{Job: spec, Phase: v1alpha1.JobStarted, Runner: "linux-3f9c2-7"}, second(2))
	Advance(job, JobUpdate{Job: spec, Phase: v1alpha1.JobDone, Runner: "linux-3f9c2-7", Conclusion: "success"}, second(3))
	if stored := decode[v1alpha1.WorkflowJob](t, storedJob); !equality.Semantic.DeepEqual(job, stored) {
		t.Errorf("wrote\n%+v\nwant\n%+v", job, stored)
	}
}

func TestAJobsNameNeverChanges(t *testing.T) {
	for host, want := range map[string]string{"github.com": "github-com-42", "git.example.com:8443": "git-example-com-8443-b81ba9-42"} {
		if got := JobName(host, 42); got != want {
			t.Errorf("JobName(%q, 42) = %s, want %s", host, got, want)
		}
	}
}
