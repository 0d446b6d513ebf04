package exporter

import (
	"fmt"
	"net/http"
	"strings"

	"startline.dev/startline/pkg/runtime"
)

// Role serves /metrics on the function's own port, and takes no events.
func Role(rt *runtime.Runtime) error {
	if err := rt.NeedCluster(); err != nil {
		return err
	}
	exporter := New(rt.Deps)
	rt.Serve(metricsOnly(exporter))
	rt.ReadyAfter(exporter.Synced)
	return nil
}

// OnMetricsAddress serves /metrics beside other roles, if METRICS_ADDRESS is set. They do not wait for its watches.
func OnMetricsAddress(rt *runtime.Runtime) error {
	address := strings.TrimSpace(rt.Config.MetricsAddress)
	if address == "" {
		return nil
	}
	if err := rt.NeedCluster(); err != nil {
		return err
	}
	address, err := rt.ServeAlso(address, metricsOnly(New(rt.Deps)))
	if err != nil {
		return fmt.Errorf("METRICS_ADDRESS: %w", err)
	}
	rt.Logger.Infow("serving metrics", "address", address)
	return nil
}

func metricsOnly(handler http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", handler)
	return mux
}
