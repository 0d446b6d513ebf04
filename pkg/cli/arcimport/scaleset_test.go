package arcimport_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/core/runnerpod"
)

func TestChartValues(t *testing.T) {
	result := convert(t, `
USER-SUPPLIED VALUES:
githubConfigUrl: https://acme.ghe.com/acme/
githubConfigSecret: {github_token: t}
scaleSetLabels: [big]
runnerGroup: default
minRunners: 2
maxRunners: "30"
namespaceOverride: arc
labels: {team: ci}
resourceMeta: {ephemeralRunner: {annotations: {a: b}}, managerRole: {labels: {c: d}}}
proxy:
  http: {url: "http://proxy:3128"}
  https: {url: "http://proxy:3128", credentialSecretRef: auth}
  noProxy: [example.com]
githubServerTLS: {certificateFrom: {configMapKeyRef: {name: ca, key: root.pem}}, runnerMountPath: /certs}
containerMode:
  type: kubernetes
  kubernetesModeWorkVolumeClaim: {storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  kubernetesModeAdditionalRoleRules: [{verbs: [get]}]
listenerTemplate: {spec: {}}
template:
  spec:
    restartPolicy: OnFailure
    containers: [{name: runner, image: example.com/tools, volumeMounts: [{name: absent, mountPath: /x}]}]
`, options{Name: "Linux_Big"})
	pool := poolOf(t, result)
	wantYAML(t, pool.ObjectMeta, "{name: linux-big, namespace: runners, labels: {team: ci}}")
	wantYAML(t, pool.Spec, `
github: {url: "https://acme.ghe.com/acme", credentials: [linux-big-gha-rs-github-secret], scaleSet: {name: Linux_Big}}
labels: [Linux_Big, big]
minRunners: 2
maxRunners: 30
scaleDownDelay: 60s
stepInterval: 60s
startupTimeout: 10m
proxy: {http: "http://proxy:3128", secretName: linux-big-proxy, noProxy: [example.com]}
caBundle: {name: ca, key: root.pem}
containerMode: kubernetes
workVolumeClaim: {storageClassName: fast, resources: {requests: {storage: 1Gi}}}
template:
  metadata: {labels: {team: ci}, annotations: {a: b}}
  spec: {containers: [{name: runner, image: example.com/tools}]}
`)
	wantNotes(t, result,
		"kubectl -n arc get secret linux-big-gha-rs-github-secret", "create the Secret runners/linux-big-proxy", "as the key ca.crt", "ConfigMap ca",
		"changed: maxRunners", "not converted: listenerTemplate", "not converted: resourceMeta.managerRole", "not converted: pod restartPolicy",
		"not converted: containerMode.kubernetesModeAdditionalRoleRules", "not converted: pod containers[runner].volumeMounts[absent]",
	)
}

func TestLiveTemplateKeepsItsOneDocker(t *testing.T) {
	const (
		runner = "{name: runner, image: r, env: [{name: DOCKER_HOST, value: 'unix:///run/docker.sock'}]}"
		dind   = "{name: dind, image: 'docker:dind', args: [dockerd, '--host=unix:///run/docker.sock']"
	)
	for _, containers := range []string{
		"containers: [" + runner + "], initContainers: [" + dind + ", restartPolicy: Always}]",
		"containers: [" + runner + ", " + dind + "}]",
	} {
		result := convert(t, scaleSet("arc", "template: {spec: {serviceAccountName: linux-gha-rs-no-permission, restartPolicy: Never, "+containers+"}}"), options{})
		pool := poolOf(t, result)
		wantYAML(t, pool.Spec.Template.Spec, "{"+containers+"}")
		pod := podOf(t, pool).Spec
		if all := slices.Concat(pod.InitContainers, pod.Containers); len(all) != 2 {
			t.Errorf("the pod has %+v", all)
		}
		wantNotes(t, result, "holds Docker already", "that account goes away with ARC")
	}
}

func TestLiveKubernetesModeGetsAnAccountThatStays(t *testing.T) {
	hooks := corev1.EnvVar{Name: "ACTIONS_RUNNER_CONTAINER_HOOKS", Value: "/home/runner/k8s/index.js"}
	for account, want := range map[string]string{"linux-gha-rs-kube-mode": runnerpod.HooksAccount, "mine": "mine"} {
		result := convert(t, scaleSet("arc", "template: {spec: {serviceAccountName: "+account+
			", containers: [{name: runner, env: [{name: "+hooks.Name+", value: "+hooks.Value+"}]}]}}"), options{})
		if pod := podOf(t, poolOf(t, result)).Spec; pod.ServiceAccountName != want || !slices.Contains(pod.Containers[0].Env, hooks) {
			t.Errorf("%s: got %+v", account, pod)
		}
		wantNotes(t, result, "can read every Secret in its namespace")
	}
}

func TestScaleSetMaximum(t *testing.T) {
	for _, test := range []struct {
		spec         string
		want         int32
		none, budget bool
	}{
		{"", 1000, true, false},
		{"maxRunners: 2147483647", 1000, true, false},
		{"minRunners: 1200", 1200, true, false},
		{"maxRunners: 0", 0, false, false},
		{"maxRunners: 181", 181, false, false},
		// A name with a space makes a webhook pool, which registers through REST.
		{"runnerScaleSetName: a b, maxRunners: 180", 180, false, false},
		{"runnerScaleSetName: a b, maxRunners: 181", 181, false, true},
	} {
		result := convert(t, scaleSet("arc", test.spec), options{})
		got, report := *poolOf(t, result).Spec.MaxRunners, unwrapped(result.Report())
		if got != test.want || strings.Contains(report, "there is no maximum") != test.none || strings.Contains(report, "180 runners a minute") != test.budget {
			t.Errorf("%s: got %d:\n%s", test.spec, got, report)
		}
	}
}

func TestAScaleSetIsAdoptedUnderItsOwnName(t *testing.T) {
	result := convert(t, scaleSet("arc", "runnerScaleSetName: Big_1, runnerGroup: red"), options{Name: "renamed"})
	pool := poolOf(t, result)
	if spec := pool.Spec; pool.Name != "renamed" || pool.ScaleSetName() != "Big_1" || spec.GitHub.RunnerGroup != "red" || spec.AcceptUnlabeledJobs {
		t.Errorf("got\n%s", result.Manifests())
	}
	if wantNotes(t, result, "adopts the scale set Big_1", "which deletes the set"); strings.Contains(result.Report(), "webhook") {
		t.Errorf("a scale set needs no webhook:\n%s", result.Report())
	}
}

func TestNamesakesFromSeveralNamespacesStayApart(t *testing.T) {
	pools := poolsOf(t, convert(t, scaleSet("a", "runnerGroup: red")+scaleSet("b", "runnerScaleSetName: other, runnerScaleSetLabels: [big]"), options{}))
	var got [][]string
	for _, pool := range pools {
		got = append(got, slices.Concat([]string{pool.Name, pool.Spec.GitHub.RunnerGroup}, pool.Spec.GitHub.Credentials, pool.Spec.Labels))
	}
	wantYAML(t, got, "[[linux, red, app, linux], [linux-b, '', app.b, other, big]]")
}

func TestPoolsShareACopyOnlyOfTheSameSecret(t *testing.T) {
	const three = values + "---\n" + values + "---\n" + values
	for _, test := range []struct{ input, arcNamespace, want, note string }{
		{three, "", "[app, app.2, app.3]", "put that in place of ARC_NAMESPACE"},
		{three, "arc", "[app, app, app]", "kubectl -n arc get secret app"},
		{values + scaleSet("other", ""), "arc", "[app, app.other]", "kubectl -n other get secret app"},
		{strings.Replace(three, "github.com", "git.example.com", 1), "arc", "[app, app.arc, app.arc]", "github_url"},
	} {
		result := convert(t, test.input, options{ARCNamespace: test.arcNamespace})
		var got []string
		for _, pool := range poolsOf(t, result) {
			got = append(got, pool.Spec.GitHub.Credentials...)
		}
		wantYAML(t, got, test.want)
		wantNotes(t, result, test.note)
	}
}
