// Package stats sums up samples.
package stats

// Percentile goes by nearest rank. The values are sorted and not empty, and percent is from 1 to 100.
func Percentile[T any](sorted []T, percent int) T { return sorted[(len(sorted)*percent+99)/100-1] }
