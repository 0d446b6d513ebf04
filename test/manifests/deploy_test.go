package manifests_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// deploy runs hack/deploy.sh with stand-ins for kn and kubectl, which keep their state in dir.
func deploy(t *testing.T, dir string, env ...string) (changes []string, output string, err error) {
	t.Helper()
	standIns, err := filepath.Abs("testdata")
	must(t, err)
	log := filepath.Join(dir, "log")
	must(t, os.WriteFile(log, nil, 0o600))
	script := exec.CommandContext(t.Context(), filepath.Join(root, "hack", "deploy.sh"))
	script.Env = slices.Concat(os.Environ(), []string{
		"PATH=" + standIns + string(os.PathListSeparator) + os.Getenv("PATH"),
		"LOG=" + log, "SECRET=" + filepath.Join(dir, "secret"), "REGISTRY=example.com/ci/", "TAG=v1",
	}, env)
	printed, err := script.CombinedOutput()
	return strings.FieldsFunc(string(readFile(t, log)), func(r rune) bool { return r == '\n' }), string(printed), err
}

func TestDeployInstallsThenUpgrades(t *testing.T) {
	const createSecret = "kubectl create secret generic startline-webhook --namespace startline --from-file=secret=/dev/stdin"
	want := []string{
		"kn func build --builder host --image example.com/ci/startline:v1 --push with -mod=mod",
		"kubectl apply -f config/crd -f config/rbac -f config/network",
		createSecret,
	}
	for _, role := range []string{"reap", "provision", "score", "sweep", "source"} {
		want = append(want, "kn func deploy "+role+" --namespace startline --image example.com/ci/startline:v1 --build=false --push=false")
	}
	want = append(want, "kubectl apply -f config/knative/budget.yaml -f eventing")

	dir := t.TempDir()
	for _, run := range []string{"install", "upgrade"} {
		changes, output, err := deploy(t, dir)
		if diff := cmp.Diff(want, changes); err != nil || diff != "" {
			t.Fatalf("%s: %v\n%s\n(-want +got):\n%s", run, err, output, diff)
		}
		secret := string(readFile(t, dir, "secret"))
		if len(secret) != 64 || strings.Contains(output, secret) || !strings.Contains(output, "https://source.startline.example.com") {
			t.Errorf("%s: the secret has %d bytes, and the output is:\n%s", run, len(secret), output)
		}
		want = slices.DeleteFunc(want, func(change string) bool { return change == createSecret })
	}
	for _, file := range append(glob(t, "functions/*/func.yaml"), glob(t, "func.yaml")...) {
		if strings.Contains(string(readFile(t, file)), "# rewritten") {
			t.Errorf("kn ran on %s, not on a copy", file)
		}
	}
}

func TestDeployChangesNothingWithoutItsPrerequisites(t *testing.T) {
	for env, want := range map[string]string{
		"REGISTRY=":                     "REGISTRY is not set",
		"FAIL=kn func version":          "no func plugin",
		"FAIL=kubectl version":          "cannot reach a cluster",
		"FAIL=kubectl get crd services": "lacks services.serving.knative.dev",
		"FAIL=kubectl get crd brokers":  "lacks brokers.eventing.knative.dev",
		"SINGLE=service/startline":      "the single function is deployed here",
		"FAIL=kn func build":            "",
	} {
		if changes, output, err := deploy(t, t.TempDir(), env); err == nil || len(changes) > 0 || !strings.Contains(output, want) {
			t.Errorf("%s: got %v, the changes %q and the output %q, want %q", env, err, changes, output, want)
		}
	}
}
