package simulate

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/core/scaling"
)

// coolDown is how long the pools are watched after the last job, so that slow scaling down has its cost.
const coolDown = 15 * time.Minute

// Report compares pools on one trace, over the same time.
type Report struct {
	Jobs           int       `json:"jobs"`
	Start          time.Time `json:"start"`
	Seconds        float64   `json:"seconds"`
	StartupSeconds float64   `json:"startupSeconds"`
	Pools          []Result  `json:"pools"`
}

// Result is how one pool did.
type Result struct {
	Name string `json:"name"`
	// Unserved counts the jobs that never got a runner. They are not in WaitSeconds.
	Unserved          int         `json:"unserved"`
	WaitSeconds       Percentiles `json:"waitSeconds"`
	IdleRunnerMinutes float64     `json:"idleRunnerMinutes"`
	// RunnerMinutes covers starting, idle and busy runners.
	RunnerMinutes float64  `json:"runnerMinutes"`
	PeakRunners   int      `json:"peakRunners"`
	Samples       []Sample `json:"-"`
}

// Percentiles are by nearest rank.
type Percentiles struct {
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	P99 float64 `json:"p99"`
	Max float64 `json:"max"`
}

// Run gives the whole trace to each pool in turn. A runner can take a job startup after it is created.
func Run(ctx context.Context, pools []*v1alpha1.RunnerPool, trace Trace, startup time.Duration) (Report, error) {
	var replays []*replay
	var length time.Duration
	for _, pool := range pools {
		for _, err := range []error{scaling.Check(pool), runnerpod.Check(pool)} {
			if err != nil {
				return Report{}, fmt.Errorf("pool %s: %w", pool.Name, err)
			}
		}
		r := newReplay(pool, trace, startup)
		if err := r.runWhile(ctx, r.unfinished); err != nil {
			return Report{}, err
		}
		replays, length = append(replays, r), max(length, r.lastActive.Sub(trace.Start)+coolDown)
	}
	report := Report{Jobs: len(trace.Jobs), Start: trace.Start, Seconds: length.Seconds(), StartupSeconds: startup.Seconds()}
	for _, r := range replays {
		if err := r.runWhile(ctx, trace.Start.Add(length).After); err != nil {
			return Report{}, err
		}
		report.Pools = append(report.Pools, r.result(length))
	}
	return report, nil
}

func (r *replay) result(length time.Duration) Result {
	result := Result{Name: r.pool.Name, Unserved: len(r.queue), WaitSeconds: percentiles(r.waits)}
	for i, s := range r.samples {
		until := length
		if i+1 < len(r.samples) {
			until = min(until, r.samples[i+1].At)
		}
		if s.At = max(s.At, 0); until <= s.At {
			continue
		}
		minutes := (until - s.At).Minutes()
		result.IdleRunnerMinutes += float64(s.Idle) * minutes
		result.RunnerMinutes += float64(s.Runners()) * minutes
		result.PeakRunners = max(result.PeakRunners, s.Runners())
		result.Samples = append(result.Samples, s)
	}
	result.IdleRunnerMinutes = math.Round(result.IdleRunnerMinutes*10) / 10
	result.RunnerMinutes = math.Round(result.RunnerMinutes*10) / 10
	return result
}

func percentiles(waits []time.Duration) Percentiles {
	if len(waits) == 0 {
		return Percentiles{}
	}
	slices.Sort(waits)
	at := func(percent int) float64 { return record.Percentile(waits, percent).Seconds() }
	return Percentiles{P50: at(50), P90: at(90), P99: at(99), Max: at(100)}
}

// FormatSeconds writes a length in at most two units, such as 45s, 2m05s or 3h10m.
func FormatSeconds(seconds float64) string {
	switch s := int64(math.Round(seconds)); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case s < 100*3600:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s/3600%24)
	}
}
