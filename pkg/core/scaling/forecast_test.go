package scaling

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/forecast"
	"startline.dev/startline/pkg/core/record"
)

func TestAForecastAddsToQueueDepthWithinTheLimits(t *testing.T) {
	start := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
	end, now := start.Add(5*time.Minute), start.Add(5*time.Hour)
	past := []*forecast.Job{{Run: 1, Kind: 1, Name: "build", StartedAt: start, DoneAt: end}}
	for range 6 {
		past = append(past, &forecast.Job{Run: 1, Kind: 2, Name: "test", Pool: "runners/linux", QueuedAt: end})
	}
	history := &forecast.History{}
	history.Learn("runners/linux", past, []*record.Runner{{RequestedAt: start, RunningAt: start.Add(time.Minute)}}, now)
	building := []*forecast.Job{{Run: 2, Kind: 1, Name: "build", StartedAt: now.Add(-4 * time.Minute)}}

	for name, c := range map[string]struct {
		spec    v1alpha1.RunnerPoolSpec
		history *forecast.History
		create  int
		reason  string
	}{
		"no history": {reason: "2 busy + 0 queued + 0 idle = 2"},
		"followers":  {history: history, create: 6, reason: "2 busy + 0 queued + 6 expected after build = 8"},
		"a minimum":  {v1alpha1.RunnerPoolSpec{MinRunners: 1}, history, 7, "2 busy + 0 queued + 1 idle + 6 expected after build = 9"},
		"a maximum":  {v1alpha1.RunnerPoolSpec{MaxRunners: new(int32(3))}, history, 1, "2 busy + 0 queued + 6 expected after build = 8, capped at 3"},
		"paused":     {v1alpha1.RunnerPoolSpec{Paused: true}, history, 0, "paused: 2 busy"},
	} {
		c.spec.Metrics = []v1alpha1.Metric{{Type: v1alpha1.MetricForecast}}
		pool := &v1alpha1.RunnerPool{ObjectMeta: metav1.ObjectMeta{Namespace: "runners", Name: "linux", UID: "00000"}, Spec: c.spec}
		got := Decide(Input{Pool: pool, Busy: 2, History: c.history, Heard: building, Now: now})
		if len(got.Create) != c.create || got.Status.TargetReason != c.reason {
			t.Errorf("%s: creates %d, because %q", name, len(got.Create), got.Status.TargetReason)
		}
	}
}
