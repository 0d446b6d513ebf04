package cli

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/cli/doctor"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func requireGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", "golden", name+".txt")
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s differs; if that is meant, run `go test ./pkg/cli -run Golden -update` (-want +got):\n%s", path, diff)
	}
}

func TestGoldenOutputOfCommandsThatReadFiles(t *testing.T) {
	t.Setenv("SYSTEM_NAMESPACE", "")
	for name, arguments := range map[string]string{
		"validate":         "validate -f testdata/golden/pool.yaml",
		"validate-refused": "validate -f testdata/golden/bad-pool.yaml",
		"validate-json":    "validate -f testdata/golden/bad-pool.yaml -o json",
		"render":           "render -f testdata/golden/pool.yaml",
		"import":           "import testdata/golden/arc.yaml",
		"simulate":         "simulate -f testdata/golden/pool.yaml --shape burst",
	} {
		stdout, stderr, err := runOnInput("", strings.Fields(arguments)...)
		requireGolden(t, name, fmt.Sprintf("$ startline %s\n%s--- standard error\n%s--- error: %v\n", arguments, stdout, stderr, err))
	}
}

// readReport reads what a command prints with -o yaml.
func readReport[T any](t *testing.T, command string) (report T) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", "golden", command+".yaml"))
	if err == nil {
		err = yaml.UnmarshalStrict(content, &report)
	}
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// The end-to-end tests check what these commands find in a cluster. This fixes how they show it.
func TestGoldenOutputOfCommandsThatReadTheCluster(t *testing.T) {
	local := time.Local
	time.Local = time.UTC
	t.Cleanup(func() { time.Local = local })
	all, jobs := readReport[statusOutput](t, "status"), readReport[whyOutput](t, "why").Jobs
	status, now := statusCommand{format: new(outputFormat)}, time.Date(2026, 3, 2, 14, 5, 0, 0, time.UTC)
	for name, show := range map[string]func(*page) error{
		"status":      func(p *page) error { return status.print(p, statusOutput{all.Pools[1:], all.Quotas}, now, true, false) },
		"status-pool": func(p *page) error { return status.print(p, statusOutput{Pools: all.Pools[:1]}, now, true, false) },
		"why":         func(p *page) error { p.reports(jobs[:1]); return p.flush() },
		"why-run":     func(p *page) error { p.reports(jobs); return p.flush() },
		"doctor":      func(p *page) error { p.findings(readReport[doctor.Report](t, "doctor")); return p.flush() },
	} {
		var out strings.Builder
		if err := show(newPage(&out)); err != nil {
			t.Fatal(err)
		}
		requireGolden(t, name, out.String())
	}
}
