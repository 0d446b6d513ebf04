package manifests_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/test/controlplane"
)

// deploy runs hack/deploy.sh with stand-ins for kn and kubectl, which keep their state in dir.
func deploy(t *testing.T, dir string, env ...string) (changes []string, output string, err error) {
	t.Helper()
	standIns, err := filepath.Abs("testdata")
	must(t, err)
	log := filepath.Join(dir, "log")
	must(t, os.WriteFile(log, nil, 0o600))
	script := exec.CommandContext(t.Context(), filepath.Join(root, "hack", "deploy.sh"))
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "ARGS=") })
	script.Env = slices.Concat(inherited, []string{
		"PATH=" + standIns + string(os.PathListSeparator) + os.Getenv("PATH"),
		"LOG=" + log, "STATE=" + dir, "REGISTRY=example.com/ci/", "TAG=v1",
	}, env)
	printed, err := script.CombinedOutput()
	return strings.FieldsFunc(string(readFile(t, log)), func(r rune) bool { return r == '\n' }), string(printed), err
}

func TestDeployInstallsThenUpgrades(t *testing.T) {
	const createSecret = "kubectl create secret generic startline-webhook --namespace startline --from-file=secret=/dev/stdin"
	want := []string{
		"kn func build --builder host --image example.com/ci/startline:v1 --push with -mod=mod",
		"kubectl apply -f config/crd",
		"kubectl apply -f -",
		"kubectl apply -f -",
		createSecret,
	}
	for _, role := range []string{"reap", "provision", "score", "sweep", "source"} {
		want = append(want, "kn func deploy "+role+" --namespace startline --image example.com/ci/startline:v1 --build=false --push=false")
	}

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

func TestDeployTakesFlagsAndKeepsThemOnUpgrade(t *testing.T) {
	const flags = "-n startline-runners,hooked --hooks-namespace hooked --exporter --variant kafka --env NO_PROXY=*"
	dir := t.TempDir()
	for _, run := range []struct {
		env   []string
		flags string
	}{{[]string{"ARGS=" + flags}, flags}, {nil, flags}, {[]string{"ARGS="}, ""}} {
		before, _ := os.ReadFile(filepath.Join(dir, "applied"))
		if _, output, err := deploy(t, dir, run.env...); err != nil {
			t.Fatalf("%q: %v\n%s", run.env, err, output)
		}
		applied, err := controlplane.Decode(readFile(t, dir, "applied")[len(before):])
		must(t, err)
		want := render(t, "--image example.com/ci/startline:v1 "+run.flags)
		for _, service := range ofKind[service](t, want, kindService) {
			var file funcFile
			must(t, yaml.UnmarshalStrict(readFile(t, dir, service.Metadata.Name+".yaml"), &file))
			if diff := cmp.Diff(deploymentOf(t, service), file.deployment()); diff != "" {
				t.Errorf("%q (-Service +func.yaml):\n%s", run.env, diff)
			}
		}
		exporters := podsOf(t, applied)
		if len(exporters) != strings.Count(run.flags, "--exporter") {
			t.Errorf("%q: %d workloads were applied", run.env, len(exporters))
		}
		for _, pod := range exporters {
			if c := only(t, pod.Spec.Containers); len(c.Args) > 0 || !slices.Equal(valuesOf(c.Env, "ROLE"), []string{"exporter"}) {
				t.Errorf("%q: an image that kn func built cannot run %+v", run.env, c)
			}
		}
		isWorkload := func(o object) bool { return len(podsOf(t, []object{o})) > 0 }
		if diff := cmp.Diff(slices.DeleteFunc(want, isWorkload), slices.DeleteFunc(applied, isWorkload)); diff != "" {
			t.Errorf("%q (-manifests +applied):\n%s", run.env, diff)
		}
	}
}

func TestDeployChangesNothingWithoutItsPrerequisites(t *testing.T) {
	for env, want := range map[string]string{
		"REGISTRY=":                      "REGISTRY is not set",
		"FAIL=kn func version":           "no func plugin",
		"FAIL=kubectl version":           "cannot reach a cluster",
		"FAIL=kubectl get crd services":  "lacks services.serving.knative.dev",
		"FAIL=kubectl get crd brokers":   "lacks brokers.eventing.knative.dev",
		"SINGLE=service/startline":       "the single function is deployed here",
		"ARGS=--system-namespace ci":     "cannot choose",
		"ARGS=--variant standalone":      "cannot deploy the variant standalone",
		"ARGS=--hooks-namespace nowhere": "not among the runner namespaces",
		"ARGS=--env A={{env:HOME}}":      "as a reference",
		"FAIL=kubectl get configmap":     "",
		"FAIL=kn func build":             "",
	} {
		if changes, output, err := deploy(t, t.TempDir(), env); err == nil || len(changes) > 0 || !strings.Contains(output, want) {
			t.Errorf("%s: got %v, the changes %q and the output %q, want %q", env, err, changes, output, want)
		}
	}
}
