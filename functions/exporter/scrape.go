package exporter

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/kube"
)

var (
	poolReady    = describe("pool_ready", "1 if the pool can start runners, else 0, with the reason of its Ready condition.", "pool", "reason")
	poolTarget   = describe("pool_target_runners", "Runners that the pool should have.", "pool")
	poolMin      = describe("pool_min_runners", "The minRunners in force, schedules included.", "pool")
	poolMinTotal = describe("pool_min_total_runners", "The minTotalRunners in force, schedules included.", "pool")
	poolMax      = describe("pool_max_runners", "The maxRunners in force, schedules included.", "pool")

	unmatchedJobs  = describe("unmatched_jobs", "Queued self-hosted jobs in the pool's scope that no pool fits: a sample of at most 20.", "pool")
	liveRunners    = describe("runners", "Runners that hold a slot, by phase.", "pool", "phase")
	waitingRunners = describe("waiting_runners", "Requested and Starting runners that something holds up.", "pool", "reason")
	queuedJobs     = describe("queued_jobs", "Jobs that wait for a runner.", "pool")
	runningJobs    = describe("running_jobs", "Jobs that have started and not ended.", "pool")
	oldestWait     = describe("oldest_queued_job_seconds", "How long the oldest queued job has waited; 0 with none.", "pool")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, labels, nil)
}

// sink takes the series of one scrape.
type sink chan<- prometheus.Metric

func (s sink) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

// scrape is the cluster at one moment, and collects the series that are read off it.
type scrape struct {
	record.Snapshot
	leases      []github.LeaseState
	listeners   map[string]*coordinationv1.Lease
	deadLetters int64
	forecasts   map[events.Ref]*kube.Forecast
	now         time.Time
}

// Describe implements prometheus.Collector. The series depend on the cluster, so none is announced.
func (s *scrape) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s *scrape) Collect(out chan<- prometheus.Metric) {
	runners, jobs := map[string][]*record.Runner{}, map[string][]*v1alpha1.WorkflowJob{}
	for _, runner := range s.Runners {
		pool := runner.PoolRef().String()
		runners[pool] = append(runners[pool], runner)
	}
	for _, job := range s.Jobs {
		jobs[job.Status.Pool] = append(jobs[job.Status.Pool], job)
	}
	for _, pool := range s.Pools {
		label := poolLabel(pool)
		collectPool(out, pool, s.now)
		collectRunners(out, label, runners[label])
		if f := s.forecasts[record.PoolRef(pool)]; f != nil {
			collectForecast(out, label, f.History)
		}
		collectJobs(out, pool, jobs[label], s.now)
		s.collectScaleSet(out, pool)
	}
	for _, quota := range s.Quotas {
		collectQuota(out, quota)
	}
	s.collectLeases(out)
}

func collectPool(out sink, pool *v1alpha1.RunnerPool, now time.Time) {
	label, limits := poolLabel(pool), scaling.Limits(pool, now)
	ready, reason := 0.0, scaling.ReasonChecking
	if condition := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionReady); condition != nil {
		reason = oneOf(poolReasons, record.Reason(condition.Reason))
		if condition.Status == metav1.ConditionTrue {
			ready = 1
		}
	}
	out.gauge(poolReady, ready, label, reason)
	out.gauge(unmatchedJobs, float64(len(pool.Status.UnmatchedJobs)), label)
	out.gauge(poolTarget, float64(pool.Status.Target), label)
	out.gauge(poolMin, float64(limits.MinRunners), label)
	out.gauge(poolMinTotal, float64(limits.MinTotalRunners), label)
	out.gauge(poolMax, float64(limits.MaxRunners), label)
}

func collectRunners(out sink, pool string, runners []*record.Runner) {
	phases, waiting := map[v1alpha1.RunnerPhase]float64{}, map[string]float64{}
	for _, runner := range runners {
		phases[runner.Phase]++
		if runner.Pending() && runner.Waiting != "" {
			waiting[oneOf(waitReasons, runner.Waiting)]++
		}
	}
	for _, phase := range livePhases {
		out.gauge(liveRunners, phases[phase], pool, string(phase))
	}
	for reason, count := range waiting {
		out.gauge(waitingRunners, count, pool, reason)
	}
}

func collectJobs(out sink, of *v1alpha1.RunnerPool, jobs []*v1alpha1.WorkflowJob, now time.Time) {
	phases := map[v1alpha1.JobPhase]float64{}
	var longest time.Duration
	for _, job := range jobs {
		phases[job.Phase()]++
		if job.Phase() == v1alpha1.JobQueued {
			longest = max(longest, now.Sub(record.QueuedAt(job)))
		}
	}
	pool := poolLabel(of)
	if of.ScaleSetName() != "" {
		// The statistics also count the jobs whose entries were lost.
		phases[v1alpha1.JobQueued] = max(phases[v1alpha1.JobQueued], float64(of.Status.Queued))
	}
	out.gauge(queuedJobs, phases[v1alpha1.JobQueued], pool)
	out.gauge(runningJobs, phases[v1alpha1.JobStarted], pool)
	out.gauge(oldestWait, longest.Seconds(), pool)
}
