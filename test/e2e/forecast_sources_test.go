package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

func forecasting(p *v1alpha1.RunnerPool) {
	p.Spec.Metrics = []v1alpha1.Metric{{Type: v1alpha1.MetricForecast}}
}

func (s *scene) queueTests(run string, n int) {
	for i := range n {
		s.GitHub.Queue(simgithub.JobSpec{Labels: []string{"self-hosted", "linux"}, Run: run, Workflow: "CI", Name: fmt.Sprintf("test (%d)", i)})
	}
}

func TestAScaleSetsExpectedJobsGetNoSecondRunner(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.Nodes.Behave(simnodes.Always(simnodes.Behavior{StartDelay: 10 * time.Second}))
	s.CreatePool("linux", world.ScaleSet(), forecasting)
	s.AwaitListening("linux")
	count := func(phase v1alpha1.RunnerPhase, n int) func() bool {
		return func() bool { return len(s.Runners(phase)) == n }
	}
	startBuild := func(run string) int64 {
		job := s.GitHub.Queue(simgithub.JobSpec{Labels: []string{"self-hosted", "linux"}, Run: run, Workflow: "CI", Name: "build"})
		s.PassUntil("the build to start", 5*time.Second, count(v1alpha1.RunnerBusy, 1))
		s.Pass(40 * time.Second)
		return job
	}
	runTests := func(run string, build int64) {
		s.GitHub.Finish(build)
		s.queueTests(run, 6)
		s.Settle()
		s.PassUntil("the tests to start", 5*time.Second, count(v1alpha1.RunnerBusy, 6))
		s.GitHub.FinishAll()
		s.Settle()
		s.Pass(time.Minute)
	}
	runTests("first", startBuild("first"))

	build := startBuild("second")
	s.PassUntil("six idle runners", 5*time.Second, count(v1alpha1.RunnerIdle, 6))
	s.Eventually("the reason", func() bool { return strings.Contains(s.Pool("linux").Status.TargetReason, "6 expected after build") })
	runTests("second", build)
	s.ExpectRunners(14)

	// This time the jobs must wait, so the statistics show them before any entry says that they have started.
	build = startBuild("third")
	s.AwaitRunners(v1alpha1.RunnerStarting, 6)
	runTests("third", build)
	s.ExpectRunners(21)
}

func TestAHostedLeaderIsLearnedWhicheverReplicaHearsOfIt(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Replicas: map[world.Role]int{world.Score: 3}})
	s.CreatePool("linux", forecasting)
	s.Settle()
	for run := range 3 {
		name := fmt.Sprint("build ", run)
		job := s.GitHub.Queue(simgithub.JobSpec{Labels: []string{"ubuntu-latest"}, Hosted: true, Run: name, Workflow: "CI", Name: name})
		s.awaitJob(job, simgithub.JobInProgress)
		s.Advance(time.Minute)
		s.GitHub.Finish(job)
		s.Settle()
		s.queueTests(name, 1)
		s.Eventually("the leader's record", func() bool { return s.hasRecord(job) })
		s.finishJobs()
	}
}

func TestAHostedLeaderIsLearnedByAScoreThatIsAlwaysCold(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Cold: []world.Role{world.Score}})
	s.CreatePool("linux", forecasting)
	s.queueTests("earlier", 1)
	s.finishJobs()
	var jobs []int64
	for _, workflow := range []string{"CI", "Docs"} {
		jobs = append(jobs, s.GitHub.Queue(simgithub.JobSpec{Labels: []string{"ubuntu-latest"}, Hosted: true, Run: workflow, Workflow: workflow, Name: "build"}))
		s.awaitJob(jobs[len(jobs)-1], simgithub.JobInProgress)
	}
	s.Settle()
	s.Advance(time.Minute)
	s.GitHub.FinishAll()
	s.Eventually("the leader's record", func() bool { return s.hasRecord(jobs[0]) })
	s.queueTests("CI", 1)
	s.finishJobs()
	s.Pass(time.Minute)
	if s.hasRecord(jobs[1]) {
		t.Error("a job of a workflow that uses no pool has a record")
	}
	var history corev1.ConfigMap
	s.Must(s.Kube.Get(t.Context(), client.ObjectKey{Namespace: s.SystemNamespace, Name: kube.ForecastName(record.PoolRef(s.Pool("linux")))}, &history))
	if learned := kube.ParseForecast(&history); len(learned.Leaders) != 1 {
		t.Errorf("%d leaders were learned", len(learned.Leaders))
	}
}
