// Package exporter derives Prometheus metrics from the cluster's records, so that they stay true while
// the functions scale to zero. Gauges are read off the records at each scrape; counters and histograms
// count the changes that the watches bring.
package exporter

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime"
)

// scrapeTime is under Prometheus's default time-out, so that a failed scrape has a cause.
const scrapeTime = 8 * time.Second

type (
	poolCache   = kube.Cache[*v1alpha1.RunnerPool, *v1alpha1.RunnerPool]
	runnerCache = kube.Cache[*v1alpha1.EphemeralRunner, *record.Runner]
	jobCache    = kube.Cache[*v1alpha1.WorkflowJob, *v1alpha1.WorkflowJob]
)

// Exporter answers scrapes.
type Exporter struct {
	*runtime.Deps
	pools   []*poolCache
	runners []*runnerCache
	jobs    *jobCache
	quotas  *kube.Cache[*v1alpha1.RunnerQuota, *v1alpha1.RunnerQuota]
	tally   *tally
	clients *github.Clients
}

// New starts an exporter's watches.
func New(in *runtime.Deps) *Exporter {
	e := &Exporter{Deps: in, clients: github.New(github.Options{Kube: in.Kube, Namespace: in.SystemNamespace})}
	e.tally = newTally(e.runner)
	e.jobs = &jobCache{Parse: jobWithoutSpec, Changed: e.tally.jobChanged}
	for range in.RunnerNamespaces {
		e.pools = append(e.pools, &poolCache{Parse: poolWithoutTemplate, Changed: e.poolChanged})
		e.runners = append(e.runners, &runnerCache{Parse: record.ParseRunner, Changed: e.tally.runnerChanged})
	}
	e.quotas = &kube.Cache[*v1alpha1.RunnerQuota, *v1alpha1.RunnerQuota]{Parse: func(q *v1alpha1.RunnerQuota) *v1alpha1.RunnerQuota { return q }, Optional: true}
	in.Go(func(ctx context.Context) { kube.Follow(ctx, e.quotas, in.Kube.Quotas(in.SystemNamespace), "") })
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
	for _, cache := range e.pools {
		pools = append(pools, cache.All()...)
	}
	return pools
}

// runner is nil if there is none of that name.
func (e *Exporter) runner(name string) *record.Runner {
	for _, cache := range e.runners {
		if runner := cache.Get(name); runner != nil {
			return runner
		}
	}
	return nil
}

// Synced returns once the exporter has seen every record.
func (e *Exporter) Synced(ctx context.Context) error {
	errs := []error{e.jobs.WaitFor(ctx, ""), e.quotas.WaitFor(ctx, "")}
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

func (e *Exporter) read(ctx context.Context) (s *scrape, err error) {
	if err := e.Synced(ctx); err != nil {
		return nil, err
	}
	s = &scrape{}
	s.Quotas = e.quotas.All()
	if s.leases, err = e.clients.Leases(ctx); err != nil {
		return nil, err
	}
	s.deadLetters, err = e.Kube.DeadLetters(ctx, e.SystemNamespace)
	s.Pools, s.Jobs, s.now = e.tally.keepOnly(e.allPools), e.jobs.All(), e.Clock.Now()
	for _, cache := range e.runners {
		s.Runners = append(s.Runners, cache.All()...)
	}
	if err == nil && slices.ContainsFunc(s.Pools, scaling.Forecasts) {
		s.forecasts, err = e.Kube.ListForecasts(ctx, e.SystemNamespace)
	}
	if err == nil {
		s.listeners, err = e.Kube.ListenerLeases(ctx, e.SystemNamespace, s.Pools)
	}
	return s, err
}
