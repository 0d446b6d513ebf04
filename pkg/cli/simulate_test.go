package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/cli/simulate"
)

const queueDepthSample = "../../config/samples/queue-depth.yaml"

func TestTheScalingGuideShowsWhatSimulatePrints(t *testing.T) {
	plot := filepath.Join(t.TempDir(), "plot.svg")
	var files []string
	for _, name := range []string{"queue-depth", "queue-step", "busy-step", "busy-percentage"} {
		files = append(files, "-f", "../../config/samples/"+name+".yaml")
	}
	read := func(name string) string {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	for _, flag := range []string{"--svg=" + plot, "--shape=burst"} {
		out, _, err := runOnInput("", append([]string{"simulate", flag}, files...)...)
		if err != nil {
			t.Fatal(err)
		}
		if table := strings.Split(out, "\n\n")[1]; !strings.Contains(read("../../docs/scaling.md"), table) {
			t.Errorf("docs/scaling.md lacks\n%s", table)
		}
	}
	if read(plot) != read("../../docs/scaling.svg") {
		t.Error("docs/scaling.svg is out of date; run the command that docs/scaling.md gives")
	}
}

func TestSimulateReadsATraceAndPrintsData(t *testing.T) {
	for _, format := range []string{"json", "yaml"} {
		out, _, err := runOnInput("0,60\n0,60\n0,60\n", "simulate", "-f", queueDepthSample, "-f", queueDepthSample, "--trace=-", "--startup=45s", "-o", format)
		var report simulate.Report
		if err := errors.Join(err, yaml.UnmarshalStrict([]byte(out), &report)); err != nil {
			t.Fatal(err)
		}
		if pool := report.Pools[1]; report.Jobs != 3 || pool.Name != "queue-depth (2)" || pool.WaitSeconds.P50 != 0 || pool.WaitSeconds.Max != 45 {
			t.Errorf("got %s", out)
		}
	}
}

func TestSimulateReportsUnservedJobs(t *testing.T) {
	pool := "{apiVersion: startline.dev/v1alpha1, kind: RunnerPool, metadata: {name: " + strings.Repeat("a", 63) +
		"}, spec: {paused: true, github: {url: 'https://github.com/acme', credentials: [github]}}}"
	out, _, err := runOnInput(pool, "simulate", "-f", "-", "--shape=burst")
	if !errors.Is(err, errProblem) || !strings.Contains(out, "100 jobs were never served") {
		t.Errorf("got %v and\n%s", err, out)
	}
	for line := range strings.SplitSeq(out, "\n") {
		if len(line) > 80 {
			t.Errorf("over 80 columns: %s", line)
		}
	}
}

func TestSimulateRefusesBadInput(t *testing.T) {
	for flag, want := range map[string]string{
		"--trace=-":      "stdin: line 2",
		"--filename=-":   "stdin",
		"--shape=spiral": "burst",
		"--start=Monday": "--start",
		"--startup=-1s":  "--startup",
	} {
		if _, _, err := runOnInput("0,1\n0,x\n", "simulate", "-f", queueDepthSample, flag); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flag, err, want)
		}
	}
}
