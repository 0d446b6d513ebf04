package manifests_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"startline.dev/startline/test/controlplane"
)

// arcKind defines one of ARC's kinds, with no schema.
func arcKind(group, kind string) string {
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[3]s.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: %[2]s, plural: %[3]s}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, group, kind, strings.ToLower(kind)+"s")
}

const arcObjects = `---
apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerDeployment
metadata: {name: old, namespace: arc-old}
spec: {template: {spec: {organization: acme, dockerMTU: 1400}}}
---
apiVersion: actions.summerwind.dev/v1alpha1
kind: HorizontalRunnerAutoscaler
metadata: {name: old, namespace: arc-old}
spec: {scaleTargetRef: {name: old}, minReplicas: 1, maxReplicas: 5, metrics: [{type: PercentageRunnersBusy, scaleUpAdjustment: 2}]}
---
apiVersion: actions.github.com/v1alpha1
kind: AutoscalingRunnerSet
metadata: {name: new, namespace: arc-new}
spec: {githubConfigUrl: "https://github.com/acme", githubConfigSecret: app}
`

const chartValues = "githubConfigUrl: http://127.0.0.1:8090/acme\ngithubConfigSecret: app\n"

func TestImportFromAClusterThatLacksOneKind(t *testing.T) {
	cp := cluster(t)
	for _, namespace := range []string{"arc-old", "arc-new", "imported"} {
		must(t, cp.CreateNamespace(t.Context(), namespace))
	}
	must(t, cp.Apply(t.Context(), []byte(arcKind("actions.summerwind.dev", "RunnerDeployment")+
		arcKind("actions.summerwind.dev", "HorizontalRunnerAutoscaler")+arcKind("actions.github.com", "AutoscalingRunnerSet")+arcObjects)))
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, controlplane.WriteKubeconfig(kubeconfig, cp.Config, "default"))
	command := "import -n imported --github-url http://127.0.0.1:8090 --kubeconfig " + kubeconfig

	for flags, want := range map[string][]string{" --from-cluster": {"old", "new"}, " --arc-namespace arc-new": {"new"}} {
		stdout, stderr, err := run(t, command+flags)
		if err != nil || strings.Contains(stderr, "unknown") {
			t.Fatalf("%s: %v: %s", flags, err, stderr)
		}
		pools, err := controlplane.Decode(stdout)
		must(t, err)
		must(t, cp.ApplyObjects(t.Context(), pools...))
		if !slices.EqualFunc(pools, want, func(pool object, name string) bool { return pool.GetName() == name }) {
			t.Errorf("%s: want the pools %v, got:\n%s", flags, want, stdout)
		}
	}

	stdout, stderr, err := runWith(t, strings.NewReader(chartValues), command+" --name piped --arc-namespace arc-new")
	if err != nil || !strings.Contains(stderr, "Pool piped from chart values (stdin)") || !strings.Contains(stderr, "kubectl -n arc-new get secret app") {
		t.Errorf("with values piped in: got %v and:\n%s", err, stdout)
	}

	_, stderr, err = run(t, command+" --arc-namespace default")
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 || !strings.Contains(stderr, "missing: the input has no") {
		t.Errorf("with nothing to import: got %v and %q", err, stderr)
	}
}

func TestTheInstallsThatImportAdvisesArePrinted(t *testing.T) {
	file := filepath.Join(t.TempDir(), "values.yaml")
	must(t, os.WriteFile(file, []byte(chartValues+"containerMode: {type: kubernetes-novolume}\n"), 0o600))
	for namespace, commands := range map[string]int{"startline-runners": 1, "builds": 2} {
		_, report, err := run(t, "import --name linux -n "+namespace+" "+file)
		advice := regexp.MustCompile(`(?m)^ {6}startline manifests (.*)$`).FindAllStringSubmatch(report, -1)
		if err != nil || len(advice) != commands {
			t.Fatalf("got %v, and not %d commands:\n%s", err, commands, report)
		}
		for _, command := range advice {
			if !slices.ContainsFunc(render(t, command[1]), func(o object) bool { return o.GetKind() == "Namespace" && o.GetName() == namespace }) {
				t.Errorf("%s leaves out %s", command[0], namespace)
			}
		}
	}
}
