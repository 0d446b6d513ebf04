package simulate

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// shape is a built-in trace: jobs arrive at random, at a rate that changes with time.
type shape struct {
	length    time.Duration
	perMinute func(minute float64) float64
}

var shapes = map[string]shape{
	// 100 jobs in 10 seconds.
	"burst": {10 * time.Second, func(float64) float64 { return 600 }},
	// Four jobs a minute, for two hours.
	"steady": {2 * time.Hour, func(float64) float64 { return 4 }},
	// Two swells, of an hour each.
	"waves": {2 * time.Hour, func(minute float64) float64 { return 0.3 + 6*square(math.Sin(math.Pi*minute/60)) }},
	// A day from midnight, busy from 08:00 to 18:00.
	"workday": {24 * time.Hour, func(minute float64) float64 {
		return 0.05 + 4*math.Sin(math.Pi*min(max(minute/60-8, 0), 10)/10)
	}},
}

func square(x float64) float64 { return x * x }

// Shapes names the built-in traces.
func Shapes() []string { return slices.Sorted(maps.Keys(shapes)) }

// Shape gives a built-in trace, the same every time. Its jobs take 2 to 8 minutes.
func Shape(name string) (Trace, error) {
	s, known := shapes[strings.ToLower(name)]
	if !known {
		return Trace{}, fmt.Errorf("no shape is called %q; choose from %s", name, strings.Join(Shapes(), ", "))
	}
	random := rand.New(rand.NewPCG(1, 1))
	const tick = 100 * time.Millisecond
	var trace Trace
	for at := time.Duration(0); at < s.length; at += tick {
		if random.Float64() < s.perMinute(at.Minutes())*tick.Minutes() {
			trace.Jobs = append(trace.Jobs, Job{Arrival: at.Truncate(time.Second), Duration: time.Duration(120+random.IntN(361)) * time.Second})
		}
	}
	return trace, nil
}
