package simulate

import (
	"encoding/xml"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// fanOuts has a run every hour, whose build on a hosted runner is followed by six tests.
func fanOuts(t *testing.T, runs int) Trace {
	t.Helper()
	file := "arrival,duration,label,run,job,wait\n"
	for run := range runs {
		file += fmt.Sprintf("%d,300,ubuntu-latest,r%d,build,10\n", run*3600, run)
		for i := range 6 {
			file += fmt.Sprintf("%d,120,\"self-hosted,Linux\",r%d,test (%d),5\n", run*3600+312, run, i)
		}
	}
	trace, err := ReadTrace("jobs.csv", strings.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	trace.Start = monday
	return trace
}

func forecastPool() *v1alpha1.RunnerPool {
	return newPool(v1alpha1.RunnerPoolSpec{Metrics: []v1alpha1.Metric{{Type: v1alpha1.MetricForecast}}})
}

func TestFollowersArriveAfterTheSimulatedEnd(t *testing.T) {
	samples := mustRun(t, newPool(v1alpha1.RunnerPoolSpec{}), fanOuts(t, 1), 90*time.Second).Pools[0].Samples
	if i := slices.IndexFunc(samples, func(s Sample) bool { return s.Queued == 6 }); i < 0 || samples[i].At != 390*time.Second {
		t.Errorf("got %+v", samples)
	}
}

func TestAForecastLearnsFollowersFromOneRun(t *testing.T) {
	// The first run's tests wait, and so do the builds if they run in the pool.
	for label, waited := range map[string]float64{"": (10 + 6) / 70.0, "linux": 6 / 60.0} {
		report, err := Run(t.Context(), []*v1alpha1.RunnerPool{forecastPool()}, fanOuts(t, 10), Options{Startup: time.Minute, Label: label})
		if err != nil {
			t.Fatal(err)
		}
		if got := report.Pools[0]; got.Unserved > 0 || got.WaitSeconds.Mean > 60*waited+0.001 || got.IdleRunnerMinutes > 15 {
			t.Errorf("label %q: %d unserved, waits %+v, %v idle minutes", label, got.Unserved, got.WaitSeconds, got.IdleRunnerMinutes)
		}
	}
	if _, err := Run(t.Context(), []*v1alpha1.RunnerPool{forecastPool()}, fanOuts(t, 1), Options{Label: "arm"}); err == nil {
		t.Error("took a label that no job has")
	}
}

func TestAdviceNamesTheCheapestSettings(t *testing.T) {
	advice, err := Advise(t.Context(), forecastPool(), fanOuts(t, 10), Options{Startup: time.Minute}, 15*time.Second)
	if err != nil {
		t.Fatal(err)
	}
	// With five standby runners, one job in seven waits; with four, two do.
	fixed, forecast := advice.Fixed.Best, advice.Forecast.Best
	if fixed == nil || fixed.Value != 5 || forecast == nil || forecast.IdleRunnerMinutes > fixed.IdleRunnerMinutes/20 {
		t.Errorf("got %+v and %+v", fixed, forecast)
	}
	var plot struct {
		Points []struct{} `xml:"circle"`
	}
	if err := xml.Unmarshal(advice.SVG(), &plot); err != nil || len(plot.Points) != len(advice.Fixed.Trials)+len(advice.Forecast.Trials) {
		t.Errorf("%d points, error %v", len(plot.Points), err)
	}
}

// The traces are those that docs/scaling.md credits. They are not part of the repository.
func TestTheForecastBeatsFixedStandbyOnRealTraces(t *testing.T) {
	for name, c := range map[string]struct {
		// minRunners is the most that still misses the wait.
		minRunners, price int32
		share             float64
	}{"bitcoin-core.csv": {12, 75, 0.3}, "linkerd.csv": {5, 28, 0.55}} {
		data, err := os.ReadFile("../../../../shared/traces/" + name)
		if err != nil {
			t.Skip(err)
		}
		trace, err := ReadTrace(name, strings.NewReader(string(data)))
		if err != nil {
			t.Fatal(err)
		}
		pool := forecastPool()
		pool.Spec.Metrics[0].ScalingConfig = &v1alpha1.ScalingConfig{Price: new(intstr.FromInt32(c.price))}
		fixed := mustRun(t, newPool(v1alpha1.RunnerPoolSpec{MinRunners: c.minRunners}), trace, 90*time.Second).Pools[0]
		forecast := mustRun(t, pool, trace, 90*time.Second).Pools[0]
		if share := forecast.IdleRunnerMinutes / fixed.IdleRunnerMinutes; fixed.WaitSeconds.Mean < 22.5 || forecast.WaitSeconds.Mean > 22.5 || share > c.share {
			t.Errorf("%s: mean waits of %v and %v, with %.2f of the idle time", name, fixed.WaitSeconds.Mean, forecast.WaitSeconds.Mean, share)
		}
	}
}
