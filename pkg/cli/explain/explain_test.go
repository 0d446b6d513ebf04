package explain

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/overview"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/webhook"
)

// queuedJob is one job that has waited a minute in an empty pool.
func queuedJob() *Facts {
	queued := time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)
	pool := &v1alpha1.RunnerPool{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "linux", UID: "abcde"}}
	pool.Spec.GitHub = v1alpha1.GitHubSpec{URL: "https://github.com/acme", Credentials: []string{"one", "two"}}
	spec := v1alpha1.WorkflowJobSpec{Host: "github.com", ID: 7, Repository: "acme/web", Labels: []string{"linux"}}
	job := &v1alpha1.WorkflowJob{Status: v1alpha1.WorkflowJobStatus{Pool: "ci/linux"}}
	record.Advance(job, record.JobUpdate{Job: spec, Phase: v1alpha1.JobQueued}, queued)
	return &Facts{
		Records:  &overview.Records{Snapshot: record.Snapshot{Pools: []*v1alpha1.RunnerPool{pool}, Jobs: []*v1alpha1.WorkflowJob{job}}, Now: queued.Add(time.Minute)},
		Subjects: []Subject{{Spec: spec, Record: job, GitHub: &webhook.Job{Status: webhook.Queued, CreatedAt: webhook.Time{Time: queued}}}},
	}
}

func addRunner(f *Facts, phase v1alpha1.RunnerPhase) *record.Runner {
	runner := &record.Runner{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "linux-abcde-1"}, Pool: "linux", Phase: phase, RequestedAt: f.Now.Add(-time.Minute)}
	f.Runners = append(f.Runners, runner)
	return runner
}

func TestExplain(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Facts)
		cause  Cause
		says   string
	}{
		"score does not act":         {func(*Facts) {}, Stalled, "score has not created"},
		"score is about to":          {func(f *Facts) { f.Now = f.Now.Add(-59 * time.Second) }, Starting, "about to create"},
		"provision does not act":     {func(f *Facts) { addRunner(f, v1alpha1.RunnerRequested) }, Stalled, "not registered"},
		"a concurrency group":        {func(f *Facts) { f.Subjects[0].GitHub.Status = "pending" }, HeldByGitHub, "pending"},
		"a gate despite a record":    {func(f *Facts) { f.Subjects[0].GitHub.Status = "waiting" }, AwaitingApproval, "approval"},
		"a deleted pool":             {func(f *Facts) { f.Pools[0].DeletionTimestamp = &metav1.Time{Time: f.Now} }, PoolDeleted, "deleted"},
		"a pool that lost its label": {func(f *Facts) { f.Pools[0].Spec.Labels = []string{"arm"} }, LabelsMissing, `lacks "linux"`},
		"a pool of none":             {func(f *Facts) { f.Pools[0].Spec.MaxRunners = new(int32(0)) }, AtMaximum, "0 runners"},
		"one of two credentials is limited": {func(f *Facts) {
			addRunner(f, v1alpha1.RunnerRequested)
			f.LimitedUntil = map[string]time.Time{"one": f.Now.Add(time.Hour)}
		}, Stalled, "not registered"},
		"both are, so the sooner counts": {func(f *Facts) {
			addRunner(f, v1alpha1.RunnerRequested)
			f.LimitedUntil = map[string]time.Time{"one": f.Now.Add(time.Hour), "two": f.Now.Add(5 * time.Minute)}
		}, RateLimited, "(in 5m)"},
		"admission refuses the pod": {func(f *Facts) {
			addRunner(f, v1alpha1.RunnerRequested).Wait(record.PodRefused, "violates PodSecurity", f.Now)
		}, PodRefused, "violates PodSecurity"},
		"a ConfigMap is missing": {func(f *Facts) {
			addRunner(f, v1alpha1.RunnerStarting).Wait(record.ContainerConfig, "configmap tools not found", f.Now)
		}, ContainerConfig, "configmap tools"},
		"the pool came after the job": {func(f *Facts) {
			f.Jobs, f.Subjects[0].Record, f.Pools[0].CreationTimestamp.Time = nil, nil, f.Now
		}, WebhookMissing, "before pool linux existed"},
		"only a webhook names the enterprise": {func(f *Facts) {
			f.Jobs, f.Subjects[0].Record, f.Pools[0].Spec.GitHub.URL = nil, nil, "https://github.com/enterprises/big"
		}, WebhookMissing, "pool linux fits"},
		"another system's runner": {func(f *Facts) {
			f.Subjects[0].GitHub.Status, f.Subjects[0].GitHub.RunnerName = webhook.InProgress, "GitHub Actions 4"
		}, Running, "not one of startline's"},
	} {
		facts := queuedJob()
		c.change(facts)
		if got := Explain(facts)[0]; got.Cause != c.cause || !strings.Contains(got.Message, c.says) || got.Cause.Problem() && got.Fix == "" {
			t.Errorf("%s: got %+v, want %s saying %q", name, got.Diagnosis, c.cause, c.says)
		}
	}
}

func TestARunnerThatTookAJobWasOnlineThoughItsRecordLags(t *testing.T) {
	facts := queuedJob()
	job := facts.Subjects[0].GitHub
	job.Status, job.RunnerName, job.StartedAt.Time = webhook.InProgress, addRunner(facts, v1alpha1.RunnerStarting).Name, facts.Now
	if online := Explain(facts)[0].Timeline[4]; online.Name != "online" || !online.At.Equal(facts.Now) {
		t.Errorf("got %+v", online)
	}
}

func TestARunWithNoJobsGoesByItsOwnState(t *testing.T) {
	for run, want := range map[rest.Run]Cause{
		{Status: "action_required"}:                          AwaitingApproval,
		{Status: "waiting"}:                                  AwaitingApproval,
		{Status: "completed", Conclusion: "action_required"}: AwaitingApproval,
		{Status: "pending"}:                                  HeldByGitHub,
		{Status: "queued"}:                                   HeldByGitHub,
		{Status: "completed", Conclusion: "startup_failure"}: Finished,
	} {
		facts := queuedJob()
		facts.Subjects = []Subject{{EmptyRun: &run}}
		if got := Explain(facts)[0]; got.Cause != want || got.State != run.Status || got.Pool != "" || want.Problem() && got.Fix == "" {
			t.Errorf("%+v: got %+v, want %s", run, got, want)
		}
	}
}
