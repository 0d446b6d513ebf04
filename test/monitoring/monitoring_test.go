// Package monitoring_test checks config/monitoring against promtool and the manual.
// test/e2e runs its queries on a real Prometheus.
package monitoring_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const folder = "../../config/monitoring/"

func TestPromtoolAcceptsTheRulesAndTheirTests(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not on PATH")
	}
	for _, arguments := range [][]string{{"check", "rules", folder + "alerts.yml"}, {"test", "rules", folder + "alerts_test.yml"}} {
		if output, err := exec.Command("promtool", arguments...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", arguments, err, output)
		}
	}
}

func TestEveryAlertIsTestedAndDocumented(t *testing.T) {
	tests, manual := read(t, folder+"alerts_test.yml"), read(t, "../../docs/monitoring.md")
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(read(t, folder+"alerts.yml"), -1)
	if len(alerts) == 0 {
		t.Fatal("alerts.yml has no alert")
	}
	for _, alert := range alerts {
		name := alert[1]
		if !regexp.MustCompile(name+`\s+exp_alerts:\s+- `).MatchString(tests) || !strings.Contains(tests, name+", exp_alerts: []") {
			t.Errorf("%s needs a test in which it fires, and one in which it does not", name)
		}
		if !strings.Contains(manual, "| `"+name+"` |") {
			t.Errorf("docs/monitoring.md has no row for %s", name)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}
