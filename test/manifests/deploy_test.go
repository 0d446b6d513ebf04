package manifests_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// deploy runs `make deploy` with the real kubectl. kn is a stand-in, which leaves its calls and each func.yaml in state.
func (k knativeCluster) deploy(env ...string) (state, output string, err error) {
	state = k.t.TempDir()
	command := exec.CommandContext(k.t.Context(), "make", "--no-print-directory", "-C", root, "deploy")
	command.Env = slices.Concat(k.env, []string{"MAKEFLAGS=", "STATE=" + state, "REGISTRY=example.com/ci/", "TAG=v1"}, env)
	printed, err := command.CombinedOutput()
	return state, string(printed), err
}

// mustDeploy also checks that the cluster and the func.yaml files have what `startline manifests` prints with the flags.
func (k knativeCluster) mustDeploy(flags string, env ...string) (secret string) {
	t := k.t
	t.Helper()
	state, output, err := k.deploy(env...)
	if err != nil || !strings.HasSuffix(output, webhookURL+"\n") {
		t.Fatalf("%q: %v, and the output must end with the webhook's URL:\n%s", env, err, output)
	}
	calls := "kn func build --builder host --image example.com/ci/startline:v1 --push with -mod=mod\n"
	for _, role := range []string{"reap", "provision", "score", "sweep", "listen", "source"} {
		calls += "kn func deploy " + role + " --namespace startline --image example.com/ci/startline:v1 --build=false --push=false\n"
	}
	if diff := cmp.Diff(calls, string(readFile(t, state, "log"))); diff != "" {
		t.Errorf("%q: the calls of kn (-want +got):\n%s", env, diff)
	}
	want := render(t, "--image example.com/ci/startline:v1 "+flags)
	for _, service := range ofKind[service](t, want, kindService) {
		var file funcFile
		must(t, yaml.UnmarshalStrict(readFile(t, state, service.Metadata.Name+".yaml"), &file))
		if diff := cmp.Diff(deploymentOf(t, service), file.deployment()); diff != "" {
			t.Errorf("%q (-Service +func.yaml):\n%s", env, diff)
		}
	}
	var rest bytes.Buffer
	for _, o := range slices.DeleteFunc(want, func(o object) bool { return len(podsOf(t, []object{o})) > 0 }) {
		content, err := o.MarshalJSON()
		must(t, err)
		rest.Write(content)
	}
	if output, err := k.kubectl(rest.Bytes(), "diff", "-f", "-"); err != nil {
		t.Errorf("%q: the cluster differs from the manifests: %v\n%s", env, err, output)
	}
	stored, err := k.Client.CoreV1().Secrets("startline").Get(t.Context(), "startline-webhook", metav1.GetOptions{})
	must(t, err)
	if secret = string(stored.Data["secret"]); len(secret) != 64 || strings.Contains(output, secret) {
		t.Errorf("%q: the secret has %d bytes, and the output is:\n%s", env, len(secret), output)
	}
	return secret
}

func (k knativeCluster) kubectl(stdin []byte, arguments ...string) ([]byte, error) {
	// env finds kubectl by the PATH that it is given.
	command := exec.CommandContext(k.t.Context(), "env", append([]string{"kubectl"}, arguments...)...)
	command.Env, command.Stdin = k.env, bytes.NewReader(stdin)
	return command.CombinedOutput()
}

// earlierKafkaInstall has the names that Knative cannot apply today's manifests over, and a Trigger of the operator's own.
const earlierKafkaInstall = `
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata: {name: startline, namespace: startline, annotations: {eventing.knative.dev/broker.class: Kafka}}
spec: {config: {name: kafka-broker-config, namespace: knative-eventing}}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: audit, namespace: startline}
spec: {broker: startline, subscriber: {ref: {name: audit}}}
`

const earlierTrigger = `
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: job-queued, namespace: startline}
spec: {broker: startline, subscriber: {ref: {name: score}}}
`

func TestDeploy(t *testing.T) {
	t.Parallel()
	k := startKnativeCluster(t)
	k.refusesWithoutPrerequisites()

	secret := k.mustDeploy("")
	k.requireRoutes("MTChannelBasedBroker", "")

	const flags = "-n startline-runners,hooked --hooks-namespace hooked --exporter --variant kafka --env NO_PROXY=*"
	k.mustDeploy(flags, "ARGS="+flags)
	k.requireRoutes("Kafka", "-kafka")
	exporter, err := k.Client.AppsV1().Deployments("startline").Get(t.Context(), "startline-exporter", metav1.GetOptions{})
	must(t, err)
	if c := only(t, exporter.Spec.Template.Spec.Containers); len(c.Args) > 0 || !slices.Equal(valuesOf(c.Env, "ROLE"), []string{"exporter"}) {
		t.Errorf("an image that kn func built cannot run %+v", c)
	}

	// With no ARGS the flags are remembered.
	must(t, k.Apply(t.Context(), []byte(earlierKafkaInstall+"---"+earlierTrigger)))
	k.mustDeploy(flags)
	k.requireRoutes("Kafka", "-kafka", "Broker startline Kafka", "Trigger audit startline")

	if k.mustDeploy("", "ARGS=") != secret {
		t.Error("an upgrade changed the webhook's secret")
	}
	k.requireRoutes("MTChannelBasedBroker", "", "Trigger audit startline")

	for _, file := range append(glob(t, "functions/*/func.yaml"), glob(t, "func.yaml")...) {
		if strings.Contains(string(readFile(t, file)), "# rewritten") {
			t.Errorf("kn ran on %s, not on a copy", file)
		}
	}
	must(t, k.Apply(t.Context(), []byte("apiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {name: startline, namespace: startline}")))
	k.refuses("the single function is deployed here")
}

func (k knativeCluster) refusesWithoutPrerequisites() {
	t := k.t
	nowhere := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(nowhere, []byte("apiVersion: v1\nkind: Config\ncurrent-context: missing"), 0o600))
	for env, want := range map[string]string{
		"REGISTRY=":                      "REGISTRY is not set",
		"FAIL=kn func version":           "no func plugin",
		"FUNC_VERSION=v0.49.1":           "func is at 1.22, and must be 1.23 or later",
		"FUNC_VERSION=v1.20.0":           "must be 1.23 or later",
		"KUBECONFIG=" + nowhere:          "cannot reach a cluster",
		"ARGS=--system-namespace ci":     "cannot choose",
		"ARGS=--variant standalone":      "cannot deploy the variant standalone",
		"ARGS=--hooks-namespace nowhere": "not among the runner namespaces",
		"ARGS=--env A={{env:HOME}}":      "as a reference",
		"FAIL=kn func build":             "",
	} {
		k.refuses(want, env)
	}
	k.serve("Broker", "1.16.4")
	k.refuses("Knative Eventing is at 1.16.4, and must be 1.17 or later")
	for _, kind := range []string{"Broker", "Service"} {
		name := strings.ToLower(kind) + "s." + knativeGroups[kind] + ".knative.dev"
		if output, err := k.kubectl(nil, "delete", "crd", name); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		k.refuses("lacks " + name)
		k.serve(kind, "1.17.0")
	}
	if _, err := k.Client.CoreV1().Namespaces().Get(t.Context(), "startline", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("a deploy that was refused made the namespace: %v", err)
	}
}

func (k knativeCluster) refuses(want string, env ...string) {
	k.t.Helper()
	state, output, err := k.deploy(env...)
	if calls, _ := os.ReadFile(filepath.Join(state, "log")); err == nil || len(calls) > 0 || !strings.Contains(output, want) {
		k.t.Errorf("%s: got %v, the calls %q and the output %q, want %q", env, err, calls, output, want)
	}
}

func TestManifestsApplyOverThoseOfTheOtherBroker(t *testing.T) {
	t.Parallel()
	k := startKnativeCluster(t)
	for _, variant := range []string{"knative", "kafka", "knative"} {
		install, _, err := run(t, "manifests --image example.com/ci/startline:v1 --variant "+variant)
		must(t, err)
		if output, err := k.kubectl(install, "apply", "-f", "-"); err != nil {
			t.Fatalf("%s: %v\n%s", variant, err, output)
		}
	}
	if output, err := k.kubectl([]byte(earlierKafkaInstall), "apply", "-f", "-"); err == nil || !bytes.Contains(output, []byte("Immutable")) {
		t.Errorf("the cluster let a Broker's class change: %s", output)
	}
}
