package scaling

import (
	"fmt"
	"math/big"
	"slices"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// DefaultPrice is the idle runner-seconds that a forecast may spend to save one second of waiting.
const DefaultPrice = 25

var prices = numberRule{func(*big.Rat) bool { return true }, "a number from 0 up, such as 25 or '2.5'"}

// Forecasts tells whether a pool has the metric Forecast, and so needs a history.
func Forecasts(pool *v1alpha1.RunnerPool) bool {
	return slices.ContainsFunc(pool.Spec.Metrics, func(m v1alpha1.Metric) bool { return m.Type == v1alpha1.MetricForecast })
}

// expect asks the forecast, at the highest price of any metric, since the largest wish wins.
func (c *count) expect() {
	var price float64
	for _, m := range c.metrics {
		if m.metric == v1alpha1.MetricForecast {
			own, _ := m.price.Float64()
			price = max(price, own)
		}
	}
	if price > 0 && !c.closed() {
		c.Expected = c.History.Expect(record.PoolRef(c.Pool).String(), price, c.Heard, c.Now)
		c.wakeAt(c.Expected.NextAt)
	}
}

// forecastDepth counts minRunners towards the standby that the forecast wants.
func forecastDepth(m *metric, l load) wish {
	standby := max(l.expected.Standby-l.standby, 0)
	if standby+l.expected.Followers == 0 {
		return queueDepth(m, l)
	}
	why := fmt.Sprintf("%d busy + %d queued", l.busy, l.queued)
	if l.standby > 0 {
		why += fmt.Sprintf(" + %d idle", l.standby)
	}
	if l.expected.Followers > 0 {
		why += " + " + l.expected.DescribeFollowers()
	}
	if standby > 0 {
		why += fmt.Sprintf(" + %d expected from past arrivals", standby)
	}
	n := l.busy + l.queued + l.standby + l.expected.Followers + standby
	return wish{n, fmt.Sprintf("%s = %d", why, n)}
}
