package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"startline.dev/startline/pkg/cli/poolfile"
)

// inFolder makes a folder of files the working directory.
func inFolder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestValidateReadsArgumentsAndWholeFolders(t *testing.T) {
	inFolder(t, map[string]string{
		"ci/teams/web/pool.yaml":     smallPoolFile,
		"ci/kustomization.yaml":      "resources: [teams/web/pool.yaml]",
		"ci/.git/junk.yaml":          "{",
		"ci/chart/Chart.yaml":        "{apiVersion: v2, name: ci}",
		"ci/chart/templates/a.yaml":  "{{ .Values.a }}",
		"again.yaml":                 "# The same pool.\n" + strings.Replace(smallPoolFile, "name: linux", "name: linux, namespace: startline-runners", 1),
		"elsewhere/deep/wrong.yaml":  smallPoolFile + "  maxRunners: -1\n",
		"elsewhere/deep/README.text": "{",
	})
	const valid = "ci/teams/web/pool.yaml: pool linux is valid\n"
	for args, want := range map[string]struct {
		out string
		err error
	}{
		"ci":                        {valid, nil},
		"ci again.yaml -n team-web": {valid + "again.yaml: pool linux is valid\n", nil},
		"-f ci elsewhere":           {valid + "elsewhere/deep/wrong.yaml:6: spec.maxRunners: must be at least 0\n", errProblem},
		"ci again.yaml": {valid + "again.yaml: pool linux is valid\nagain.yaml:2: metadata.name: the pool startline-runners/linux is also at " +
			"ci/teams/web/pool.yaml:1, and applying both would keep only the last\n", errProblem},
	} {
		if out, _, err := runOnInput("", strings.Fields("validate "+args)...); filepath.ToSlash(out) != want.out || !errors.Is(err, want.err) {
			t.Errorf("validate %s: got %q and %v, want %q and %v", args, out, err, want.out, want.err)
		}
	}
	if _, _, err := runOnInput("", "validate"); err == nil || !strings.Contains(err.Error(), "name a file") {
		t.Errorf("with no file: got %v", err)
	}
}

func TestVersionFlagPrintsWhatTheCommandDoes(t *testing.T) {
	want, _, _ := runOnInput("", "version")
	if got, _, err := runOnInput("", "--version"); err != nil || got != want || !strings.HasPrefix(got, "startline ") {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestImportReadsAGitOpsRepository(t *testing.T) {
	inFolder(t, map[string]string{
		"repo/apps/runners.yaml": `{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: runners},
  spec: {destination: {namespace: ci}, source: {path: charts/runners, helm: {valueFiles: [prod.yaml]}}}}`,
		"repo/charts/runners/Chart.yaml": `{apiVersion: v2, name: runners, dependencies: [
  {name: gha-runner-scale-set, alias: small}, {name: gha-runner-scale-set, alias: large}, {name: gha-runner-scale-set, alias: gpu}]}`,
		"repo/charts/runners/values.yaml": `
common: &common {githubConfigUrl: 'http://127.0.0.1:1/acme', githubConfigSecret: app, maxRunners: 3}
small: {<<: *common, runnerScaleSetName: small}
large: {<<: *common, runnerScaleSetName: large}
gpu: {<<: *common, runnerScaleSetName: gpu, enabled: false}`,
		"repo/charts/runners/prod.yaml":             "large: {maxRunners: 9}",
		"repo/charts/runners/templates/secret.yaml": "{{ include \"secret\" . }}",
	})
	out, report, err := runOnInput("", "import", "repo")
	pools, _ := poolfile.Read("output", strings.NewReader(out))
	if err != nil || len(pools) != 2 || pools[0].Name != "small" || *pools[0].Spec.MaxRunners != 3 || pools[1].Name != "large" || *pools[1].Spec.MaxRunners != 9 {
		t.Fatalf("got %v and\n%s", err, out)
	}
	if !strings.Contains(report, "enabled: false") || !strings.Contains(report, "kubectl -n ci get secret app") {
		t.Errorf("got the report\n%s", report)
	}
}

func TestSharedInputsGiveTheirRightResults(t *testing.T) {
	const folder = "../../../shared/inputs/"
	if _, err := os.Stat(folder); err != nil {
		t.Skip("needs ../shared/inputs")
	}
	for _, c := range []struct {
		command, file string
		err           error
		want          []string
	}{
		{"import", "flux-helmrelease.yaml", nil, []string{"\n  name: builders\n", "\n  maxRunners: 7\n"}},
		{"import", "argo-application.yaml", nil, []string{"\n  name: builders\n", "\n  maxRunners: 7\n"}},
		{"import", "wrapper-chart-values.yaml", nil, []string{"\n  name: builders\n", "\n  maxRunners: 7\n"}},
		{"import", "arc-two-teams.yaml", nil, []string{"\n  namespace: startline-runners-team-web\n", "\n  namespace: startline-runners-team-ml\n"}},
		{"import", "arc-windows-values.yaml", nil, []string{"name: windows\n", "entrypoint"}},
		{"validate", "comma-label.yaml", errProblem, []string{"two labels were typed as one"}},
		{"validate", "request-above-limit.yaml", errProblem, []string{"is above the limit"}},
		{"validate", "duplicate-pool.yaml", errProblem, []string{"duplicate-pool.yaml:8:", "duplicate-pool.yaml:1,"}},
	} {
		out, _, err := runOnInput("", c.command, folder+c.file)
		for _, want := range c.want {
			if !errors.Is(err, c.err) || !strings.Contains(out, want) {
				t.Errorf("%s %s: got %v, want %v and %q in\n%s", c.command, c.file, err, c.err, want, out)
			}
		}
	}
}
