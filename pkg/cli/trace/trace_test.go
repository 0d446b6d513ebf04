package trace

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"startline.dev/startline/pkg/core/scope"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/webhook"
	"startline.dev/startline/test/simgithub"
)

// skipping is a clock on which a wait ends at once, because it moves the time.
type skipping struct{ *clocktesting.FakeClock }

func (c skipping) NewTimer(d time.Duration) clock.Timer {
	timer := c.FakeClock.NewTimer(d)
	c.Step(d)
	return timer
}

type fixture struct {
	*simgithub.Server
	t     *testing.T
	clock skipping
	lines []string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, clock: skipping{clocktesting.NewFakeClock(time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC))}}
	f.Server = simgithub.New(simgithub.Options{Clock: f.clock})
	t.Cleanup(f.Close)
	f.AddToken("token")
	return f
}

func (f *fixture) run(spec simgithub.JobSpec, duration time.Duration) {
	spec.Hosted = true
	id := f.Queue(spec)
	f.clock.Step(duration)
	f.Finish(id)
}

func (f *fixture) collect(ctx context.Context, path string, since time.Duration) ([]Job, error) {
	server, _ := scope.ParseServer(f.APIURL())
	credentials := github.WithToken(server, "token")
	credentials.Clock = f.clock
	client, err := rest.New(credentials).Open(ctx, github.Target{URL: server.Web() + path}, "token")
	if err != nil {
		f.t.Fatal(err)
	}
	report := func(line string) { f.lines = append(f.lines, line) }
	return (&Collector{Client: client, Clock: f.clock, Since: f.clock.Now().Add(-since), Report: report}).Collect(ctx)
}

func (f *fixture) expect(jobs []Job, err error, want int, words ...string) {
	f.t.Helper()
	if len(jobs) != want || err != nil {
		f.t.Errorf("got %d jobs and %v, want %d", len(jobs), err, want)
	}
	for _, word := range words {
		if !strings.Contains(strings.Join(f.lines, "\n"), word) {
			f.t.Errorf("the progress lacks %q: %q", word, f.lines)
		}
	}
}

func TestAnOrganisationsFinishedJobsAreWrittenAsText(t *testing.T) {
	f := newFixture(t)
	f.AddRepository(simgithub.Repository{Name: "closed"})
	f.run(simgithub.JobSpec{Labels: []string{"old"}}, time.Minute)
	f.clock.Step(2 * time.Hour)
	f.run(simgithub.JobSpec{Labels: []string{"linux", "x64"}, Workflow: "CI", Name: `say "a,b"`}, 90*time.Second)
	f.run(simgithub.JobSpec{Repository: "api", Labels: []string{"=cmd"}, Workflow: "CI", Name: "a\nb", NoPush: true}, time.Minute)
	f.Queue(simgithub.JobSpec{Labels: []string{"linux"}, Skipped: true})
	f.Queue(simgithub.JobSpec{Labels: []string{"linux"}, Hosted: true})
	f.Cancel(f.Queue(simgithub.JobSpec{Labels: []string{"linux"}}))
	var failed atomic.Bool
	f.Intercept(func(r simgithub.Request) simgithub.Outcome {
		if strings.Contains(r.Path, "/closed/") {
			return simgithub.Outcome{Status: http.StatusForbidden}
		} else if strings.HasSuffix(r.Route, "/jobs") && !failed.Swap(true) {
			return simgithub.Outcome{Status: http.StatusBadGateway}
		}
		return simgithub.Outcome{}
	})
	jobs, err := f.collect(t.Context(), "/acme", time.Hour)
	f.expect(jobs, err, 2, "left out acme/closed", "reading 5 runs")
	for i := range jobs {
		jobs[i].Run = "1"
	}
	var out bytes.Buffer
	const want = `arrival,duration,label,run,job,wait
2026-03-02T11:01:00Z,90,"linux,x64",1,"acme/web/CI/say ""a,b""",0
2026-03-02T11:02:30Z,60,'=cmd,1,acme/api/CI/a b,0
`
	if err := WriteCSV(&out, jobs); err != nil || out.String() != want {
		t.Errorf("wrote %s, %v", out.String(), err)
	}
}

func TestRunsBeyondGitHubsThousandAreReadOnceWithinTheLimits(t *testing.T) {
	const runs = 1050
	f := newFixture(t)
	for n := range runs {
		f.run(simgithub.JobSpec{Labels: []string{"linux"}}, time.Duration(n%2)*time.Second)
	}
	f.SetLimits(simgithub.Limits{PerHour: 400})
	jobs, err := f.collect(t.Context(), "/acme/web", time.Hour)
	f.expect(jobs, err, runs, "left to its other users")
	if slices.ContainsFunc(f.Calls(), func(call simgithub.Call) bool { return call.Limited }) {
		t.Error("the quota was spent")
	}
}

func TestARefusalForSpeedIsWaitedOut(t *testing.T) {
	f := newFixture(t)
	for range 30 {
		f.run(simgithub.JobSpec{Labels: []string{"linux"}}, time.Second)
	}
	f.SetLimits(simgithub.Limits{PointsPerMinute: 20})
	jobs, err := f.collect(t.Context(), "/acme/web", time.Hour)
	f.expect(jobs, err, 30, "rate limit")
}

func TestAnInterruptedTraceKeepsTheNewestJobs(t *testing.T) {
	f := newFixture(t)
	for range 60 {
		f.run(simgithub.JobSpec{Labels: []string{"linux"}}, time.Minute)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var calls atomic.Int64
	f.Intercept(func(simgithub.Request) simgithub.Outcome {
		if calls.Add(1) == 20 {
			interrupt()
		}
		return simgithub.Outcome{}
	})
	jobs, err := f.collect(ctx, "/acme/web", 2*time.Hour)
	old := func(job Job) bool { return f.clock.Since(job.Arrival) > 30*time.Minute }
	if !errors.Is(err, context.Canceled) || len(jobs) < 10 || slices.ContainsFunc(jobs, old) {
		t.Errorf("got %v, %v", jobs, err)
	}
}

func TestEachAttemptIsARunWithOnlyTheJobsThatItRepeated(t *testing.T) {
	at := time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC)
	job := func(attempt int64, created, started time.Duration) (Job, bool) {
		return jobOf(rest.Run{ID: 7}, rest.AttemptedJob{
			Attempt: attempt, Job: webhook.Job{
				Status: webhook.Completed, Conclusion: "failure", RunnerName: "r",
				CreatedAt: webhook.Time{Time: at.Add(created)}, StartedAt: webhook.Time{Time: at.Add(started)}, CompletedAt: webhook.Time{Time: at.Add(started + time.Minute)},
			},
		})
	}
	first, _ := job(1, 0, 20*time.Second)
	repeated, _ := job(2, time.Hour, time.Hour)
	if _, kept := job(2, time.Hour, 20*time.Second); kept || first.Run != "701" || repeated.Run != "702" || first.Wait != 20*time.Second || first.Duration != time.Minute {
		t.Errorf("got %+v and %+v; kept the one carried over: %t", first, repeated, kept)
	}
}
