// Package exporter derives Prometheus metrics from the cluster's records, so that they stay true while
// the functions scale to zero. Gauges are read off the records at each scrape; counters and histograms
// count the changes that the watches bring.
package exporter

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime"
)

// scrapeTime is under Prometheus's default time-out, so that a failed scrape has a cause.
const scrapeTime = 8 * time.Second

type (
	poolMirror   = kube.Cache[*v1alpha1.RunnerPool, *v1alpha1.RunnerPool]
	runnerMirror = kube.Cache[*v1alpha1.EphemeralRunner, *record.Runner]
	jobMirror    = kube.Cache[*v1alpha1.WorkflowJob, *v1alpha1.WorkflowJob]
)

// Exporter answers scrapes.
type Exporter struct {
	*runtime.Deps
	pools   []*poolMirror
	runners []*runnerMirror
	jobs    *jobMirror
	tally   *tally
}

// New starts an exporter's watches.
func New(in *runtime.Deps) *Exporter {
	e := &Exporter{Deps: in}
	e.tally = newTally(e.runner)
	e.jobs = &jobMirror{Parse: jobWithoutSpec, Changed: e.tally.jobChanged}
	for range in.RunnerNamespaces {
		e.pools = append(e.pools, &poolMirror{Parse: poolWithoutTemplate, Changed: e.poolChanged})
		e.runners = append(e.runners, &runnerMirror{Parse: record.ParseRunner, Changed: e.tally.runnerChanged})
	}
	in.Go(func(ctx context.Context) { kube.Follow(ctx, e.jobs, in.Kube.Jobs(in.SystemNamespace), "") })
	for i, namespace := range in.RunnerNamespaces {
		in.Go(func(ctx context.Context) { kube.Follow(ctx, e.pools[i], in.Kube.Pools(namespace), "") })
		in.Go(func(ctx context.Context) {
			kube.Follow(ctx, e.runners[i], in.Kube.Runners(namespace), v1alpha1.LabelPool)
		})
	}
	return e
}

func jobWithoutSpec(job *v1alpha1.WorkflowJob) *v1alpha1.WorkflowJob {
	return &v1alpha1.WorkflowJob{ObjectMeta: job.ObjectMeta, Status: job.Status}
}

func poolWithoutTemplate(pool *v1alpha1.RunnerPool) *v1alpha1.RunnerPool {
	lean := *pool
	lean.Annotations, lean.Spec.Template = nil, nil
	return &lean
}

// poolChanged frees a deleted pool's series even if nobody scrapes.
func (e *Exporter) poolChanged(_, after *v1alpha1.RunnerPool) {
	if after == nil {
		e.tally.keepOnly(e.allPools)
	}
}

func (e *Exporter) allPools() (pools []*v1alpha1.RunnerPool) {
	for _, mirror := range e.pools {
		pools = append(pools, mirror.All()...)
	}
	return pools
}

// runner is nil if there is none of that name.
func (e *Exporter) runner(name string) *record.Runner {
	for _, mirror := range e.runners {
		if runner := mirror.Get(name); runner != nil {
			return runner
		}
	}
	return nil
}

// Synced returns once the exporter has seen every record.
func (e *Exporter) Synced(ctx context.Context) error {
	errs := []error{e.jobs.WaitFor(ctx, "")}
	for i := range e.pools {
		errs = append(errs, e.pools[i].WaitFor(ctx, ""), e.runners[i].WaitFor(ctx, ""))
	}
	return errors.Join(errs...)
}

// ServeHTTP fails while the API server is out of reach: old figures would look like a quiet cluster.
func (e *Exporter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), scrapeTime)
	defer cancel()
	s, err := e.read(ctx)
	if err != nil {
		logging.FromContext(ctx).Warnw("a scrape failed", "error", err)
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	gauges := prometheus.NewRegistry()
	gauges.MustRegister(s)
	promhttp.HandlerFor(prometheus.Gatherers{gauges, e.tally.registry}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

func (e *Exporter) read(ctx context.Context) (*snapshot, error) {
	if err := e.Synced(ctx); err != nil {
		return nil, err
	}
	leases, err := readLeases(ctx, e.Kube.Leases(e.SystemNamespace))
	if err != nil {
		return nil, err
	}
	s := &snapshot{leases: leases, pools: e.tally.keepOnly(e.allPools), jobs: e.jobs.All()}
	for _, mirror := range e.runners {
		s.runners = append(s.runners, mirror.All()...)
	}
	s.now = e.Clock.Now()
	return s, nil
}
