package manifests_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// podsOf gives the pod of each Knative Service and Deployment.
func podsOf(t *testing.T, objects []object) []*corev1.Pod {
	t.Helper()
	var pods []*corev1.Pod
	for _, s := range ofKind[service](t, objects, kindService) {
		template := s.Spec.Template
		pods = append(pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: s.Metadata.Name, Labels: template.Metadata.Labels},
			Spec:       corev1.PodSpec{ServiceAccountName: template.Spec.ServiceAccountName, Containers: template.Spec.Containers},
		})
	}
	for _, d := range ofKind[appsv1.Deployment](t, objects, "apps/v1 Deployment") {
		pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: d.Name, Labels: d.Spec.Template.Labels}, Spec: d.Spec.Template.Spec})
	}
	return pods
}

func TestDefaultInstallsAreTheFiles(t *testing.T) {
	common := []string{"config/crd/*.yaml", "config/rbac/*.yaml", "config/network/*.yaml"}
	for arguments, files := range map[string][]string{
		"--exporter":           {"config/knative/*.yaml", "config/exporter/*.yaml", "eventing/broker.yaml", "eventing/triggers.yaml", "eventing/sources.yaml"},
		"--variant standalone": {"config/standalone/*.yaml"},
	} {
		if diff := cmp.Diff(load(t, slices.Concat(common, files)...), render(t, arguments)); diff != "" {
			t.Errorf("%s (-files +printed):\n%s", arguments, diff)
		}
	}
}

// Whichever of the two is applied last, kubectl removes the labels that only the other has.
func TestSamplesAndTheInstallThatTheyAskForAgreeOnPodSecurity(t *testing.T) {
	for _, sample := range []string{"config/samples/kubernetes-mode.yaml", "config/samples/kubernetes-mode-novolume.yaml"} {
		own := only(t, ofKind[corev1.Namespace](t, load(t, sample), "v1 Namespace"))
		arguments := only(t, regexp.MustCompile(`startline manifests (.*) \.\.\.`).FindAllSubmatch(readFile(t, root, sample), -1))[1]
		printed := map[string]map[string]string{}
		for _, namespace := range ofKind[corev1.Namespace](t, render(t, string(arguments)), "v1 Namespace") {
			printed[namespace.Name] = namespace.Labels
		}
		const enforce = "pod-security.kubernetes.io/enforce"
		if !maps.Equal(printed[own.Name], own.Labels) || own.Labels[enforce] != "baseline" || printed["startline-runners"][enforce] != "" {
			t.Errorf("%s has the labels %v, and its install %v", sample, own.Labels, printed)
		}
	}
}

func TestChosenImageAndNamespacesReachEverything(t *testing.T) {
	// YAML would read these names as a boolean and a number.
	const chosen = " --exporter --image example.com/ci/sl:1 --system-namespace no -n 2026,startline -n on"
	runnerNamespaces := []string{"2026", "startline", "on"}
	for variant, sink := range map[string]string{
		"knative":    "http://broker-ingress.knative-eventing.svc.cluster.local/no/startline",
		"kafka":      "http://kafka-broker-ingress.knative-eventing.svc.cluster.local/no/startline-kafka",
		"standalone": "",
	} {
		objects := render(t, "--variant "+variant+chosen)
		want := map[string]string{"K_SINK": sink, "SYSTEM_NAMESPACE": "no", "RUNNER_NAMESPACE": "2026,startline,on", "METRICS_ADDRESS": ":9090", "GITHUB_WRITES_PER_MINUTE": "90", "GITHUB_WEBHOOK_OPTIONAL": "true"}
		exporters := 0
		for _, pod := range podsOf(t, objects) {
			container := only(t, pod.Spec.Containers)
			if container.Image != "example.com/ci/sl:1" {
				t.Errorf("%s %s: image %s", variant, pod.Name, container.Image)
			}
			for _, variable := range container.Env {
				if variable.Value != want[variable.Name] {
					t.Errorf("%s %s: %s is %q", variant, pod.Name, variable.Name, variable.Value)
				}
			}
			if slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == "metrics" }) {
				exporters++
			}
		}
		if exporters != 1 {
			t.Errorf("%s: %d workloads serve metrics", variant, exporters)
		}
		var fenced []string
		for _, o := range objects {
			if o.GetKind() == "NetworkPolicy" {
				fenced = append(fenced, o.GetNamespace())
			}
			if o.GetNamespace() == "startline-runners" || o.GetName() == "startline-hooks" {
				t.Errorf("%s: unwanted %s %s/%s", variant, o.GetKind(), o.GetNamespace(), o.GetName())
			}
		}
		if !slices.Equal(fenced, runnerNamespaces) {
			t.Errorf("%s: NetworkPolicies in %v", variant, fenced)
		}
		if sink == "" {
			continue
		}
		selector := ofKind[watcher](t, objects, kindWatcher)[0].Spec.NamespaceSelector
		for _, namespace := range append([]string{"no", "startline-runners"}, runnerNamespaces...) {
			if watched := selects(t, selector, labels.Set{corev1.LabelMetadataName: namespace}); watched != slices.Contains(runnerNamespaces, namespace) {
				t.Errorf("%s: watching %s is %t", variant, namespace, watched)
			}
		}
	}
}

func TestWebhookReceiverHasTwoReplicasAndABudget(t *testing.T) {
	for variant, receiver := range map[string]string{"knative": "source", "kafka": "source", "standalone": "startline"} {
		objects := render(t, "--exporter --variant "+variant)
		budget := only(t, ofKind[policyv1.PodDisruptionBudget](t, objects, "policy/v1 PodDisruptionBudget")).Spec
		for _, pod := range podsOf(t, objects) {
			if covered := selects(t, budget.Selector, pod.Labels); covered != (pod.Name == receiver) || budget.MinAvailable.IntValue() != 1 {
				t.Errorf("%s: the budget %+v covering %s is %t", variant, budget, pod.Name, covered)
			}
		}
		two := slices.ContainsFunc(ofKind[service](t, objects, kindService), func(s service) bool {
			return s.Metadata.Name == receiver && s.Spec.Template.Metadata.Annotations["autoscaling.knative.dev/min-scale"] == "2"
		}) || slices.ContainsFunc(ofKind[appsv1.Deployment](t, objects, "apps/v1 Deployment"), func(d appsv1.Deployment) bool {
			return d.Name == receiver && *d.Spec.Replicas == 2
		})
		if !two {
			t.Errorf("%s: %s does not have two replicas", variant, receiver)
		}
	}
}

func TestStandaloneReplicasShareGitHubsBudget(t *testing.T) {
	spec := only(t, ofKind[appsv1.Deployment](t, render(t, "--variant standalone"), "apps/v1 Deployment")).Spec
	each := valuesOf(only(t, spec.Template.Spec.Containers).Env, "GITHUB_WRITES_PER_MINUTE")
	if want := fmt.Sprint(180 / *spec.Replicas); !slices.Equal(each, []string{want}) {
		t.Errorf("each of %d replicas may make %q writes a minute, want %s", *spec.Replicas, each, want)
	}
}

func valuesOf(env []corev1.EnvVar, name string) (values []string) {
	for _, variable := range env {
		if variable.Name == name {
			values = append(values, variable.Value)
		}
	}
	return values
}

func TestEnvReachesEveryServiceAsText(t *testing.T) {
	want := map[string]string{"NO_PROXY": ".svc,10.0.0.1", "GITHUB_WRITES_PER_MINUTE": "60", "ODD": `no"}#=\é`, "EMPTY": ""}
	arguments := " --exporter --env NO_PROXY=earlier"
	for name, value := range want {
		arguments += " --env " + name + "=" + value
	}
	for variant, workloads := range map[string]int{"knative": 7, "standalone": 1} {
		pods := podsOf(t, render(t, "--variant "+variant+arguments))
		if len(pods) != workloads {
			t.Errorf("%s has %d workloads", variant, len(pods))
		}
		for _, pod := range pods {
			for name, value := range want {
				if got := valuesOf(only(t, pod.Spec.Containers).Env, name); !slices.Equal(got, []string{value}) {
					t.Errorf("%s %s: %s is %q, want %q", variant, pod.Name, name, got, value)
				}
			}
		}
	}
}

func TestBadOptionsPrintNoManifests(t *testing.T) {
	for arguments, want := range map[string]string{
		"--variant helm":                      "not knative, kafka or standalone",
		"--image=":                            "not an image reference",
		"--namespace=":                        "no runner namespace",
		"-n startline":                        "beside the GitHub credentials",
		"-n a,a":                              "named twice",
		"-n Team_A":                           "not a namespace's name",
		"--system-namespace a/b":              "not a namespace's name",
		"--hooks-namespace nowhere":           "not among the runner namespaces",
		"--env A=1 --env hunter2":             "number 2 is not NAME=VALUE",
		"--env =hunter2":                      "is not NAME=VALUE",
		"--env RUNNER_NAMESPACE=a":            "use -n",
		"--env GITHUB_WEBHOOK_SECRET=hunter2": "the Secret startline-webhook",
	} {
		if stdout, stderr, err := run(t, "manifests "+arguments); err == nil || len(stdout) > 0 || !strings.Contains(stderr, want) || strings.Contains(stderr, "hunter2") {
			t.Errorf("%s: got %v, %d bytes and %q, want %q", arguments, err, len(stdout), stderr, want)
		}
	}
}
