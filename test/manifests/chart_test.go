package manifests_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/controlplane"
)

const (
	chart      = root + "/config/chart"
	chartImage = "example.com/ci/startline:v1"
)

var findHelm = sync.OnceValues(func() (string, error) {
	script := exec.Command(filepath.Join(root, "hack", "helm.sh"))
	script.Stderr = os.Stderr
	path, err := script.Output()
	return strings.TrimSpace(string(path)), err
})

// helm runs the real Helm with the values on its standard input. With no env it has no cluster.
func helm(t *testing.T, env []string, values, arguments string) (stdout []byte, stderr string, err error) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short does not install Helm")
	}
	program, err := findHelm()
	if err != nil {
		return nil, "", err
	}
	var messages bytes.Buffer
	command := exec.CommandContext(t.Context(), program, strings.Fields(arguments)...)
	command.Env = slices.Concat([]string{"KUBECONFIG=" + os.DevNull}, env, []string{"HOME=" + t.TempDir()})
	command.Stdin, command.Stderr = strings.NewReader(values), &messages
	stdout, err = command.Output()
	return stdout, messages.String(), err
}

func template(t *testing.T, values, flags string) []object {
	t.Helper()
	stdout, stderr, err := helm(t, nil, values, "template startline "+chart+" --values - --set image="+chartImage+" "+flags)
	if err != nil {
		t.Fatalf("helm template with %s: %v: %s", values, err, stderr)
	}
	objects, err := controlplane.Decode(stdout)
	must(t, err)
	return objects
}

func byName(t *testing.T, objects []object) map[string]object {
	t.Helper()
	named := map[string]object{}
	for _, o := range objects {
		name := strings.TrimPrefix(o.GetNamespace()+" "+o.GetKind()+" "+o.GetName(), " ")
		if named[name] != nil {
			t.Errorf("%s is there twice", name)
		}
		named[name] = o
	}
	return named
}

func TestChartInstallsWhatManifestsPrints(t *testing.T) {
	t.Parallel()
	settings := map[string]string{
		"":                         "",
		"metrics: {enabled: true}": "--exporter",
		"systemNamespace: ci":      "--system-namespace ci",
		"env: {A: 'x,y', B: 2000000, LOG_LEVEL: debug, K_SINK: 'http://broker'}": "--env A=x,y --env B=2000000 --env K_SINK=http://broker --env LOG_LEVEL=debug",
		// YAML would read these names as a boolean and a number.
		"systemNamespace: 'no'\nrunnerNamespaces: ['2026', startline, 'on']\nhooksNamespaces: ['on']\nmetrics: {enabled: true}": "--system-namespace no -n 2026,startline,on --hooks-namespace on --exporter",
	}
	for _, variant := range []string{"standalone", "knative", "kafka"} {
		for values, flags := range settings {
			got := template(t, "variant: "+variant+"\n"+values, "--include-crds --no-hooks")
			for _, o := range got {
				if o.GetKind() == "Namespace" && o.GetAnnotations()["helm.sh/resource-policy"] == "keep" {
					unstructured.RemoveNestedField(o.Object, "metadata", "annotations")
				}
			}
			want := render(t, "--image "+chartImage+" --variant "+variant+" "+flags)
			if diff := cmp.Diff(byName(t, want), byName(t, got)); diff != "" {
				t.Errorf("%s with %q; if config/ has changed, run `make generate` (-manifests +chart):\n%s", variant, values, diff)
			}
		}
	}
}

func TestChartGoesIntoTheReleasesNamespace(t *testing.T) {
	t.Parallel()
	objects := byName(t, template(t, "", "--namespace ci"))
	if objects["ci Deployment startline"] == nil || objects["Namespace ci"] != nil || objects["Namespace startline"] != nil {
		t.Error("want the Deployment in ci, which is not the chart's to make")
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	const url = "poolDefaults: {github: {url: 'https://github.example.com/acme'}}\n"
	for values, want := range map[string]string{
		"image: ''":                                         "image is not set",
		"variant: helm":                                     "variant",
		"nodeSelectors: {a: b}":                             "nodeSelectors",
		"runnerNamespaces: []":                              "runnerNamespaces",
		"runnerNamespaces: [a, a]":                          "runnerNamespaces",
		"runnerNamespaces: [Team_A]":                        "runnerNamespaces",
		"runnerNamespaces: [startline]":                     "beside the GitHub credentials",
		"hooksNamespaces: [nowhere]":                        "not among runnerNamespaces",
		"env: {GITHUB_WEBHOOK_SECRET: hunter2}":             "cannot set GITHUB_WEBHOOK_SECRET",
		"ingress: {enabled: true}":                          "ingress.host is not set",
		"httpRoute: {enabled: true}":                        "names no Gateway",
		"variant: kafka\ningress: {enabled: true, host: a}": "for the variant standalone",
		"pools: {small: {}}":                                "pools.small has no github.url",
		url + "pools: {small: {namespace: other}}":          "not among runnerNamespaces",
		url + "pools: {small: {containerMode: kubernetes}}": "must be among hooksNamespaces",
	} {
		if !strings.HasPrefix(values, "image") {
			values += "\nimage: " + chartImage
		}
		if _, stderr, err := helm(t, nil, values, "template "+chart+" --values -"); err == nil || !strings.Contains(stderr, want) || strings.Contains(stderr, "hunter2") {
			t.Errorf("%q: got %v and %q, want %q", values, err, stderr, want)
		}
	}
}

func TestChartMakesAFleetFromOneBase(t *testing.T) {
	t.Parallel()
	objects := template(t, `
runnerNamespaces: [a, b]
poolDefaults:
  github: {url: 'https://github.example.com/acme'}
  labels: [self-hosted, linux]
  minRunners: 2
  paused: true
  template:
    spec:
      tolerations: [{key: ci, operator: Exists}]
      containers:
        - name: runner
          image: example.com/runner:2
          env: [{name: A, value: base}, {name: B, value: '{{ text }}'}]
          resources: {requests: {cpu: '1', memory: 2Gi}}
pools:
  small: {}
  large:
    namespace: b
    labels: [8-cores, linux]
    minRunners: 0
    paused: false
    template:
      spec:
        tolerations: [{key: large, operator: Exists}]
        containers:
          - {name: cache, image: example.com/cache}
          - name: runner
            env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]
            resources: {requests: {cpu: '8'}}
`, "")
	want, err := controlplane.Decode([]byte(`
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata: {name: large, namespace: b}
spec:
  github: {url: 'https://github.example.com/acme', credentials: [github]}
  labels: [self-hosted, linux, 8-cores]
  minRunners: 0
  paused: false
  template:
    spec:
      tolerations: [{key: large, operator: Exists}]
      containers:
        - name: runner
          image: example.com/runner:2
          env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}, {name: B, value: '{{ text }}'}]
          resources: {requests: {cpu: '8', memory: 2Gi}}
        - {name: cache, image: example.com/cache}
---
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata: {name: small, namespace: a}
spec:
  github: {url: 'https://github.example.com/acme', credentials: [github]}
  labels: [self-hosted, linux, small]
  minRunners: 2
  paused: true
  template:
    spec:
      tolerations: [{key: ci, operator: Exists}]
      containers:
        - name: runner
          image: example.com/runner:2
          env: [{name: A, value: base}, {name: B, value: '{{ text }}'}]
          resources: {requests: {cpu: '1', memory: 2Gi}}
`))
	must(t, err)
	pools := slices.DeleteFunc(objects, func(o object) bool { return o.GetAPIVersion() != v1alpha1.GroupVersion.String() })
	if diff := cmp.Diff(byName(t, want), byName(t, pools)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

const everyOption = `
imagePullSecrets: [{name: registry}]
nodeSelector: {role: system}
tolerations: [{key: system, operator: Exists}]
affinity: {podAntiAffinity: {}}
priorityClassName: system-cluster-critical
podLabels: {team: ci, app.kubernetes.io/name: other}
podAnnotations: {note: 'yes'}
resources: {limits: {memory: 1Gi}}
hooksNamespaces: [startline-runners]
networkPolicy: {extraEgress: [{to: [{ipBlock: {cidr: 10.20.0.15/32}}]}], apiServerCIDRs: [10.0.0.0/28]}
podMonitor: {enabled: true, labels: {release: prometheus}}
alerts: {enabled: true}
dashboard: {enabled: true}
viewer: {enabled: true, subjects: [{kind: ServiceAccount, name: developer, namespace: default}]}
`

const bothRoutes = `
ingress: {enabled: true, host: ci.example.com, className: nginx, tlsSecretName: tls}
httpRoute: {enabled: true, hostnames: [ci.example.com], parentRefs: [{name: public}]}
`

// podTemplates gives the pod of every workload and Job, whatever fields it has.
func podTemplates(t *testing.T, objects []object) map[string]corev1.PodTemplateSpec {
	t.Helper()
	pods := map[string]corev1.PodTemplateSpec{}
	for name, o := range byName(t, objects) {
		var workload batchv1.Job
		if content, err := o.MarshalJSON(); err == nil && json.Unmarshal(content, &workload) == nil && len(workload.Spec.Template.Spec.Containers) > 0 {
			pods[name] = workload.Spec.Template
		}
	}
	return pods
}

func TestChartPlacesEveryPodAndMonitorsTheRightOne(t *testing.T) {
	t.Parallel()
	for variant, least := range map[string]int{"standalone": 2, "knative": 7} {
		objects := template(t, "variant: "+variant+everyOption, "")
		monitor := byName(t, objects)["startline PodMonitor startline"]
		selector, _, err := unstructured.NestedStringMap(monitor.Object, "spec", "selector", "matchLabels")
		must(t, err)
		pods, scraped := podTemplates(t, objects), 0
		for name, pod := range pods {
			spec, container := pod.Spec, only(t, pod.Spec.Containers)
			if spec.NodeSelector["role"] != "system" || len(spec.Tolerations) != 1 || spec.Affinity == nil || spec.PriorityClassName == "" ||
				len(spec.ImagePullSecrets) != 1 || pod.Labels["team"] != "ci" || pod.Annotations["note"] != "yes" {
				t.Errorf("%s: %s is %+v", variant, name, pod)
			}
			// Knative refuses a node selector by default, so its Services have none of their own.
			if !strings.Contains(name, " Service ") && spec.NodeSelector[corev1.LabelOSStable] != "linux" {
				t.Errorf("%s: %s may land on a Windows node", variant, name)
			}
			if strings.Contains(name, " Job ") {
				continue
			}
			if r := container.Resources; r.Limits.Memory().String() != "1Gi" || r.Requests.Cpu().IsZero() || pod.Labels["app.kubernetes.io/name"] != "startline" {
				t.Errorf("%s: %s has %+v and the labels %v", variant, name, r, pod.Labels)
			}
			if pod.Labels["app.kubernetes.io/component"] == selector["app.kubernetes.io/component"] &&
				slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == "metrics" }) {
				scraped++
			}
		}
		if len(pods) < least || scraped != 1 {
			t.Errorf("%s: %d workloads, of which %d are scraped", variant, len(pods), scraped)
		}
	}
}

func TestChartsOptionalObjects(t *testing.T) {
	t.Parallel()
	if _, stderr, err := helm(t, nil, everyOption+bothRoutes, "lint --strict "+chart+" --values - --set image="+chartImage); err != nil {
		t.Errorf("helm lint: %v: %s", err, stderr)
	}
	objects := template(t, "systemNamespace: optional"+everyOption+bothRoutes, "")
	named := byName(t, objects)

	var rules any
	must(t, yaml.Unmarshal(readFile(t, root, "config/monitoring/alerts.yml"), &rules))
	if diff := cmp.Diff(rules, named["optional PrometheusRule startline"].Object["spec"]); diff != "" {
		t.Errorf("the alerts (-file +chart):\n%s", diff)
	}
	dashboard := only(t, ofKind[corev1.ConfigMap](t, objects, "v1 ConfigMap"))
	if dashboard.Data["startline.json"] != string(readFile(t, root, "config/monitoring/dashboard.json")) {
		t.Error("the dashboard is not that of config/monitoring")
	}
	service := only(t, ofKind[corev1.Service](t, objects, "v1 Service"))
	backend := only(t, only(t, only(t, ofKind[networkingv1.Ingress](t, objects, "networking.k8s.io/v1 Ingress")).Spec.Rules).HTTP.Paths).Backend.Service
	route, err := named["optional HTTPRoute startline"].MarshalJSON()
	must(t, err)
	if backend.Name != service.Name || backend.Port.Number != service.Spec.Ports[0].Port || !bytes.Contains(route, []byte(`"backendRefs":[{"name":"startline","port":80}]`)) {
		t.Errorf("the routes go to %+v and %s", backend, route)
	}
	requireReach(t, objects, map[target]bool{
		{"10.20.0.15", "", "", 3128}: true, {"10.0.0.1", "", "", 443}: true, {"10.0.1.1", "", "", 443}: false,
	})
	if policies := ofKind[networkingv1.NetworkPolicy](t, template(t, "networkPolicy: {enabled: false}", ""), kindPolicy); len(policies) > 0 {
		t.Errorf("%d network policies, though they are off", len(policies))
	}

	cp := cluster(t)
	must(t, cp.ApplyObjects(t.Context(), slices.DeleteFunc(objects, func(o object) bool {
		return strings.Contains(o.GetAPIVersion(), "coreos.com") || o.GetKind() == "HTTPRoute" || o.GetNamespace() == "startline-runners" || o.GetName() == "startline-runners"
	})...))
	must(t, cp.Apply(t.Context(), []byte("apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: developer}")))
	developer := clientOf(t, "default", "developer")
	if !eventually(t, func() bool {
		granted := grantedRights(t, developer, "optional")
		return granted.Len() == 3 && granted.HasAll("* get", "* list", "* watch")
	}) {
		t.Errorf("a viewer may %v", grantedRights(t, developer, "optional"))
	}
	if _, err := developer.CoreV1().Secrets("optional").List(t.Context(), metav1.ListOptions{}); err == nil {
		t.Error("a viewer may list Secrets")
	}
}

func TestEveryValueIsInTheSchemaAndNoOther(t *testing.T) {
	var values map[string]json.RawMessage
	var schema struct{ Properties map[string]json.RawMessage }
	must(t, yaml.Unmarshal(readFile(t, chart, "values.yaml"), &values))
	must(t, json.Unmarshal(readFile(t, chart, "values.schema.json"), &schema))
	var templates []byte
	for _, file := range glob(t, "config/chart/templates/*") {
		templates = append(templates, readFile(t, file)...)
	}
	// A chart that wraps this one hands these on.
	delete(schema.Properties, "global")
	delete(schema.Properties, "enabled")
	for name := range schema.Properties {
		if values[name] == nil || !regexp.MustCompile(`[."]`+name+`\b`).Match(templates) {
			t.Errorf("%s is in the schema, but not in values.yaml or not in a template", name)
		}
	}
	if len(values) != len(schema.Properties) {
		t.Errorf("%d values, but %d in the schema", len(values), len(schema.Properties))
	}
}

func TestPackagedChartNeedsNoValue(t *testing.T) {
	t.Parallel()
	template(t, "", "") // It installs Helm, or skips the test.
	const image = "example.com/ci/startline:v1.2.3@sha256:0123abcd"
	dir := t.TempDir()
	if output, err := exec.CommandContext(t.Context(), filepath.Join(root, "hack", "chart.sh"), "v1.2.3", image, dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	stdout, stderr, err := helm(t, nil, "", "template "+filepath.Join(dir, "startline-1.2.3.tgz"))
	if err != nil || !bytes.Contains(stdout, []byte("image: "+image)) {
		t.Errorf("got %v, %s, and no container with the release's image", err, stderr)
	}
}

func TestChartPutsQuotasInTheSystemNamespace(t *testing.T) {
	t.Parallel()
	objects := template(t, `
systemNamespace: quotas
quotas:
  fleet:
    limits: {runners: 60, cpu: '400', memory: 1Ti}
    shares: [{name: rest, pools: ['*/*'], weight: 2}]
`, "")
	quota := byName(t, objects)["quotas RunnerQuota fleet"]
	if quota == nil {
		t.Fatal("there is no quota fleet in the system namespace")
	}
	cp := cluster(t)
	must(t, cp.CreateNamespace(t.Context(), "quotas"))
	must(t, cp.ApplyObjects(t.Context(), quota))
}
