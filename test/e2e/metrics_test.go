package e2e_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

// scraped holds a scrape's samples, without the prefix startline_ and the pools' namespace.
type scraped map[string]float64

func httpGet(w *world.World, url string) world.Reply {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	w.Must(err)
	return w.Do(request)
}

func scrapeMetrics(w *world.World, role world.Role) scraped {
	reply := httpGet(w, w.Services.Replicas(role)[0].MetricsURL)
	if reply.Status != http.StatusOK {
		w.Must(fmt.Errorf("the scrape got %d: %s", reply.Status, reply.Body))
	}
	samples := scraped{}
	for line := range strings.Lines(strings.ReplaceAll(reply.Body, w.Namespace+"/", "")) {
		if sample, ok := strings.CutPrefix(strings.TrimSpace(line), "startline_"); ok {
			series, text, _ := strings.Cut(sample, " ")
			value, err := strconv.ParseFloat(text, 64)
			w.Must(err)
			samples[series] = value
		}
	}
	return samples
}

func awaitMetrics(w *world.World, role world.Role, want scraped) (got scraped) {
	w.Await(func() error {
		got = scrapeMetrics(w, role)
		var errs []error
		for series, value := range want {
			if have, ok := got[series]; !ok || have != value {
				errs = append(errs, fmt.Errorf("%s is %v (present: %t), want %v", series, have, ok, value))
			}
		}
		return errors.Join(errs...)
	})
	return got
}

func withExporter() world.Options {
	return world.Options{Replicas: map[world.Role]int{world.Exporter: 1}}
}

func TestMetricsFollowJobsAndOutliveTheirRecords(t *testing.T) {
	t.Parallel()
	w := world.New(t, withExporter())
	pool := w.CreatePool("linux", world.MaxRunners(2))
	w.QueueJobs("linux", 3, 0)
	w.AwaitJobs(simgithub.JobInProgress, 2)
	w.Settle()
	w.Advance(20 * time.Second)
	got := awaitMetrics(w, world.Exporter, scraped{
		`queued_jobs{pool="linux"}`: 1, `running_jobs{pool="linux"}`: 2, `runners{phase="Busy",pool="linux"}`: 2,
		`pool_target_runners{pool="linux"}`: 2, `pool_max_runners{pool="linux"}`: 2,
	})
	if oldest := got[`oldest_queued_job_seconds{pool="linux"}`]; oldest < 20 {
		t.Errorf("the oldest job has waited %v s, want 20 or more", oldest)
	}

	w.GitHub.FinishAll()
	w.AwaitJobs(simgithub.JobInProgress, 1)
	w.Settle()
	w.GitHub.FinishAll()
	w.AwaitClean()
	totals := scraped{
		`jobs_recorded_total{pool="linux",via="webhook"}`: 3, `jobs_recorded_total{pool="linux",via="sweep"}`: 0,
		`jobs_started_total{pool="linux"}`: 3, `jobs_completed_total{conclusion="success",pool="linux"}`: 3,
		`job_wait_seconds_count{pool="linux"}`: 3, `job_wait_stage_seconds_count{pool="linux",stage="request"}`: 3,
		`job_run_seconds_count{pool="linux"}`: 3, `runners_finished_total{pool="linux"}`: 3,
		`queued_jobs{pool="linux"}`: 0, `runners{phase="Busy",pool="linux"}`: 0,
	}
	got = awaitMetrics(w, world.Exporter, totals)
	var stages float64
	for series, value := range got {
		if strings.HasPrefix(series, "job_wait_stage_seconds_sum") {
			stages += value
		}
	}
	whole, forSlot := got[`job_wait_seconds_sum{pool="linux"}`], got[`job_wait_stage_seconds_sum{pool="linux",stage="request"}`]
	if math.Abs(stages-whole) > 1e-6 || forSlot < 20 {
		t.Errorf("the stages add up to %v s of %v s, and the wait for a slot is %v s of at least 20", stages, whole, forSlot)
	}

	w.Eventually("sweep to prune every record", func() bool {
		w.Advance(16 * time.Minute)
		w.Sweep()
		return len(w.Jobs())+len(w.Runners()) == 0
	})
	w.Settle()
	awaitMetrics(w, world.Exporter, totals)

	w.Must(w.Kube.Delete(t.Context(), pool))
	w.Await(func() error {
		if left := scrapeMetrics(w, world.Exporter); len(left) != 1 {
			return fmt.Errorf("with no pool, want only the dead letters: %v", left)
		}
		return nil
	})
}

func TestANewExporterShowsThePresentAndCountsNothingAgain(t *testing.T) {
	t.Parallel()
	w := world.New(t, withExporter())
	w.CreatePool("linux")
	w.QueueJobs("linux", 2, 0)
	awaitMetrics(w, world.Exporter, scraped{`jobs_started_total{pool="linux"}`: 2})
	w.Must(w.Services.Replace(t.Context(), world.Exporter))
	awaitMetrics(w, world.Exporter, scraped{`running_jobs{pool="linux"}`: 2})
	w.GitHub.FinishAll()
	awaitMetrics(w, world.Exporter, scraped{`jobs_started_total{pool="linux"}`: 0, `jobs_completed_total{conclusion="success",pool="linux"}`: 2})
}

func TestMetricsCountWhatABrokenWatchMissedExactlyOnce(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.CreatePool("linux")
	watches := newWatchBreaker()
	w.Services.Intercept(world.Exporter, watches.intercept)
	w.Must(w.Services.Add(t.Context(), world.Exporter))
	w.QueueJobs("linux", 2, 0)
	w.AwaitJobs(simgithub.JobInProgress, 2)
	w.GitHub.FinishAll()
	awaitMetrics(w, world.Exporter, scraped{`runners_finished_total{pool="linux"}`: 2})

	watches.down()
	if reply := httpGet(w, w.Services.Replicas(world.Exporter)[0].MetricsURL); reply.Status != http.StatusServiceUnavailable {
		t.Errorf("without the API server a scrape got %d, want 503", reply.Status)
	}
	w.QueueJobs("linux", 1, 0)
	w.AwaitJobs(simgithub.JobInProgress, 1)
	w.GitHub.FinishAll()
	w.AwaitClean()
	w.Eventually("the four watches to try to list again", func() bool { return watches.relisting() == 4 })
	watches.up()
	awaitMetrics(w, world.Exporter, scraped{
		`jobs_recorded_total{pool="linux",via="webhook"}`: 3, `jobs_completed_total{conclusion="success",pool="linux"}`: 3,
		`runners_finished_total{pool="linux"}`: 3,
	})
}

func TestStandaloneServesMetricsOnlyAtTheirOwnAddress(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{Topology: world.StandaloneOnly})
	w.CreatePool("linux", world.MinRunners(1))
	awaitMetrics(w, world.Standalone, scraped{`runners{phase="Idle",pool="linux"}`: 1, `pool_min_runners{pool="linux"}`: 1})
	if reply := httpGet(w, w.WebhookURL+"/metrics"); reply.Status != http.StatusNotFound {
		t.Errorf("the public port answered /metrics with %d", reply.Status)
	}

	off := world.New(t, world.Options{Topology: world.StandaloneOnly, Configure: func(_ world.Role, c *runtime.Config) { c.MetricsAddress = "" }})
	const line = "serving metrics"
	if !strings.Contains(w.Services.Log(world.Standalone), line) || strings.Contains(off.Services.Log(world.Standalone), line) {
		t.Errorf("want %q in the log with METRICS_ADDRESS, and only then", line)
	}
}

func TestLogLinesNameTheirJobPoolRunnerAndEvent(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{Topology: world.AllInOne})
	w.CreatePool("linux")
	w.QueueJobs("linux", 1, 0)
	runner := w.AwaitRunners(v1alpha1.RunnerBusy, 1)[0].Name
	w.GitHub.FinishAll()
	w.AwaitClean()
	w.Settle()

	type subject struct{ Msg, Job, Pool, Runner string }
	job, pool := w.Jobs()[0].Name, w.Namespace+"/linux"
	seen := map[subject]bool{}
	for line := range strings.Lines(w.Services.Log(world.All)) {
		var fields struct {
			subject
			Event string
		}
		w.Must(json.Unmarshal([]byte(line), &fields))
		// A count that a watch brought on has no event.
		seen[fields.subject] = seen[fields.subject] || fields.Event != "" || fields.Msg == "requested a runner"
		for _, key := range []string{`"job":`, `"pool":`, `"runner":`, `"event":`, `"credential":`} {
			if strings.Count(line, key) > 1 || strings.Contains(line, key+`""`) {
				t.Errorf("%s is repeated or empty in %s", key, line)
			}
		}
	}
	for _, want := range []subject{
		{"recorded a job", job, pool, ""}, {"requested a runner", "", pool, runner}, {"registered a runner", "", pool, runner},
		{"recorded a job", job, pool, runner}, {"a runner's pod changed", job, pool, runner}, {"removed a runner", job, pool, runner},
	} {
		if !seen[want] {
			t.Errorf("no line has %+v and an event", want)
		}
	}
}
