package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/child"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

const monitoringFolder = "../../config/monitoring/"

// A threshold's query has data only while its trouble lasts, so each trouble is brought about in turn.
func TestPrometheusHasDataForEveryPanelAndAlert(t *testing.T) {
	t.Parallel()
	program, err := exec.LookPath("prometheus")
	if err != nil {
		t.Skip("prometheus is not on PATH")
	}
	w := world.New(t, withExporter())
	w.CreateQuota(w.NewQuota(100))
	// At no price a forecast starts no runner, but it learns, and so has metrics.
	w.CreatePool("linux", world.MaxRunners(5), func(pool *v1alpha1.RunnerPool) {
		pool.Spec.Metrics = []v1alpha1.Metric{{Type: v1alpha1.MetricForecast, ScalingConfig: &v1alpha1.ScalingConfig{Price: new(intstr.FromInt32(0))}}}
	})
	p := startPrometheus(t, w, program)
	p.awaitAlert("StartlineSweepNotRunning")
	w.Sweep()

	for n := range 12 {
		w.QueueJobs("linux", 1, time.Second+time.Duration(n%3)*250*time.Millisecond)
	}
	w.AwaitClean()
	p.awaitData(`startline_runners_finished_total >= 12`)
	for name, query := range p.alerts {
		if p.hasData(query) {
			t.Errorf("%s has data after a healthy burst", name)
		}
	}

	w.GitHub.FilterDeliveries(func(d simgithub.Delivery) simgithub.Fate { return simgithub.Fate{Drop: d.Action == "queued"} })
	w.QueueJobs("linux", 5, 0)
	w.Advance(time.Minute)
	w.Sweep()
	p.awaitAlert("StartlineWebhooksNotArriving")
	w.GitHub.FilterDeliveries(nil)

	for _, runner := range w.AwaitRunners(v1alpha1.RunnerBusy, 5) {
		w.Must(w.Nodes.OutOfMemory(runner.Namespace, runner.Name))
	}
	p.awaitAlert("StartlineRunnersFailing")

	w.Post(world.NewEvent(events.PoolDue, events.Ref{}))
	p.awaitAlert("StartlineDeadLetters")

	w.Nodes.Behave(func(*corev1.Pod) simnodes.Behavior { return simnodes.Behavior{Unschedulable: "no nodes"} })
	w.QueueJobs("linux", 1, 0)
	w.AwaitRunners(v1alpha1.RunnerStarting, 1)
	w.Advance(11 * time.Minute)
	w.Sweep()
	p.awaitAlert("StartlineJobWaitingTooLong")
	for _, query := range dashboardQueries(w) {
		p.awaitData(query)
	}

	w.GitHub.Intercept(func(r simgithub.Request) simgithub.Outcome {
		if strings.HasSuffix(r.Route, "/repos") {
			return simgithub.Outcome{Status: http.StatusBadGateway}
		}
		return simgithub.Outcome{}
	})
	w.Advance(6 * time.Minute)
	w.Sweep()
	p.awaitAlert("StartlineSweepBehind")
	w.GitHub.Intercept(nil)

	w.Services.Kill(world.Listen)
	w.CreatePool("set", world.ScaleSet())
	p.awaitAlert("StartlineListenerNotPolling")

	w.GitHub.ExhaustQuota(w.Token, time.Hour)
	w.Advance(time.Minute)
	w.Sweep()
	p.awaitAlert("StartlineGitHubQuotaLow")
	p.awaitAlert("StartlineGitHubRateLimited")
	w.Sweep()
	p.awaitAlert("StartlinePoolFailing")

	w.Services.Stop(world.Exporter)
	p.awaitAlert("StartlineMetricsAbsent")
	for name := range p.alerts {
		if !slices.Contains(p.raised, name) {
			t.Errorf("nothing here brings about %s", name)
		}
	}
}

func dashboardQueries(w *world.World) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	readMonitoringFile(w, "dashboard.json", &dashboard)
	variables := strings.NewReplacer("$pool", ".+", "$__rate_interval", "10m", "$__range", "3h")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		w.Must(fmt.Errorf("the dashboard has no query: %+v", dashboard))
	}
	return queries
}

func readMonitoringFile(w *world.World, name string, into any) {
	content, err := os.ReadFile(monitoringFolder + name)
	w.Must(err)
	w.Must(yaml.Unmarshal(content, into))
}

// prometheusServer is a real Prometheus that scrapes a world's exporter.
type prometheusServer struct {
	w      *world.World
	url    string
	alerts map[string]string
	raised []string
}

func startPrometheus(t *testing.T, w *world.World, program string) *prometheusServer {
	address, err := child.FreeAddress()
	w.Must(err)
	p := &prometheusServer{w: w, url: "http://" + address, alerts: map[string]string{}}
	var rules struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	readMonitoringFile(w, "alerts.yml", &rules)
	for _, group := range rules.Groups {
		for _, rule := range group.Rules {
			p.alerts[rule.Alert] = rule.Expr
		}
	}

	dir := t.TempDir()
	target := strings.TrimPrefix(w.Services.Replicas(world.Exporter)[0].URL, "http://")
	config := fmt.Sprintf("scrape_configs: [{job_name: startline, scrape_interval: 500ms, static_configs: [{targets: [%q]}]}]", target)
	w.Must(os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	cmd := exec.Command(program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address, "--log.level=error")
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	process, err := child.Start(cmd)
	w.Must(err)
	t.Cleanup(process.Kill)
	p.awaitData("startline_queued_jobs")
	return p
}

// query does not take NaN for data: it is what a quantile or a mean of nothing gives.
func (p *prometheusServer) query(query string) (hasData bool, err error) {
	response, err := http.PostForm(p.url+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return false, err
	}
	defer func() { _ = response.Body.Close() }()
	var reply struct {
		Error string
		Data  struct{ Result []struct{ Value [2]any } }
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || reply.Error != "" {
		return false, fmt.Errorf("%s for %s: %s", response.Status, query, reply.Error)
	}
	return len(reply.Data.Result) > 0 && reply.Data.Result[0].Value[1] != "NaN", nil
}

func (p *prometheusServer) hasData(query string) bool {
	hasData, err := p.query(query)
	p.w.Must(err)
	return hasData
}

func (p *prometheusServer) awaitData(query string) {
	p.w.Await(func() error {
		hasData, err := p.query(query)
		if err == nil && !hasData {
			err = fmt.Errorf("no data for %s", query)
		}
		return err
	})
}

func (p *prometheusServer) awaitAlert(name string) {
	p.awaitData(p.alerts[name])
	p.raised = append(p.raised, name)
}
