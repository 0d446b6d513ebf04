package poolfile_test

import (
	"fmt"
	"strings"
)

const (
	header     = "apiVersion: startline.dev/v1alpha1\nkind: RunnerPool\n"
	goodGitHub = "{url: 'https://github.com/acme', credentials: [github]}"
	busy       = "PercentageRunnersBusy"
	queue      = "TotalNumberOfQueuedAndInProgressWorkflowRuns"
)

func named(name string) string {
	return header + "metadata: {name: " + name + "}\nspec: {github: " + goodGitHub + "}\n"
}

func withSpec(fields string) string {
	return header + "metadata: {name: linux}\nspec: {github: " + goodGitHub + ", " + fields + "}\n"
}

func withGitHub(fields string) string {
	return header + "metadata: {name: linux}\nspec: {github: {" + fields + "}}\n"
}

func withURL(url string) string { return withGitHub("credentials: [github], url: '" + url + "'") }

func withMetric(kind, config string) string {
	return withSpec("metrics: [{type: " + kind + ", scalingConfig: {" + config + "}}]")
}

func withSchedule(fields string) string {
	return withSpec("schedules: [{name: day, maxRunners: 5, " + fields + "}]")
}

func withPod(fields string) string { return withSpec("template: {spec: {" + fields + "}}") }

func withRunner(fields string) string { return withPod("containers: [{name: runner, " + fields + "}]") }

func manyLabels(n int) string {
	labels := make([]string, n)
	for i := range labels {
		labels[i] = fmt.Sprint("label-", i)
	}
	return withSpec("labels: [" + strings.Join(labels, ", ") + "]")
}

const fullPool = header + `metadata: {name: linux}
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
    runnerGroup: Default
  labels: [self-hosted, linux]
  repositories: [web, api]
  priority: 10
  minRunners: 2
  minTotalRunners: 2
  maxRunners: 400
  scaleDownDelay: 2m
  stepInterval: 30s
  metrics:
    - type: PercentageRunnersBusy
      scalingConfig: {type: step, scaleUpThreshold: '0.75', scaleDownThreshold: '0.3', scaleUpValue: '2', scaleDownValue: '1'}
  template:
    spec: {containers: [{name: runner, image: ghcr.io/actions/actions-runner:latest}]}
`

var goodPools = []string{
	fullPool,
	named(strings.Repeat("a", 63)),
	manyLabels(100),
	withURL("https://github.com/acme/web.js/"),
	withURL("https://GitHub.example.com:8443/enterprises/acme"),
	withURL("https://github.com/acme/.github"),
	withURL("http://127.0.0.1:8080/acme"),
	withURL("http://localhost/acme"),
	withURL("http://[::1]:8080/acme"),
	withSpec("maxRunners: 0"),
	withSpec("maxRunners: null, labels: null, template: {spec: {containers: null}}"),
	withSpec("maxRunners: 5.0, minRunners: 5, minTotalRunners: 5, priority: -1, paused: yes"),
	withSpec("scaleDownDelay: 0s, stepInterval: 1h30m0.5s, repositories: [acme/web]"),
	withSpec("metrics: [{type: " + busy + "}, {type: " + queue + ", repositoryNames: [web]}]"),
	withMetric(busy, "scaleUpThreshold: '75%', scaleDownThreshold: '0.75', scaleUpValue: 2, scaleDownValue: '1.2'"),
	withMetric(busy, "type: percentage, scaleUpThreshold: 1, scaleDownThreshold: 0, scaleUpValue: '150%', scaleDownValue: '.5'"),
	withMetric(queue, "type: step, scaleUpValue: 2, scaleDownValue: '2'"),
	withMetric(queue, "type: queueDepth"),
	withMetric("Forecast", "type: forecast, price: 25"),
	withMetric("Forecast", "price: '2.5'"),
	withSchedule("cron: '0 8 * * MON-FRI', duration: 10h, timeZone: Europe/Berlin"),
	withSchedule("cron: '*/15 8,9 1-7 jan ?', duration: 5m, end: '2030-01-01T00:00:00Z'"),
	withSchedule("start: 2030-01-01T00:00:00Z, end: '2030-01-02T00:00:00+01:00'"),
	withSpec("proxy: {}"),
	withSpec("proxy: {https: 'http://proxy.example.com:3128', noProxy: [.svc]}, caBundle: {name: ca, key: ca.crt}"),
	withSpec("containerMode: dind, template: {spec: {containers: [{name: dind, args: [--mtu=1400]}]}}"),
	withPod("nodeSelector: {kubernetes.io/arch: arm64}, restartPolicy: Never"),
	withPod("volumes: [{name: work, ephemeral: {volumeClaimTemplate: {metadata: {labels: {team: a}}, spec: {}}}}]"),
	withRunner("ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}], resources: {limits: {cpu: 2, memory: 1.5Gi}}"),
	withRunner("env: [{name: ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE, value: '1'}]"),
}

const (
	config   = "spec.metrics[0].scalingConfig."
	schedule = "spec.schedules[0]"
	podSpec  = "spec.template.spec."
)

type badPool struct{ file, field, says string }

// badPools are refused by the API server and by Read, and both name the field.
var badPools = []badPool{
	{named(strings.Repeat("a", 64)), "metadata.name", "at most 63"},
	{named("Linux"), "metadata.name", "lowercase"},
	{header + "metadata: {name: linux}\n", "spec", "required"},
	{withGitHub("credentials: [github]"), "spec.github.url", "required"},
	{withGitHub("url: 'https://github.com/acme'"), "spec.github.credentials", "required"},
	{withGitHub("url: 'https://github.com/acme', credentials: []"), "spec.github.credentials", "empty"},
	{withGitHub("url: 'https://github.com/acme', credentials: github"), "spec.github.credentials", "a list"},
	{withGitHub("url: 'https://github.com/acme', credentials: [a, a]"), "spec.github.credentials[1]", "twice"},
	{withGitHub("url: 'https://github.com/acme', credentials: [other/github]"), "spec.github.credentials[0]", "must match"},
	{withURL("github.com/acme"), "spec.github.url", "https://HOST/ORGANISATION"},
	{withURL("https://github.com"), "spec.github.url", "https://HOST/ORGANISATION"},
	{withURL("https://github.com/a/b/c"), "spec.github.url", "https://HOST/ORGANISATION"},
	{withURL("https://github.com/acme/.."), "spec.github.url", "https://HOST/ORGANISATION"},
	{withURL("http://github.com/acme"), "spec.github.url", "loopback"},
	{withURL("http://127.0.0.1.example.com/acme"), "spec.github.url", "loopback"},
	{withURL("http://127.0.0.256/acme"), "spec.github.url", "loopback"},
	{withURL("https://me:hunter2@github.com/acme"), "spec.github.url", "password"},
	{withSpec("maxRuners: 1"), "spec.maxRuners", "did you mean maxRunners?"},
	{withSpec("minRunners: -1"), "spec.minRunners", "at least 0"},
	{withSpec("minTotalRunners: -1"), "spec.minTotalRunners", "at least 0"},
	{withSpec("maxRunners: -1"), "spec.maxRunners", "at least 0"},
	{withSpec("maxRunners: 3000000000"), "spec.maxRunners", "at most"},
	{withSpec("maxRunners: '5'"), "spec.maxRunners", "an integer"},
	{withSpec("minRunners: 3, maxRunners: 2"), "spec.minRunners", "above maxRunners"},
	{withSpec("minRunners: 1, maxRunners: 0"), "spec.minRunners", "above maxRunners"},
	{withSpec("minTotalRunners: 101"), "spec.minTotalRunners", "100 by default"},
	{withSpec("scaleDownDelay: 1d"), "spec.scaleDownDelay", "duration"},
	{withSpec("scaleDownDelay: 60"), "spec.scaleDownDelay", "90s"},
	{withSpec("scaleDownDelay: 9999999999h"), "spec.scaleDownDelay", "duration"},
	{withSpec("stepInterval: -1s"), "spec.stepInterval", "duration"},
	{withSpec("startupTimeout: 0s"), "spec.startupTimeout", "above zero"},
	{withSpec("labels: []"), "spec.labels", "empty"},
	{withSpec("labels: ['']"), "spec.labels[0]", "empty"},
	{withSpec("labels: [linux, 22.04]"), "spec.labels[1]", "quotes"},
	{withSpec("labels: [no]"), "spec.labels[0]", "quotes"},
	{withSpec("labels: [" + strings.Repeat("x", 257) + "]"), "spec.labels[0]", "at most 256"},
	{manyLabels(101), "spec.labels", "at most 100"},
	{withSpec("repositories: [a/b/c]"), "spec.repositories[0]", "must match"},
	{withSpec("containerMode: Dind"), "spec.containerMode", "dind or kubernetes"},
	{withSpec("workVolumeClaim: {resources: {requests: {storage: '1e1.5'}}}"), "spec.workVolumeClaim.resources.requests", "such as 2, 500m"},
	{withSpec("proxy: {https: 'http://me:hunter2@proxy:3128'}"), "spec.proxy.https", "secretName"},
	{withSpec("proxy: {http: 'proxy:3128'}"), "spec.proxy.http", "http://HOST:PORT"},
	{withSpec("caBundle: {name: ca}"), "spec.caBundle.key", "required"},

	{withSpec("metrics: [{type: Busy}]"), "spec.metrics[0].type", busy},
	{withSpec("metrics: [{type: " + busy + ", repositoryNames: [web]}]"), "spec.metrics[0].repositoryNames", "only for"},
	{withMetric(busy, "type: queueDepth"), config + "type", "step or percentage"},
	{withMetric(queue, "type: percentage"), config + "type", "queueDepth or step"},
	{withMetric(queue, "type: forecast"), config + "type", "queueDepth or step"},
	{withMetric(queue, "price: 25"), config + "price", "only for Forecast"},
	{withMetric("Forecast", "type: step"), config + "type", "must be forecast"},
	{withMetric("Forecast", "price: -1"), config + "price", "from 0"},
	{withMetric("Forecast", "price: cheap"), config + "price", "from 0"},
	{withMetric(queue, "type: step, scaleUpThreshold: '0.5'"), config + "scaleUpThreshold", "only for"},
	{withMetric(queue, "type: step, scaleDownThreshold: '0.5'"), config + "scaleDownThreshold", "only for"},
	{withMetric(queue, "scaleUpValue: 2"), config + "scaleUpValue", "needs type: step"},
	{withMetric(queue, "type: queueDepth, scaleDownValue: 2"), config + "scaleDownValue", "needs type: step"},
	{withMetric(busy, "scaleUpThreshold: 75"), config + "scaleUpThreshold", "from 0 to 1"},
	{withMetric(busy, "scaleUpThreshold: '101%'"), config + "scaleUpThreshold", "from 0 to 1"},
	{withMetric(busy, "scaleUpThreshold: high"), config + "scaleUpThreshold", "from 0 to 1"},
	{withMetric(busy, "scaleUpThreshold: 0.75"), config + "scaleUpThreshold", "quotes"},
	{withMetric(busy, "scaleDownThreshold: -1"), config + "scaleDownThreshold", "from 0 to 1"},
	{withMetric(busy, "scaleUpThreshold: '50%', scaleDownThreshold: '0.6'"), config + "scaleDownThreshold", "above scaleUpThreshold"},
	{withMetric(busy, "scaleUpThreshold: '0.2'"), config + "scaleDownThreshold", "defaults"},
	{withMetric(busy, "scaleUpValue: '0.9'"), config + "scaleUpValue", "at least 1"},
	{withMetric(busy, "scaleUpValue: '1e3'"), config + "scaleUpValue", "must match"},
	{withMetric(busy, "scaleDownValue: 0"), config + "scaleDownValue", "above 0"},
	{withMetric(busy, "type: step, scaleUpValue: '1.5'"), config + "scaleUpValue", "whole number"},
	{withMetric(busy, "type: step, scaleUpValue: 3000000000"), config + "scaleUpValue", "below a million"},
	{withMetric(queue, "type: step, scaleDownValue: '50%'"), config + "scaleDownValue", "whole number"},

	{withSchedule("cron: '0 8 * * *'"), schedule, "cron and duration, or start and end"},
	{withSchedule("start: '2030-01-01T00:00:00Z'"), schedule, "cron and duration, or start and end"},
	{withSchedule("cron: '0 0 8 * * *', duration: 1h"), schedule + ".cron", "five fields"},
	{withSchedule("cron: '@daily', duration: 1h"), schedule + ".cron", "five fields"},
	{withSchedule("cron: '0 8 * * *', duration: 0s"), schedule + ".duration", "above zero"},
	{withSchedule("start: '2030-01-01', end: '2030-01-02T00:00:00Z'"), schedule + ".start", "RFC 3339"},
	{withSchedule("start: '2030-01-01T00:00:00Z', end: '2030-02-30T00:00:00Z'"), schedule + ".end", "RFC 3339"},
	{withSchedule("start: '2030-01-02T00:00:00Z', end: '2030-01-01T00:00:00Z'"), schedule + ".end", "after start"},
	{withSchedule("start: '2030-01-01T00:00:00Z', end: '2030-01-02T00:00:00Z', timeZone: UTC"), schedule + ".timeZone", "only for cron"},
	{withSchedule("cron: '0 8 * * *', duration: 1h, minRunners: 6"), schedule + ".minRunners", "above maxRunners"},
	{withSchedule("cron: '0 8 * * *', duration: 1h, minTotalRunners: 6"), schedule + ".minTotalRunners", "above maxRunners"},
	{withSpec("schedules: [{name: a, cron: '0 8 * * *', duration: 1h}]"), schedule, "must set"},
	{withSpec("schedules: [&a {name: a, cron: '0 8 * * *', duration: 1h, minRunners: 1}, *a]"), "spec.schedules", "name of its own"},

	{withPod("restartPolicy: Always"), podSpec + "restartPolicy", "Never"},
	{withPod("ephemeralContainers: [{name: debug}]"), podSpec + "ephemeralContainers", "cannot be created"},
	{withPod("initContainers: [{name: runner}]"), podSpec + "initContainers", "under containers"},
	{withPod("containers: [{name: main, image: mine}]"), podSpec + "containers", "named runner"},
	{withPod("containers: [{name: dind}]"), podSpec + "containers", "named runner"},
	{withPod("containers: [{name: runner}, {name: runner}]"), podSpec + "containers[1]", "same name"},
	{withRunner("imagee: mine"), podSpec + "containers[0].imagee", "did you mean image?"},
	{withRunner("restartPolicy: Always"), podSpec + "containers", "only once"},
	{withRunner("env: [{name: ACTIONS_RUNNER_INPUT_JITCONFIG, value: x}]"), podSpec + "containers", "set by startline"},
	{withRunner("env: [{name: ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE, value: 'true'}]"), podSpec + "containers", "must be '1'"},
	{withSpec("template: {metadata: {labels: {startline.dev/pool: other}}}"), "spec.template.metadata.labels", "startline's own"},
	{withSpec("template: {metadata: {annotations: {startline.dev/revision: x}}}"), "spec.template.metadata.annotations", "startline's own"},
}

// unusablePools pass the API server, and then are not Ready. Read refuses them.
var unusablePools = []badPool{
	{withSchedule("cron: '61 8 * * *', duration: 1h"), schedule + ".cron", "61"},
	{withSchedule("cron: '0 8 * * *', duration: 1h, timeZone: Mars/Olympus"), schedule + ".timeZone", ""},
	{withPod("containers: [{name: runner}, {name: cache}]"), podSpec + "containers[1].image", "default image"},
	{withRunner("ports: [{containerPort: 3000000000}]"), podSpec + "containers[0].ports[0].containerPort", "32 bits"},
	{withRunner("readinessProbe: {tcpSocket: {port: 3000000000}}"), "spec.template", "int32"},
	{withSpec("template: {metadata: {labels: {team: 'a b'}}}"), "spec.template.metadata.labels[team]", "valid label"},
}
