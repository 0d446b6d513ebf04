package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

const forecastStartup = time.Minute

// runBuild runs a build for twelve minutes, which is longer than a job with no pool otherwise keeps its record.
func (s *scene) runBuild(build simgithub.JobSpec) int64 {
	s.t.Helper()
	job := s.GitHub.Queue(build)
	if !build.Hosted {
		s.AwaitRunners(v1alpha1.RunnerStarting, 1)
		s.Settle()
		s.Advance(forecastStartup)
	}
	s.awaitJob(job, simgithub.JobInProgress)
	s.passSteps(2, 5*time.Minute)
	if n := s.Pool("linux").Status.Target; n > 1 {
		s.t.Fatalf("two minutes before the build's end, the target is %d", n)
	}
	s.passSteps(2, 15*time.Second)
	s.Pass(25 * time.Second)
	s.Settle()
	s.Pass(65 * time.Second)
	return job
}

func TestRunnersAreOnlineWhenTheBuildAheadOfThemEnds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		build simgithub.JobSpec
		cold  []world.Role
	}{
		"in the same pool, cold": {simgithub.JobSpec{Labels: []string{"self-hosted", "linux"}}, []world.Role{world.Sweep}},
		"in another pool":        {simgithub.JobSpec{Labels: []string{"self-hosted", "big"}}, nil},
		"on GitHub's runners":    {simgithub.JobSpec{Labels: []string{"ubuntu-latest"}, Hosted: true}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{Cold: c.cold, Replicas: map[world.Role]int{world.Exporter: 1}})
			s.Nodes.Behave(simnodes.Always(simnodes.Behavior{StartDelay: forecastStartup}))
			s.CreatePool("big")
			s.CreatePool("linux", world.ScaleDownDelay(0), func(p *v1alpha1.RunnerPool) {
				p.Spec.Metrics = []v1alpha1.Metric{{Type: v1alpha1.MetricForecast}}
			})
			build := c.build
			build.Name, build.Workflow = "build", "CI"
			fanOut := func(job int64) {
				s.GitHub.Finish(job)
				for n := range 6 {
					s.GitHub.Queue(simgithub.JobSpec{Labels: []string{"self-hosted", "linux"}, Run: build.Run, Workflow: "CI", Name: fmt.Sprintf("test (%d)", n)})
				}
			}

			build.Run = "first"
			fanOut(s.runBuild(build))
			s.AwaitRunners(v1alpha1.RunnerStarting, 6)
			s.Settle()
			s.Pass(forecastStartup)
			s.finishJobs()
			s.Pass(time.Minute)
			s.Must(s.Services.Replace(t.Context(), world.Score))

			other := build
			other.Run, other.Workflow = "other", "Docs"
			job := s.runBuild(other)
			if s.Settle(); s.Pool("linux").Status.Idle+s.Pool("linux").Status.Starting > 0 || other.Hosted && s.hasRecord(job) {
				t.Fatalf("a workflow with no history has a record, or runners: %s", s.Pool("linux").Status.TargetReason)
			}
			s.finishJobs()

			build.Run = "second"
			job = s.runBuild(build)
			s.awaitIdle(6)
			s.Eventually("the reason", func() bool { return strings.Contains(s.Pool("linux").Status.TargetReason, "6 expected after build") })
			runners := s.Monitor.Runners()
			fanOut(job)
			s.AwaitJobs(simgithub.JobInProgress, 6)
			s.AwaitRunners(v1alpha1.RunnerBusy, 6)
			s.finishJobs()
			s.ExpectRunners(runners)

			s.Pass(time.Minute)
			metrics := scrapeMetrics(s.World, world.Exporter)
			if saved := metrics[`forecast_wait_saved_seconds_total{pool="linux"}`]; saved < 300 || metrics[`forecast_idle_seconds_total{pool="linux"}`] == 0 {
				t.Errorf("six jobs saved %.0f s of waiting, or no idle time was counted", saved)
			}

			s.UpdatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.Metrics = nil })
			s.Pass(time.Minute)
			var histories corev1.ConfigMapList
			s.Must(s.Kube.List(t.Context(), &histories, client.InNamespace(s.SystemNamespace), client.HasLabels{"startline.dev/forecast"}))
			if len(histories.Items) > 0 {
				t.Error("the history outlived the metric")
			}
		})
	}
}
