package simulate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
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
	// Jobs counts those of the trace that were for this pool.
	Jobs int `json:"jobs"`
	// Unserved counts the jobs that never got a runner. They are not in WaitSeconds.
	Unserved          int     `json:"unserved"`
	WaitSeconds       Waits   `json:"waitSeconds"`
	IdleRunnerMinutes float64 `json:"idleRunnerMinutes"`
	// RunnerMinutes covers starting, idle and busy runners.
	RunnerMinutes float64  `json:"runnerMinutes"`
	PeakRunners   int      `json:"peakRunners"`
	Samples       []Sample `json:"-"`
}

// Waits sums up how long jobs waited. Percentiles are by nearest rank.
type Waits struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	Max  float64 `json:"max"`
}

// Options describe the world that the pools run in.
type Options struct {
	// Startup is how long after its creation a runner can take a job.
	Startup time.Duration
	// Label keeps the jobs that lack it from the pools. They run elsewhere, with their recorded wait.
	Label string
	// Quotas make the pools run together, each with the jobs whose label asks for it.
	Quotas []*v1alpha1.RunnerQuota
}

// Run gives the whole trace to each pool in turn, or under quotas to all at once.
func Run(ctx context.Context, pools []*v1alpha1.RunnerPool, trace Trace, o Options) (Report, error) {
	if err := check(pools, trace, o); err != nil {
		return Report{}, err
	}
	replays, err := newReplays(pools, trace, o)
	if err != nil {
		return Report{}, err
	}
	var length time.Duration
	for _, r := range replays {
		if err := r.runWhile(ctx, r.unfinished); err != nil {
			return Report{}, err
		}
		length = max(length, r.length())
	}
	report := Report{Jobs: len(trace.Jobs), Start: trace.Start, Seconds: length.Seconds(), StartupSeconds: o.Startup.Seconds()}
	for _, r := range replays {
		if err := r.runWhile(ctx, trace.Start.Add(length).After); err != nil {
			return Report{}, err
		}
		for _, p := range r.pools {
			report.Pools = append(report.Pools, p.result(length))
		}
	}
	return report, nil
}

func newReplays(pools []*v1alpha1.RunnerPool, trace Trace, o Options) (replays []*replay, err error) {
	needs := trace.needs()
	if len(o.Quotas) > 0 {
		r, err := together(pools, trace, needs, o)
		return []*replay{r}, err
	}
	for _, spec := range pools {
		replays = append(replays, alone(spec, trace, needs, o))
	}
	return replays, nil
}

func check(pools []*v1alpha1.RunnerPool, trace Trace, o Options) error {
	for _, pool := range pools {
		if err := cmp.Or(scaling.Check(pool), runnerpod.Check(pool)); err != nil {
			return fmt.Errorf("pool %s: %w", pool.Name, err)
		}
	}
	if o.Label != "" && !slices.ContainsFunc(trace.Jobs, func(j Job) bool { return hasLabel(j.Label, o.Label) }) {
		return fmt.Errorf("no job of the trace has %q in its column label", o.Label)
	}
	return nil
}

// alone is the replay of a pool that has the trace to itself.
func alone(spec *v1alpha1.RunnerPool, trace Trace, needs needs, o Options) *replay {
	r := newReplay([]*v1alpha1.RunnerPool{spec}, trace, needs, o.Startup)
	r.route = func(label string) *pool {
		if o.Label == "" || hasLabel(label, o.Label) {
			return r.pools[0]
		}
		return nil
	}
	return r
}

func splitLabels(cell string) []string {
	labels := strings.Split(cell, ",")
	for i, label := range labels {
		labels[i] = strings.Trim(label, ` "[]`)
	}
	return labels
}

func hasLabel(cell, label string) bool {
	return slices.ContainsFunc(splitLabels(cell), func(own string) bool { return strings.EqualFold(own, label) })
}

// length is for how long a replay that has run its jobs is watched.
func (r *replay) length() time.Duration { return r.lastActive.Sub(r.trace.Start) + coolDown }

func (p *pool) result(length time.Duration) Result {
	result := Result{Name: p.spec.Name, WaitSeconds: summarize(p.waits), Samples: p.samples[:0]}
	if slices.ContainsFunc(p.pools, func(other *pool) bool { return other != p && other.spec.Name == p.spec.Name }) {
		result.Name = p.key
	}
	for _, job := range p.trace.Jobs {
		if p.route(job.Label) == p {
			result.Jobs++
		}
	}
	result.Unserved = result.Jobs - len(p.waits)
	for i, s := range p.samples {
		until := length
		if i+1 < len(p.samples) {
			until = min(until, p.samples[i+1].At)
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

func summarize(waits []time.Duration) Waits {
	if len(waits) == 0 {
		return Waits{}
	}
	slices.Sort(waits)
	at := func(percent int) float64 { return record.Percentile(waits, percent).Seconds() }
	var sum float64
	for _, wait := range waits {
		sum += wait.Seconds()
	}
	return Waits{Mean: math.Round(sum/float64(len(waits))*1000) / 1000, P50: at(50), P90: at(90), P99: at(99), Max: at(100)}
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
