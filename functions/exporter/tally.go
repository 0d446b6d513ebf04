package exporter

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

const prefix = "startline_"

// How the first news of a job came.
const (
	viaWebhook  = "webhook"
	viaSweep    = "sweep"
	viaScaleSet = "scaleset"
)

var (
	waitBuckets = []float64{0.1, 0.5, 1, 2.5, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600}
	runBuckets  = []float64{5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600}
)

// tally counts what happens to records. It compares each with its last version, so that pruning and
// relisting count nothing. What a new exporter finds in its first listing, its predecessor has counted.
type tally struct {
	registry                                       *prometheus.Registry
	recorded, started, completed, finished, failed *prometheus.CounterVec
	waits, stageWaits, runs                        *prometheus.HistogramVec
	vectors                                        []*prometheus.MetricVec
	findRunner                                     func(name string) *record.Runner

	mu sync.Mutex
	// pools are those that have series.
	pools map[string]bool
	// unsplit holds started jobs, by name, until their runner's record names them.
	unsplit map[string]*v1alpha1.WorkflowJob
}

func newTally(findRunner func(string) *record.Runner) *tally {
	t := &tally{registry: prometheus.NewRegistry(), findRunner: findRunner, pools: map[string]bool{}, unsplit: map[string]*v1alpha1.WorkflowJob{}}
	t.recorded = t.counter("jobs_recorded_total", "Jobs, by whether a webhook or a scale set announced them, or sweep had to find them.", "pool", "via")
	t.started = t.counter("jobs_started_total", "Jobs that a runner took.", "pool")
	t.completed = t.counter("jobs_completed_total", "Jobs that ended, by GitHub's conclusion.", "pool", "conclusion")
	t.finished = t.counter("runners_finished_total", "Runners that were removed, for whatever reason.", "pool")
	t.failed = t.counter("runner_failures_total", "Runners that were removed after ending badly.", "pool", "reason")
	t.waits = t.histogram("job_wait_seconds", "Time from a job's queueing to its start.", waitBuckets, "pool")
	t.stageWaits = t.histogram("job_wait_stage_seconds", "A job's wait, divided into stages that add up to it.", waitBuckets, "pool", "stage")
	t.runs = t.histogram("job_run_seconds", "Time from a job's start to its end.", runBuckets, "pool")
	return t
}

func (t *tally) counter(name, help string, labels ...string) *prometheus.CounterVec {
	vector := prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	t.registry.MustRegister(vector)
	t.vectors = append(t.vectors, vector.MetricVec)
	return vector
}

func (t *tally) histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	vector := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, labels)
	t.registry.MustRegister(vector)
	t.vectors = append(t.vectors, vector.MetricVec)
	return vector
}

// open starts all of a pool's series at zero: Prometheus sees no increase in a series' first value.
func (t *tally) open(pool string) {
	if t.pools[pool] {
		return
	}
	t.pools[pool] = true
	t.recorded.WithLabelValues(pool, viaWebhook)
	t.recorded.WithLabelValues(pool, viaSweep)
	t.recorded.WithLabelValues(pool, viaScaleSet)
	t.started.WithLabelValues(pool)
	t.finished.WithLabelValues(pool)
	t.waits.WithLabelValues(pool)
	t.runs.WithLabelValues(pool)
	for _, conclusion := range conclusions {
		t.completed.WithLabelValues(pool, conclusion)
	}
	for _, reason := range failureReasons {
		t.failed.WithLabelValues(pool, string(reason))
	}
	for _, stage := range stages {
		t.stageWaits.WithLabelValues(pool, stage)
	}
}

// keepOnly leaves series for exactly the pools that exist, and gives those. It lists them under the
// lock, since an older list would wipe out a new pool's counts.
func (t *tally) keepOnly(list func() []*v1alpha1.RunnerPool) []*v1alpha1.RunnerPool {
	t.mu.Lock()
	defer t.mu.Unlock()
	pools, exists := list(), map[string]bool{}
	for _, pool := range pools {
		exists[poolLabel(pool)] = true
		t.open(poolLabel(pool))
	}
	for pool := range t.pools {
		if !exists[pool] {
			for _, vector := range t.vectors {
				vector.DeletePartialMatch(prometheus.Labels{"pool": pool})
			}
		}
	}
	t.pools = exists
	return pools
}

func (t *tally) jobChanged(before, job *v1alpha1.WorkflowJob) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if before != nil && (job == nil || job.UID != before.UID) {
		delete(t.unsplit, before.Name)
		before = nil
	}
	if job == nil || job.Status.Pool == "" {
		return
	}
	pool := job.Status.Pool
	t.open(pool)
	if before == nil {
		before = &v1alpha1.WorkflowJob{}
		via := viaWebhook
		if job.Status.Recovered {
			via = viaSweep
		} else if job.Status.HeardAt != nil {
			via = viaScaleSet
		}
		t.recorded.WithLabelValues(pool, via).Inc()
	}
	if before.Status.StartedAt == nil && job.Status.StartedAt != nil {
		t.jobStarted(job)
	}
	if s := job.Status; before.Status.DoneAt == nil && s.DoneAt != nil {
		t.completed.WithLabelValues(pool, oneOf(conclusions, s.Conclusion)).Inc()
		if _, started, ended := record.Times(job); !started.IsZero() {
			t.runs.WithLabelValues(pool).Observe(max(ended.Sub(started), 0).Seconds())
		}
	}
}

func (t *tally) jobStarted(job *v1alpha1.WorkflowJob) {
	t.started.WithLabelValues(job.Status.Pool).Inc()
	if waited, known := record.Wait(job); known {
		t.waits.WithLabelValues(job.Status.Pool).Observe(waited.Seconds())
		t.unsplit[job.Name] = job
		t.split(t.findRunner(job.Status.Runner))
	}
}

// split observes the stages of a job's wait once both watches have shown its start, in either order.
func (t *tally) split(runner *record.Runner) {
	if runner == nil {
		return
	}
	job := t.unsplit[runner.Job]
	if job == nil || job.Status.Runner != runner.Name {
		return
	}
	delete(t.unsplit, job.Name)
	t.open(job.Status.Pool)
	for i, part := range splitWait(job, runner) {
		t.stageWaits.WithLabelValues(job.Status.Pool, stages[i]).Observe(part.Seconds())
	}
}

// runnerChanged counts a failure only when the runner is Finished: until then a job may still rescue
// it, and reap may find that a clean exit was none.
func (t *tally) runnerChanged(before, runner *record.Runner) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.split(runner)
	if runner == nil || runner.Live() || runner.Reason == record.Void || before != nil && before.UID == runner.UID && !before.Live() {
		return
	}
	pool := runner.PoolRef().String()
	t.open(pool)
	t.finished.WithLabelValues(pool).Inc()
	if runner.Failed() {
		t.failed.WithLabelValues(pool, oneOf(failureReasons, runner.Reason)).Inc()
	}
}
