package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simbroker"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

func awaitPoolTarget(w *world.World, pool string, target int) {
	w.Await(func() error {
		if status := w.Pool(pool).Status; int(status.Target) != target {
			return fmt.Errorf("the target is %d (%s), want %d", status.Target, status.TargetReason, target)
		}
		return nil
	})
}

func awaitTargetReason(w *world.World, pool, part string) {
	w.Await(func() error {
		if reason := w.Pool(pool).Status.TargetReason; !strings.Contains(reason, part) {
			return fmt.Errorf("the target's reason is %q, want %q in it", reason, part)
		}
		return nil
	})
}

func TestSteppingMetricsTakeOneStepPerIntervalWithNoFurtherWebhook(t *testing.T) {
	t.Parallel()
	// The interval is short enough to need no sweep, and long enough not to pass by itself.
	const interval, limit = 110 * time.Second, 6
	value := func(s string) *intstr.IntOrString { return new(intstr.Parse(s)) }
	for name, c := range map[string]struct {
		metric   v1alpha1.MetricType
		config   v1alpha1.ScalingConfig
		floor    int
		up, down []int
	}{
		"busy share by steps": {
			v1alpha1.MetricBusyPercentage,
			v1alpha1.ScalingConfig{Type: v1alpha1.ScalingStep, ScaleUpThreshold: value("75%"), ScaleDownThreshold: value("0.3"), ScaleUpValue: value("2"), ScaleDownValue: value("1")},
			1, []int{3, 5, 6}, []int{5, 4},
		},
		"busy share by percentage": {
			v1alpha1.MetricBusyPercentage,
			v1alpha1.ScalingConfig{Type: v1alpha1.ScalingPercentage, ScaleUpValue: value("1.5"), ScaleDownValue: value("2")},
			2, []int{3, 5, 6}, []int{3, 2},
		},
		"queue by steps": {
			v1alpha1.MetricQueue,
			v1alpha1.ScalingConfig{Type: v1alpha1.ScalingStep, ScaleUpValue: value("4"), ScaleDownValue: value("4")},
			0, []int{4, 6}, []int{2, 0},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world.New(t, world.Options{Replicas: map[world.Role]int{world.Score: 3}})
			w.Broker.SetFaults(simbroker.Faults{Copies: 2})
			w.CreatePool("linux", world.MaxRunners(limit), world.ScaleDownDelay(0), func(p *v1alpha1.RunnerPool) {
				p.Spec.MinTotalRunners, p.Spec.StepInterval = int32(c.floor), &metav1.Duration{Duration: interval}
				p.Spec.Metrics = []v1alpha1.Metric{{Type: c.metric, ScalingConfig: &c.config}}
			})
			awaitListening(w, c.floor)

			w.QueueJobs("linux", limit, 0)
			for i, target := range c.up {
				if i > 0 {
					w.Advance(interval)
				}
				w.AwaitRunners(v1alpha1.RunnerBusy, target)
				w.ExpectRunners(target)
			}

			w.GitHub.FinishAll()
			awaitListening(w, limit)
			for _, target := range c.down {
				w.Advance(interval)
				awaitPoolTarget(w, "linux", target)
				w.AwaitPods(target)
			}
			w.ExpectRunners(2 * limit)
		})
	}
}

func TestQueueDepthExplainsItsTargetInStatusAndEvents(t *testing.T) {
	t.Parallel()
	const reason = "3 busy + 2 queued + 1 idle = 6, capped at 5"
	w := world.New(t, world.Options{})
	w.CreatePool("linux", world.MinRunners(1), world.MaxRunners(5), func(p *v1alpha1.RunnerPool) {
		p.Spec.Metrics = []v1alpha1.Metric{{Type: v1alpha1.MetricQueue, RepositoryNames: []string{"web"}, ScalingConfig: &v1alpha1.ScalingConfig{Type: v1alpha1.ScalingQueueDepth}}}
	})
	w.QueueJobs("linux", 3, 0)
	w.AwaitRunners(v1alpha1.RunnerBusy, 3)
	w.GitHub.PauseAssignment()
	w.GitHub.Queue(simgithub.JobSpec{Repository: "api", Labels: []string{"linux"}})
	w.QueueJobs("linux", 2, 0)

	awaitTargetReason(w, "linux", reason)
	w.Await(func() error {
		if s := w.Pool("linux").Status; s.Target != 5 || s.Busy != 3 || s.Queued != 2 || s.Idle != 2 || s.Starting != 0 {
			return fmt.Errorf("the status is %+v", s)
		}
		return nil
	})
	w.Eventually("an Event about the new target", func() bool {
		var list corev1.EventList
		w.Must(w.Kube.List(t.Context(), &list, client.InNamespace(w.Namespace)))
		return slices.ContainsFunc(list.Items, func(e corev1.Event) bool {
			return e.InvolvedObject.Name == "linux" && e.Reason == "TargetChanged" && strings.Contains(e.Message, " to 5: ")
		})
	})
	w.ExpectRunners(5)
}

func TestATemplateChangeReplacesIdleRunnersAndSparesBusyOnes(t *testing.T) {
	t.Parallel()
	const before, after = "ghcr.io/actions/actions-runner:2.330.0", "ghcr.io/actions/actions-runner:2.331.0"
	w := world.New(t, world.Options{})
	w.CreatePool("linux", world.Image(before), world.MinRunners(2), world.MaxRunners(3), world.ScaleDownDelay(time.Hour))
	job := w.QueueJobs("linux", 1, 0)[0]
	busy := w.AwaitRunners(v1alpha1.RunnerBusy, 1)[0].Name
	awaitListening(w, 2)

	w.UpdatePool("linux", world.Image(after))
	w.AwaitRunners(v1alpha1.RunnerFinished, 1)
	awaitListening(w, 2)
	// The second goes once sweep has seen the first one's successor online.
	w.Sweep()
	w.AwaitRunners(v1alpha1.RunnerFinished, 2)
	awaitListening(w, 2)
	w.ExpectRunners(5)

	for _, pod := range w.AwaitPods(3) {
		if image := pod.Spec.Containers[0].Image; (image == before) != (pod.Name == busy) {
			t.Errorf("pod %s has the image %s; the busy one is %s", pod.Name, image, busy)
		}
	}
	if !w.GitHub.Finish(job) {
		t.Errorf("the job no longer runs: %+v", w.GitHub.Job(job))
	}
}

func TestJobsThatMaxParallelHoldsBackShareOneRunner(t *testing.T) {
	t.Parallel()
	const jobs = 6
	w := world.New(t, world.Options{})
	w.CreatePool("linux")
	for range jobs {
		w.GitHub.Queue(simgithub.JobSpec{Labels: []string{"linux"}, Run: "matrix", MaxParallel: 1})
	}
	awaitListening(w, jobs-1)

	for range 3 {
		w.Advance(time.Minute)
		w.Sweep()
	}
	w.AwaitPods(2)
	awaitTargetReason(w, "linux", "count as 1")

	for done := range jobs {
		w.AwaitJobs(simgithub.JobInProgress, 1)
		if pods := len(w.Pods()); pods > 3 {
			t.Errorf("%d pods after %d jobs; want one busy, one ready and at most one on its way out", pods, done)
		}
		w.GitHub.FinishAll()
		w.AwaitRunners(v1alpha1.RunnerFinished, jobs-2+done+1)
	}
	w.AwaitClean()
}

func TestAScheduleRaisesTheMinimumForItsWindow(t *testing.T) {
	t.Parallel()
	const window = 110 * time.Second
	w := world.New(t, world.Options{})
	opens := w.Clock.Now().Add(time.Hour).Truncate(time.Minute).In(time.FixedZone("IST", (5*60+30)*60))
	w.CreatePool("linux", world.ScaleDownDelay(0), func(p *v1alpha1.RunnerPool) {
		p.Spec.Schedules = []v1alpha1.Schedule{{
			Name: "stand-up", Cron: fmt.Sprintf("%d %d * * *", opens.Minute(), opens.Hour()), TimeZone: "Asia/Kolkata",
			Duration: &metav1.Duration{Duration: window}, MinRunners: new(int32(2)),
		}}
	})
	w.ExpectRunners(0)

	w.Advance(opens.Sub(w.Clock.Now()))
	w.Sweep()
	awaitListening(w, 2)
	awaitTargetReason(w, "linux", `schedule "stand-up"`)

	w.Advance(window)
	w.AwaitClean()
	w.ExpectRunners(2)
}
