package service

import (
	"fmt"
	"net/http"
	"strings"

	"startline.dev/startline/pkg/internal/metrics"
)

// Exporter is the role that serves Prometheus metrics at /metrics, and takes no events.
func Exporter(rt *Runtime) error {
	exporter, err := rt.newExporter()
	if err != nil {
		return err
	}
	rt.public, rt.readiness = metricsOnly(exporter), append(rt.readiness, exporter.Synced)
	return nil
}

// serveMetrics gives standalone its metrics port, if it is to have one. Webhooks do not wait for its watches.
func (rt *Runtime) serveMetrics() error {
	address := strings.TrimSpace(rt.config.MetricsAddress)
	if address == "" {
		return nil
	}
	exporter, err := rt.newExporter()
	if err != nil {
		return err
	}
	address, err = rt.serveAlso(address, metricsOnly(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		exporter.ServeHTTP(w, rt.withLogger(r))
	})))
	if err != nil {
		return fmt.Errorf("METRICS_ADDRESS: %w", err)
	}
	rt.logger.Infow("serving metrics", "address", address)
	return nil
}

func (rt *Runtime) newExporter() (*metrics.Exporter, error) {
	if err := rt.needCluster(); err != nil {
		return nil, err
	}
	return metrics.New(rt.install), nil
}

func metricsOnly(handler http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", handler)
	return mux
}
