package scaling

import (
	"fmt"
	"math/big"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/forecast"
)

// load is what a metric sees. last is the last target, after the limits were applied.
type load struct {
	last, busy, queued, standby int
	expected                    forecast.Outlook
}

// style is one way of scaling. A new one is a function and a row in styles.
type style struct {
	metric  v1alpha1.MetricType
	scaling v1alpha1.ScalingType
	wish    func(*metric, load) wish
	// stepped styles start from the last target, and change it once per stepInterval.
	stepped bool
	amounts amountRule
}

// styles lists each metric type's default first.
var styles = []style{
	{v1alpha1.MetricQueue, v1alpha1.ScalingQueueDepth, queueDepth, false, runnerAmounts},
	{v1alpha1.MetricQueue, v1alpha1.ScalingStep, queueStep, true, runnerAmounts},
	{v1alpha1.MetricBusyPercentage, v1alpha1.ScalingPercentage, busyPercentage, true, factorAmounts},
	{v1alpha1.MetricBusyPercentage, v1alpha1.ScalingStep, busyStep, true, runnerAmounts},
	{v1alpha1.MetricForecast, v1alpha1.ScalingForecast, forecastDepth, false, runnerAmounts},
}

// metric is an entry of spec.metrics, with exact numbers.
type metric struct {
	style
	repositories               []string
	upThreshold, downThreshold *big.Rat
	up, down, price            *big.Rat
}

func queueDepth(_ *metric, l load) wish {
	n := l.busy + l.queued + l.standby
	return wish{n, fmt.Sprintf("%d busy + %d queued + %d idle = %d", l.busy, l.queued, l.standby, n)}
}

func queueStep(m *metric, l load) wish {
	jobs := l.busy + l.queued
	seen := fmt.Sprintf("%d busy + %d queued", l.busy, l.queued)
	switch {
	case jobs > l.last:
		return wish{l.last + roundDown(m.up), fmt.Sprintf("%s is above %d: stepping up", seen, l.last)}
	case jobs < l.last:
		return wish{max(l.last-roundDown(m.down), jobs), fmt.Sprintf("%s is below %d: stepping down", seen, l.last)}
	}
	return wish{l.last, fmt.Sprintf("%s = %d", seen, jobs)}
}

func busyStep(m *metric, l load) wish {
	return byBusyShare(m, l, l.last+roundDown(m.up), l.last-roundDown(m.down))
}

func busyPercentage(m *metric, l load) wish {
	last := big.NewRat(int64(l.last), 1)
	shrink := m.down
	if shrink.Cmp(one) > 0 {
		shrink = new(big.Rat).Inv(shrink)
	}
	up, down := roundUp(new(big.Rat).Mul(last, m.up)), roundDown(new(big.Rat).Mul(last, shrink))
	return byBusyShare(m, l, max(up, l.last+1), min(down, l.last-1))
}

// byBusyShare chooses between two targets by the share of the last one that is busy.
func byBusyShare(m *metric, l load, up, down int) wish {
	if l.last == 0 && l.busy == 0 {
		return wish{0, "no runner is busy"}
	}
	seen := fmt.Sprintf("%d of %d busy", l.busy, l.last)
	share := big.NewRat(int64(l.busy), int64(max(l.last, 1)))
	switch {
	case share.Cmp(m.upThreshold) >= 0:
		return wish{up, fmt.Sprintf("%s is at or above %s: stepping up", seen, percent(m.upThreshold))}
	case share.Cmp(m.downThreshold) < 0:
		return wish{max(down, 0), fmt.Sprintf("%s is below %s: stepping down", seen, percent(m.downThreshold))}
	}
	return wish{l.last, fmt.Sprintf("%s is between %s and %s", seen, percent(m.downThreshold), percent(m.upThreshold))}
}
