package main

import (
	"fmt"
	"slices"
	"time"
)

// sample holds one value from each round.
type sample []float64

func (s *sample) add(value float64)       { *s = append(*s, value) }
func (s *sample) addTime(d time.Duration) { s.add(d.Seconds()) }

func (s sample) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// over divides round by round, so that a slow spell of the machine affects both sides.
func (s sample) over(other sample) (ratios sample) {
	for i := range s {
		ratios.add(s[i] / other[i])
	}
	return ratios
}

func (s sample) format(unit string) string {
	if slices.Min(s) == slices.Max(s) {
		return fmt.Sprintf("%.3g %s", s[0], unit)
	}
	return fmt.Sprintf("%.3g %s (%.3g to %.3g)", s.median(), unit, slices.Min(s), slices.Max(s))
}

func show(what string, s sample, unit string) { fmt.Printf("  %-38s %s\n", what, s.format(unit)) }

// judge shows a measure beside its target.
func (b *bench) judge(what string, s sample, unit string, atMost float64) {
	verdict := "met"
	if s.median() > atMost {
		verdict = "MISSED"
		b.missed++
	}
	fmt.Printf("  %-38s %-25s %s %g\n", what, s.format(unit), verdict, atMost)
}
