package arcimport_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"startline.dev/startline/pkg/cli/arcimport"
)

const access = "githubConfigUrl: 'https://github.com/acme', githubConfigSecret: app"

func helmRelease(spec string) string {
	return "---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: build, namespace: flux}, spec: {" + spec + "}}\n"
}

func application(spec string) string {
	return "---\n{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: build, namespace: argocd}, spec: {destination: {namespace: ci}, " + spec + "}}\n"
}

func object(kind, name, fields string) string {
	return "---\n{apiVersion: v1, kind: " + kind + ", metadata: {name: " + name + ", namespace: flux}, " + fields + "}\n"
}

func TestReleasesInTheirUsualForms(t *testing.T) {
	const chart, argoChart = "chart: {spec: {chart: gha-runner-scale-set}}, ", "chart: gha-runner-scale-set, "
	encoded := base64.StdEncoding.EncodeToString([]byte("{" + access + ", maxRunners: 7}"))
	for name, c := range map[string]struct{ input, pool, secretFrom string }{
		"Flux, inline":                 {helmRelease(chart + "values: {" + access + ", maxRunners: 7}"), "build", "flux"},
		"Flux, a chartRef of any name": {helmRelease("chartRef: {kind: OCIRepository, name: runners}, values: {" + access + ", maxRunners: 7}"), "build", "flux"},
		"Flux, a target namespace":     {helmRelease(chart + "targetNamespace: ci, values: {" + access + ", maxRunners: 7}"), "ci-build", "ci"},
		"Flux, a release name":         {helmRelease(chart + "targetNamespace: ci, releaseName: fast, values: {" + access + ", maxRunners: 7}"), "fast", "ci"},
		"Flux, a wrapper chart":        {helmRelease("values: {gha-runner-scale-set: {" + access + ", maxRunners: 7}}"), "build", "flux"},
		"Flux, inline over a ConfigMap": {
			helmRelease(chart+"valuesFrom: [{kind: ConfigMap, name: base}], values: {maxRunners: 7}") +
				object("ConfigMap", "base", `data: {values.yaml: "{`+access+`, maxRunners: 1}"}`), "build", "flux"},
		"Flux, a path over inline": {
			object("ConfigMap", "size", "data: {most: '7'}") +
				helmRelease(chart+"valuesFrom: [{kind: ConfigMap, name: size, valuesKey: most, targetPath: maxRunners}], values: {"+access+", maxRunners: 1}"), "build", "flux"},
		"Flux, a Secret": {helmRelease(chart+"valuesFrom: [{kind: Secret, name: all}]") + object("Secret", "all", "data: {values.yaml: "+encoded+"}"), "build", "flux"},
		"Flux, a token from a Secret": {helmRelease(chart + "valuesFrom: [{kind: Secret, name: pat, valuesKey: token, targetPath: githubConfigSecret.github_token}], " +
			"values: {githubConfigUrl: 'https://github.com/acme', maxRunners: 7}"), "build", "flux"},
		"Argo, text":   {application("source: {" + argoChart + `helm: {values: "{` + access + `, maxRunners: 7}"}}`), "build", "ci"},
		"Argo, object": {application("source: {" + argoChart + "helm: {releaseName: fast, values: 'maxRunners: 1', valuesObject: {" + access + ", maxRunners: 7}}}"), "fast", "ci"},
		"Argo, parameters": {application("source: {" + argoChart + "helm: {valuesObject: {" + access + ", maxRunners: 1}, parameters: [{name: maxRunners, value: '7'}]}}"),
			"build", "ci"},
		"Argo, several sources": {application("sources: [{ref: files}, {chart: gha-runner-scale-set-controller}, {"+argoChart+
			"helm: {valueFiles: [$files/input.yaml]}}]") + "---\n{" + access + ", maxRunners: 7}", "build", "ci"},
		"an aliased dependency": {"{global: {a: b}, runners: {" + access + ", runnerScaleSetName: fast, maxRunners: 7}}", "fast", "ARC_NAMESPACE"},
	} {
		t.Run(name, func(t *testing.T) {
			result := convert(t, c.input, options{})
			if pool := poolOf(t, result); pool.Name != c.pool || *pool.Spec.MaxRunners != 7 {
				t.Errorf("want the pool %s with a maximum of 7:\n%s", c.pool, result.Manifests())
			}
			wantNotes(t, result, "kubectl -n "+c.secretFrom+" get secret")
			if report := unwrapped(result.Report()); strings.Contains(report, "not in the input") || strings.Contains(report, "not one of ARC's") {
				t.Errorf("a part of the input was not used:\n%s", result.Report())
			}
		})
	}
}

func TestArgoParametersReachIntoListsAndDottedKeys(t *testing.T) {
	pool := poolOf(t, convert(t, application(`source: {chart: gha-runner-scale-set, helm: {
valuesObject: {`+access+`, template: {spec: {containers: [{name: runner, image: old}]}}},
parameters: [{name: 'template.spec.containers[0].image', value: new}, {name: 'template.spec.containers[0].command', value: '{/start,now}'},
  {name: 'template.spec.nodeSelector.example\.com/spot', value: 'true', forceString: true}]}}`), options{}))
	wantYAML(t, pool.Spec.Template.Spec, "{containers: [{name: runner, image: new, command: [/start, now]}], nodeSelector: {example.com/spot: 'true'}}")
}

func TestWhatAReleaseHidesIsNamed(t *testing.T) {
	const inline, argo = "values: {" + access + "}, ", "source: {chart: gha-runner-scale-set, helm: {valuesObject: {" + access + "}, "
	for input, want := range map[string]string{
		helmRelease(inline + "valuesFrom: [{kind: ConfigMap, name: sizes}]"):                                                                 "the key values.yaml of the ConfigMap sizes is not in the input",
		helmRelease(inline+"valuesFrom: [{kind: Secret, name: s}]") + object("Secret", "s", "stringData: {values.yaml: 'ENC[x]'}, sops: {}"): "of the Secret s is not in the input",
		helmRelease(inline + "postRenderers: [{kustomize: {}}]"):                                                                             "spec.postRenderers: their patches are not applied",
		helmRelease("values: {" + access + ", runnerGroup: '${GROUP}'}"):                                                                     "runnerGroup: seems to have a variable",
		helmRelease("chartRef: {name: runners}, valuesFrom: [{kind: ConfigMap, name: all}]"):                                                 "ConfigMap all is not in the input",
		application(argo + "valueFiles: [$values/ci/prod.yaml]}}"):                                                                           "the file ci/prod.yaml is not in the input",
		application(argo + "fileParameters: [{name: template, path: pod.yaml}]}}"):                                                           "the file pod.yaml, for template, is not",
		application(argo + "parameters: [{name: 'a[99999999]', value: b}]}}"):                                                                "missing: helm.parameters: is not a path",
		application("source: {chart: gha-runner-scale-set, helm: {values: 'a: [b'}}"):                                                        "missing: helm.values: line 1",
		application("source: {path: ci/runners}"):                                                                                            "the file ci/runners/values.yaml is not in the input",
		"{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: all}}":                                                    "its generators are not run",
	} {
		wantNotes(t, convert(t, input, options{}), want)
	}
}

func TestAReleasesSecretsAreNeverPrinted(t *testing.T) {
	result := convert(t, object("Secret", "s", "stringData: {token: hunter2}")+helmRelease(`values: {githubConfigUrl: 'https://github.com/acme'}, valuesFrom: [
{kind: Secret, name: s, valuesKey: token, targetPath: githubConfigSecret.github_token},
{kind: Secret, name: s, valuesKey: token, targetPath: 'template.metadata.annotations.token'}]`), options{})
	if poolOf(t, result); strings.Contains(result.Manifests()+result.Report(), "hunter2") {
		t.Error(result.Manifests())
	}
}

func teamSet(name, namespace, pod string) string {
	return "---\n{apiVersion: actions.github.com/v1alpha1, kind: AutoscalingRunnerSet, metadata: {name: " + name + ", namespace: " + namespace + "}, " +
		"spec: {" + access + ", template: {spec: {" + pod + "}}}}\n"
}

func TestTeamsAreNeverMerged(t *testing.T) {
	const secret = "containers: [{name: runner, envFrom: [{secretRef: {name: team-secrets}}]}]"
	long := strings.Repeat("x", 60)
	namespaces := func(result arcimport.Result) (all []string) {
		for _, pool := range poolsOf(t, result) {
			all = append(all, pool.Namespace)
		}
		return all
	}
	wantYAML(t, namespaces(convert(t, teamSet("a", "web", secret)+teamSet("b", "web", secret), options{})), "[runners, runners]")

	result := convert(t, teamSet("a", "web", secret)+teamSet("b", "ml", secret)+teamSet("c", "web", "serviceAccountName: deploy")+
		teamSet("d", "ops", "serviceAccountName: d-gha-rs-kube-mode")+teamSet("e", "docs", ""), options{})
	wantYAML(t, namespaces(result), "[runners-web, runners-ml, runners-web, runners-ops, runners]")
	wantNotes(t, result, "the pod needs these in the namespace runners-ml", "--hooks-namespace runners-ops",
		"startline manifests -n startline-runners,runners,runners-ml,runners-ops,runners-web")

	if got := namespaces(convert(t, teamSet("a", long+"a", secret)+teamSet("b", long+"b", secret), options{})); got[0] == got[1] {
		t.Errorf("two long namespaces became %s", got[0])
	}
}

func TestABypassedEntrypointIsNoted(t *testing.T) {
	for runner, want := range map[string]bool{
		"image: example.com/runner:1":                    true,
		"image: ghcr.io/actions/actions-runner-mine":     true,
		"image: example.com/runner:1, command: [/start]": false,
		"image: ghcr.io/actions/actions-runner:2.330.0":  false,
	} {
		report := unwrapped(convert(t, teamSet("a", "web", "containers: [{name: runner, "+runner+"}]"), options{}).Report())
		if strings.Contains(report, "own entrypoint") != want {
			t.Errorf("%s: want a note: %t, got %s", runner, want, report)
		}
	}
}
