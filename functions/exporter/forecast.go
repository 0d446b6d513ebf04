package exporter

import (
	"github.com/prometheus/client_golang/prometheus"

	"startline.dev/startline/pkg/core/forecast"
)

var (
	forecastSaved   = describe("forecast_wait_saved_seconds_total", "How much less than one start-up the jobs of a pool with a forecast have waited.", "pool")
	forecastIdle    = describe("forecast_idle_seconds_total", "How long the runners of a pool with a forecast have had no job.", "pool")
	forecastStartup = describe("forecast_startup_seconds", "How long the forecast takes a runner's start to be; 0 until one has started.", "pool")
)

func collectForecast(out sink, pool string, history *forecast.History) {
	out <- prometheus.MustNewConstMetric(forecastSaved, prometheus.CounterValue, history.SavedSeconds, pool)
	out <- prometheus.MustNewConstMetric(forecastIdle, prometheus.CounterValue, history.IdleSeconds, pool)
	out.gauge(forecastStartup, history.Startup().Seconds(), pool)
}
