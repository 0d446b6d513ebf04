package e2e_test

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/usage"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

func twoCPUs(pool *v1alpha1.RunnerPool) {
	pool.Spec.Template = &v1alpha1.PodTemplate{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "runner", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("2")}},
	}}}}
}

// runTwoJobs keeps a runner idle for a minute, and then runs one job in web and one in api for two.
func (s *scene) runTwoJobs() {
	s.CreatePool("linux", twoCPUs, func(p *v1alpha1.RunnerPool) { p.Spec.MinTotalRunners = 1 })
	s.awaitIdle(1)
	s.Advance(time.Minute)
	s.startJob()
	s.UpdatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.MinTotalRunners = 0 })
	s.awaitJob(s.queueIn("api"), simgithub.JobInProgress)
	s.AwaitRunners(v1alpha1.RunnerBusy, 2)
	s.Settle()
	s.Advance(2 * time.Minute)
	s.finishJobs()
	s.Settle()
}

func (u cliUser) expectUsage(when string) {
	u.t.Helper()
	var report usage.Report
	_, err := u.decode(&report, "usage", "--since", "2000-01-01", "--price", "cpu=1")
	u.Must(err)
	got := map[string]string{}
	for _, line := range report.Lines {
		got[line.Name] = fmt.Sprintf("%d jobs, %.0f busy, %.0f idle", line.Jobs, math.Round(*line.Busy.Cost*60), math.Round(line.Idle.CPU*60))
	}
	if want := "map[(idle):0 jobs, 0 busy, 2 idle acme/api:1 jobs, 4 busy, 0 idle acme/web:1 jobs, 4 busy, 0 idle]"; fmt.Sprint(got) != want {
		u.t.Errorf("%s, in CPU-minutes: got %v, want %s", when, got, want)
	}
}

func TestUsageOutlivesTheRecordsForNinetyDays(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{Cold: []world.Role{world.Sweep}})
	s := &scene{u.World, t}
	s.runTwoJobs()
	u.expectUsage("before a sweep")
	s.passSteps(2, time.Minute)
	u.expectUsage("after it")
	s.passSteps(4, 11*time.Minute)
	if left := len(s.Runners()) + len(s.Jobs()); left > 0 {
		t.Fatalf("%d records are left", left)
	}
	u.expectUsage("with no records")
	u.expect(u.run("usage", "--since", "2000-01-01", "--by", "workflow"), 0, "acme/web > ", "(idle)")

	var job events.FinishedJob
	sent := s.Broker.Events(events.JobFinished)
	if len(sent) != 2 || sent[0].DataAs(&job) != nil || job.Conclusion != "success" || math.Round(job.Busy.CPUSeconds/60) != 4 || job.WaitSeconds == nil {
		t.Errorf("%d events; the first has %+v", len(sent), job)
	}

	days := func() int {
		var list corev1.ConfigMapList
		s.Must(s.Kube.List(t.Context(), &list, client.InNamespace(s.SystemNamespace), client.HasLabels{"startline.dev/usage-day"}))
		return len(list.Items)
	}
	if s.Pass(89 * 24 * time.Hour); days() == 0 {
		t.Error("the history went before 90 days")
	}
	if s.Pass(3 * 24 * time.Hour); days() > 0 {
		t.Error("the history stayed past 90 days")
	}
}

func TestAJobCountsOnceWhicheverWriteOfTheHistoryFails(t *testing.T) {
	t.Parallel()
	// The writes are the journal, the day, and the journal again. A failed one may still have been made.
	for write := range int32(3) {
		for _, made := range []bool{false, true} {
			t.Run(fmt.Sprintf("write %d, made %t", write+1, made), func(t *testing.T) {
				t.Parallel()
				u := newCLIUser(t, world.Options{})
				s := &scene{u.World, t}
				s.runTwoJobs()
				var writes atomic.Int32
				s.Services.Intercept(world.Sweep, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
					if r.Method == http.MethodGet || !strings.Contains(r.URL.Path, "/configmaps") || writes.Add(1) != write+1 {
						return next.RoundTrip(r)
					}
					if made {
						if response, err := next.RoundTrip(r); err == nil {
							_ = response.Body.Close()
						}
					}
					return nil, errors.New("cut off")
				})
				s.Pass(20 * time.Minute)
				u.expectUsage("after the fault")
				s.passSteps(3, 11*time.Minute)
				u.expectUsage("in the end")
				ids := map[string]bool{}
				for _, e := range s.Broker.Events(events.JobFinished) {
					ids[e.ID()] = true
				}
				if writes.Load() <= write || len(ids) != 2 {
					t.Errorf("%d writes, and events with %d ids", writes.Load(), len(ids))
				}
			})
		}
	}
}

func TestAScaleSetsJobCountsOnceThoughWebhooksTellOfItToo(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{Topology: world.StandaloneOnly})
	u.CreatePool("linux", twoCPUs, world.ScaleSet())
	u.AwaitListening("linux")
	u.QueueJobs("linux", 2, 0)
	u.PassUntil("two Busy runners", time.Second, func() bool { return len(u.Runners(v1alpha1.RunnerBusy)) == 2 })
	u.Pass(2 * time.Minute)
	u.GitHub.FinishAll()
	u.PassUntil("the jobs to be logged", 10*time.Second, func() bool {
		return strings.Count(u.Services.Log(world.Standalone), "a job has finished") == 2
	})
	var report usage.Report
	_, err := u.decode(&report, "usage", "--since", "2000-01-01")
	u.Must(err)
	if web := report.Lines[0]; report.Total.Jobs != 2 || web.Name != "acme/web" || web.Jobs != 2 || math.Round(web.Busy.CPU*30) != 4 {
		t.Errorf("got %+v", report.Lines)
	}
}
