package simulate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/intstr"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// refinements is how many more settings of each kind are tried between the two on either side of the wanted wait.
const refinements = 3

// Advice compares fixed standby with the forecast, for one pool on one trace.
type Advice struct {
	Pool              string  `json:"pool"`
	Jobs              int     `json:"jobs"`
	StartupSeconds    float64 `json:"startupSeconds"`
	WantedWaitSeconds float64 `json:"wantedWaitSeconds"`
	// Fixed tries values of minRunners, from 0, and Forecast values of price.
	Fixed    Curve `json:"fixed"`
	Forecast Curve `json:"forecast"`
}

// Curve is the values that were tried for one setting, in rising order.
type Curve struct {
	Trials []Trial `json:"trials"`
	// Best is the cheapest trial that reaches the wanted wait, if one does.
	Best *Trial `json:"best,omitempty"`
}

// Trial is how the pool did with one value.
type Trial struct {
	Value       int   `json:"value"`
	WaitSeconds Waits `json:"waitSeconds"`
	// IdleRunnerMinutes is all runner time but that of jobs and of their own start-up, so it includes the
	// start-up of runners that were never used.
	IdleRunnerMinutes float64 `json:"idleRunnerMinutes"`
}

// adviser replays one pool with one setting changed.
type adviser struct {
	pool   *v1alpha1.RunnerPool
	trace  Trace
	needs  needs
	o      Options
	wanted float64
}

// Advise looks for the least idle time that brings the pool's mean wait down to wanted. The pool keeps its
// maximum and its delay; its metrics and minimums are what is tried.
func Advise(ctx context.Context, pool *v1alpha1.RunnerPool, trace Trace, o Options, wanted time.Duration) (Advice, error) {
	if err := check([]*v1alpha1.RunnerPool{pool}, trace, o); err != nil {
		return Advice{}, err
	}
	pool = pool.DeepCopy()
	pool.Spec.Metrics, pool.Spec.MinRunners, pool.Spec.MinTotalRunners, pool.Spec.Paused = nil, 0, 0, false
	for i := range pool.Spec.Schedules {
		pool.Spec.Schedules[i].MinRunners, pool.Spec.Schedules[i].MinTotalRunners = nil, nil
	}
	a := adviser{pool, trace, trace.needs(), o, wanted.Seconds()}
	advice := Advice{Pool: pool.Name, Jobs: len(trace.Jobs), StartupSeconds: o.Startup.Seconds(), WantedWaitSeconds: a.wanted}
	most, standby := maxRunners(pool), []int{0}
	for n := 1; standby[len(standby)-1] < min(most, 1024); n *= 2 {
		standby = append(standby, min(n, most))
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		advice.Fixed, err = a.curve(ctx, standby, func(spec *v1alpha1.RunnerPoolSpec, n int) { spec.MinRunners = int32(n) })
		return err
	})
	group.Go(func() (err error) {
		advice.Forecast, err = a.curve(ctx, []int{1, 3, 10, 25, 50, 100, 200, 400, 1000, 3000}, func(spec *v1alpha1.RunnerPoolSpec, price int) {
			spec.Metrics = []v1alpha1.Metric{{Type: v1alpha1.MetricForecast, ScalingConfig: &v1alpha1.ScalingConfig{Price: new(intstr.FromInt(price))}}}
		})
		return err
	})
	return advice, group.Wait()
}

// curve tries the values until the wait is half of the wanted one, and then narrows in on the wanted one.
func (a adviser) curve(ctx context.Context, values []int, set func(*v1alpha1.RunnerPoolSpec, int)) (Curve, error) {
	var c Curve
	reaches := func(t Trial) bool { return t.WaitSeconds.Mean <= a.wanted }
	for _, value := range values {
		trial, err := a.try(ctx, value, set)
		if err != nil {
			return c, err
		}
		if c.Trials = append(c.Trials, trial); trial.WaitSeconds.Mean <= a.wanted/2 {
			break
		}
	}
	for range refinements {
		i := slices.IndexFunc(c.Trials, reaches)
		if i < 1 || c.Trials[i].Value-c.Trials[i-1].Value < 2 {
			break
		}
		trial, err := a.try(ctx, (c.Trials[i-1].Value+c.Trials[i].Value)/2, set)
		if err != nil {
			return c, err
		}
		c.Trials = slices.Insert(c.Trials, i, trial)
	}
	if enough := slices.DeleteFunc(slices.Clone(c.Trials), func(t Trial) bool { return !reaches(t) }); len(enough) > 0 {
		c.Best = new(slices.MinFunc(enough, func(a, b Trial) int { return cmp.Compare(a.IdleRunnerMinutes, b.IdleRunnerMinutes) }))
	}
	return c, nil
}

func (a adviser) try(ctx context.Context, value int, set func(*v1alpha1.RunnerPoolSpec, int)) (Trial, error) {
	pool := a.pool.DeepCopy()
	set(&pool.Spec, value)
	r := alone(pool, a.trace, a.needs, a.o)
	if err := r.runWhile(ctx, r.unfinished); err != nil {
		return Trial{}, err
	}
	if err := r.runWhile(ctx, a.trace.Start.Add(r.length()).After); err != nil {
		return Trial{}, err
	}
	result := r.pools[0].result(r.length())
	if result.Unserved > 0 {
		return Trial{}, fmt.Errorf("pool %s leaves %d jobs unserved: see its maxRunners", pool.Name, result.Unserved)
	}
	idle := result.RunnerMinutes
	for _, job := range a.trace.Jobs {
		if r.route(job.Label) != nil {
			idle -= (job.Duration + a.o.Startup).Minutes()
		}
	}
	// Runners that start before the trace does are in neither figure.
	return Trial{value, result.WaitSeconds, math.Round(max(idle, result.IdleRunnerMinutes))}, nil
}
