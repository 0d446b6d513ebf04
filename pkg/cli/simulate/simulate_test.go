package simulate

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/scaling"
)

var monday = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

func newPool(spec v1alpha1.RunnerPoolSpec) *v1alpha1.RunnerPool {
	return &v1alpha1.RunnerPool{ObjectMeta: metav1.ObjectMeta{Name: "pool"}, Spec: spec}
}

func mustRun(t *testing.T, pool *v1alpha1.RunnerPool, trace Trace, startup time.Duration) Report {
	t.Helper()
	report, err := Run(t.Context(), []*v1alpha1.RunnerPool{pool}, trace, Options{Startup: startup})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestResultsOfTwoJobs(t *testing.T) {
	trace := Trace{Start: monday, Jobs: []Job{{Duration: time.Minute}, {Duration: time.Minute}}}
	tuesday := v1alpha1.Schedule{Cron: "0 0 * * TUE", Duration: &metav1.Duration{Duration: time.Hour}, MaxRunners: new(int32(2))}
	for name, c := range map[string]struct {
		spec v1alpha1.RunnerPoolSpec
		want Result
	}{
		"cold":       {want: Result{WaitSeconds: Waits{30, 30, 30, 30, 30}, RunnerMinutes: 3, PeakRunners: 2}},
		"one by one": {v1alpha1.RunnerPoolSpec{MaxRunners: new(int32(1))}, Result{WaitSeconds: Waits{75, 30, 120, 120, 120}, RunnerMinutes: 3, PeakRunners: 1}},
		// The standby's successor is idle from 30 s until 15 minutes after the last job ends, at 90 s.
		"a standby":   {v1alpha1.RunnerPoolSpec{MinRunners: 1}, Result{WaitSeconds: Waits{15, 0, 30, 30, 30}, IdleRunnerMinutes: 16, RunnerMinutes: 19, PeakRunners: 3}},
		"paused":      {v1alpha1.RunnerPoolSpec{Paused: true}, Result{Unserved: 2}},
		"on Tuesdays": {v1alpha1.RunnerPoolSpec{MaxRunners: new(int32(0)), Schedules: []v1alpha1.Schedule{tuesday}}, Result{WaitSeconds: Waits{86430, 86430, 86430, 86430, 86430}, RunnerMinutes: 3, PeakRunners: 2}},
	} {
		got := mustRun(t, newPool(c.spec), trace, 30*time.Second).Pools[0]
		if diff := cmp.Diff(c.want, got, cmpopts.IgnoreFields(Result{}, "Name", "Jobs", "Samples")); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func anyPool(random *rand.Rand) *v1alpha1.RunnerPool {
	n := func(limit int32) int32 { return random.Int32N(limit) }
	seconds := func(limit int32) *metav1.Duration {
		return &metav1.Duration{Duration: time.Duration(n(limit)) * time.Second}
	}
	percent := func(from, span int32) *intstr.IntOrString {
		return new(intstr.FromString(fmt.Sprint(from+n(span), "%")))
	}
	spec := v1alpha1.RunnerPoolSpec{MinRunners: n(3), MinTotalRunners: n(4), MaxRunners: new(1 + n(12)), ScaleDownDelay: seconds(200), StepInterval: seconds(120)}
	for range n(3) {
		step := &v1alpha1.ScalingConfig{Type: v1alpha1.ScalingStep, ScaleUpValue: new(intstr.FromInt32(1 + n(5))), ScaleDownValue: new(intstr.FromInt32(1 + n(5)))}
		metric := []v1alpha1.Metric{
			{Type: v1alpha1.MetricQueue, ScalingConfig: &v1alpha1.ScalingConfig{}},
			{Type: v1alpha1.MetricQueue, ScalingConfig: step},
			{Type: v1alpha1.MetricBusyPercentage, ScalingConfig: step},
			{Type: v1alpha1.MetricBusyPercentage, ScalingConfig: &v1alpha1.ScalingConfig{ScaleUpValue: percent(100, 200), ScaleDownValue: percent(1, 200)}},
			{Type: v1alpha1.MetricForecast, ScalingConfig: &v1alpha1.ScalingConfig{Price: new(intstr.FromInt32(n(1000)))}},
		}[n(5)]
		metric.ScalingConfig.ScaleUpThreshold, metric.ScalingConfig.ScaleDownThreshold = percent(50, 51), percent(0, 51)
		spec.Metrics = append(spec.Metrics, metric)
	}
	if n(2) == 0 {
		spec.Schedules = []v1alpha1.Schedule{{Cron: "*/10 * * * *", Duration: &metav1.Duration{Duration: 4 * time.Minute}, MinRunners: new(n(5)), MaxRunners: new(n(20))}}
	}
	return newPool(spec)
}

func TestAnyPolicyKeepsItsLimitsAndServesEveryJob(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		seconds := func(limit int) time.Duration { return time.Duration(random.IntN(limit)) * time.Second }
		pool, trace, span := anyPool(random), Trace{Start: monday}, 1+random.IntN(900)
		for range 1 + random.IntN(25) {
			trace.Jobs = append(trace.Jobs, Job{Arrival: seconds(span), Duration: seconds(300)})
		}
		sortByArrival(trace.Jobs)
		result := mustRun(t, pool, trace, seconds(60)).Pools[0]
		if result.Unserved > 0 {
			t.Errorf("seed %d: %d jobs were not served", seed, result.Unserved)
		}
		for _, s := range result.Samples {
			limits := scaling.Limits(pool, monday.Add(s.At))
			busy, target := int(s.Busy), int(s.Target)
			floor := min(limits.MaxRunners, max(busy+limits.MinRunners, limits.MinTotalRunners, min(int(s.Queued), 1)))
			// Only jobs that outlast a lowered maximum may exceed it.
			if target < floor || target > limits.MaxRunners || s.Runners() < target || s.Runners() > max(limits.MaxRunners, busy) {
				t.Fatalf("seed %d: %+v is outside %+v", seed, s, limits)
			}
		}
	}
}

func TestRunStops(t *testing.T) {
	trace := Trace{Start: monday, Jobs: []Job{{}}}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ctx, []*v1alpha1.RunnerPool{newPool(v1alpha1.RunnerPoolSpec{})}, trace, Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("when cancelled: %v", err)
	}
	bad := newPool(v1alpha1.RunnerPoolSpec{Schedules: []v1alpha1.Schedule{{TimeZone: "Nowhere"}}})
	if _, err := Run(t.Context(), []*v1alpha1.RunnerPool{bad}, trace, Options{}); err == nil || !strings.Contains(err.Error(), "timeZone") {
		t.Errorf("on a bad pool: %v", err)
	}
}

func TestPlot(t *testing.T) {
	pool := newPool(v1alpha1.RunnerPoolSpec{})
	pool.Name = "<b>&"
	svg := mustRun(t, pool, Trace{Start: monday, Jobs: []Job{{Duration: 14 * time.Minute}}}, time.Minute).SVG()
	var parsed struct {
		Name string `xml:"g>text"`
	}
	if err := xml.Unmarshal(svg, &parsed); err != nil || parsed.Name != pool.Name {
		t.Errorf("name %q, error %v", parsed.Name, err)
	}
	// One runner, at full height, for the first half of 30 minutes.
	if want := `d="M52 182H52V62H414V182H776" fill="none"`; !bytes.Contains(svg, []byte(want)) {
		t.Errorf("no %s in\n%s", want, svg)
	}
}

func TestShapesAreFixed(t *testing.T) {
	for _, name := range Shapes() {
		first, err := Shape(name)
		second, _ := Shape(strings.ToUpper(name))
		if err != nil || len(first.Jobs) < 100 || !cmp.Equal(first, second) {
			t.Errorf("%s: %d jobs, then %d; error %v", name, len(first.Jobs), len(second.Jobs), err)
		}
	}
	if _, err := Shape("spiral"); err == nil || !strings.Contains(err.Error(), "burst, steady") {
		t.Errorf("an unknown shape: %v", err)
	}
}
