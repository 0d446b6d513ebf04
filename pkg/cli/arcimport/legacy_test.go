package arcimport_test

import (
	"slices"
	"testing"
	"time"

	"startline.dev/startline/pkg/core/scaling"
)

func TestDeploymentWithEverySortOfSetting(t *testing.T) {
	result := convert(t, `
apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerDeployment
metadata:
  name: build
  namespace: arc
  labels: {team: ci, app.kubernetes.io/managed-by: Helm}
spec:
  replicas: 3
  template:
    metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}}
    spec:
      organization: acme
      group: builders
      labels: [Linux, gpu]
      githubAPICredentialsFrom: {secretRef: {name: app}}
      image: summerwind/actions-runner:v2
      ephemeral: false
      workDir: /work
      nodeSelector: {kubernetes.io/arch: arm64}
      serviceAccountName: deployer
      env: [{name: LOST, value: x}]
      envFrom: [{secretRef: {name: npm}}]
      resources: {requests: {cpu: "2"}}
      volumeSizeLimit: 4Gi
      volumeMounts: [{name: cache, mountPath: /work/cache}, {name: cache, mountPath: /workshop}]
      volumes: [{name: cache, persistentVolumeClaim: {claimName: cache}}]
      dockerMTU: 1400
      dockerRegistryMirror: https://mirror.example.com
      dockerEnv: [{name: A, value: b}]
      containers:
        - {name: docker, image: "docker:27-dind"}
        - {name: runner, command: [entrypoint.sh], env: [{name: KEPT, value: x}, {name: DISABLE_RUNNER_UPDATE, value: "true"}]}
      sidecarContainers: [{name: db, image: db}]
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {runner-deployment-name: build}}}
`, options{GitHubURL: "https://ghes.example.com/api/v3/", Labels: []string{"common"}})
	pool := poolOf(t, result)
	wantYAML(t, pool.ObjectMeta, "{name: build, namespace: runners, labels: {team: ci}}")
	wantYAML(t, pool.Spec, `
github: {url: "https://ghes.example.com/acme", credentials: [app], runnerGroup: builders}
acceptUnlabeledJobs: true
labels: [self-hosted, linux, arm64, gpu, common]
minTotalRunners: 3
maxRunners: 3
scaleDownDelay: 60s
stepInterval: 60s
startupTimeout: 10m
containerMode: dind
template:
  metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}}
  spec:
    nodeSelector: {kubernetes.io/arch: arm64}
    serviceAccountName: deployer
    containers:
      - name: runner
        image: ghcr.io/actions/actions-runner:latest
        env: [{name: KEPT, value: x}]
        envFrom: [{secretRef: {name: npm}}]
        resources: {requests: {cpu: "2"}}
        volumeMounts:
          - {name: cache, mountPath: /home/runner/_work/cache}
          - {name: cache, mountPath: /workshop}
          - {name: work, mountPath: /home/runner/_work}
      - {name: db, image: db}
      - {name: dind, image: "docker:27-dind", env: [{name: A, value: b}], args: [--mtu=1400, "--registry-mirror=https://mirror.example.com"]}
    volumes:
      - {name: cache, persistentVolumeClaim: {claimName: cache}}
      - {name: work, emptyDir: {sizeLimit: 4Gi}}
    topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {startline.dev/pool: build}}}
`)
	wantNotes(t, result,
		"not converted: metadata.labels: app.kubernetes.io/managed-by",
		"not converted: spec.template.spec.env: the container sets this itself",
		"not converted: spec.template.spec.ephemeral",
		"not converted: pod containers[runner].command",
		"not converted: pod containers[runner].env[DISABLE_RUNNER_UPDATE]",
		"changed: spec.template.spec.image: ARC's legacy image takes no just-in-time config",
		"changed: spec.template.spec.workDir",
		"becomes https://ghes.example.com/acme, by --github-url",
		"lets a node autoscaler end running jobs",
		"PersistentVolumeClaim cache, Secret npm, ServiceAccount deployer",
		`kubectl -n arc get secret app -o json | jq '{apiVersion, kind, data, metadata: {name: "app"}, `+
			`stringData: {github_url: "https://ghes.example.com"}}' | kubectl -n system create -f -`,
	)
}

func TestLegacyDocker(t *testing.T) {
	for settings, want := range map[string][2]string{
		"":                                      {"dind", "changed: spec.template.spec.dockerEnabled"},
		"dockerEnabled: false, dockerMTU: 1400": {"", "not converted: spec.template.spec.dockerMTU"},
		"dockerEnabled: false, dockerdWithinRunnerContainer: true, dockerEnv: [{name: A}]":            {"dind", "not converted: spec.template.spec.dockerEnv"},
		"containerMode: kubernetes, workVolumeClaimTemplate: {resources: {requests: {storage: 1Gi}}}": {"kubernetes", "startline manifests -n startline-runners,runners --hooks-namespace runners"},
	} {
		result := convert(t, deployment("enterprise: acme, "+settings), options{})
		spec := poolOf(t, result).Spec
		if string(spec.ContainerMode) != want[0] || (spec.WorkVolumeClaim != nil) != (want[0] == "kubernetes") || spec.GitHub.URL != "https://github.com/enterprises/acme" {
			t.Errorf("%s: got %+v", settings, spec)
		}
		wantNotes(t, result, want[1], "kubectl -n actions-runner-system get secret controller-manager")
	}
}

func TestLegacyArchitectureLabel(t *testing.T) {
	const affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " +
		"[{matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}]}}}"
	for settings, want := range map[string]string{"": "x64", "nodeSelector: {kubernetes.io/arch: amd64}": "x64", "labels: [ARM64]": "arm64", affinity: "arm64"} {
		if got := poolOf(t, convert(t, deployment("organization: acme, "+settings), options{})).Spec.Labels; !slices.Equal(got, []string{"self-hosted", "linux", want}) {
			t.Errorf("%s: got %v", settings, got)
		}
	}
}

func TestRunnerSet(t *testing.T) {
	result := convert(t, `
apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerSet
metadata: {name: build}
spec:
  repository: acme/web
  group: builders
  dockerEnabled: false
  serviceName: build
  serviceAccountName: unused
  template:
    spec: {containers: [{name: runner, image: example.com/legacy, volumeMounts: [{name: cache, mountPath: /cache}]}]}
  volumeClaimTemplates: [{metadata: {name: cache}, spec: {accessModes: [ReadWriteOnce]}}]
`+"---\n{apiVersion: actions.summerwind.dev/v1alpha1, kind: HorizontalRunnerAutoscaler, spec: {scaleTargetRef: {kind: RunnerSet, name: build}, maxReplicas: 7}}",
		options{RunnerImage: "example.com/new"})
	spec := poolOf(t, result).Spec
	wantYAML(t, spec.GitHub, `{url: "https://github.com/acme/web", credentials: [controller-manager]}`)
	wantYAML(t, spec.MaxRunners, "7")
	wantYAML(t, spec.Template.Spec, `
containers: [{name: runner, image: example.com/new, volumeMounts: [{name: cache, mountPath: /cache}]}]
volumes: [{name: cache, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce]}}}}]`)
	wantNotes(t, result, "not converted: spec.group", "not converted: spec.serviceName", "not converted: spec.serviceAccountName", "new, empty volume cache")
}

func TestMetrics(t *testing.T) {
	const busy, queue = "{type: PercentageRunnersBusy, ", "{type: TotalNumberOfQueuedAndInProgressWorkflowRuns, "
	const webhook = "scaleUpTriggers: [{githubEvent: {workflowJob: {}}, duration: 30m}]"
	for spec, want := range map[string]string{
		"metrics: [" + busy + "scaleUpThreshold: '0.750', scaleDownThreshold: .25, scaleUpFactor: 2, scaleDownFactor: '0.5', scaleUpAdjustment: 0}]": busy +
			"scalingConfig: {type: percentage, scaleUpThreshold: '0.75', scaleDownThreshold: '0.25', scaleUpValue: '2', scaleDownValue: '0.5'}}",
		"metrics: [" + busy + "scaleUpAdjustment: 2, scaleDownAdjustment: 1}, " + queue + "repositoryNames: [web]}]": busy +
			"scalingConfig: {type: step, scaleUpValue: '2', scaleDownValue: '1'}}, " + queue + "repositoryNames: [web]}",
		"metrics: [" + busy + "scaleUpAdjustment: 3}]": busy + "scalingConfig: {type: step, scaleUpValue: '3', scaleDownValue: '999999'}}, " +
			busy + "scalingConfig: {type: percentage, scaleUpValue: '1'}}",
		"metrics: [" + busy + "scaleUpFactor: '1.5', scaleDownAdjustment: 2}]": busy + "scalingConfig: {type: percentage, scaleUpValue: '1.5', scaleDownValue: '0.000001'}}, " +
			busy + "scalingConfig: {type: step, scaleUpValue: '1', scaleDownValue: '2'}}",
		"metrics: [" + busy + "scaleUpThreshold: '0.9', scalingConfig: {type: step, scaleUpValue: 4, scaleDownThreshold: 20%}}]": busy +
			"scalingConfig: {type: step, scaleUpValue: '4', scaleUpThreshold: '0.9', scaleDownThreshold: 20%}}",
		"metrics: [" + busy + "}], " + webhook: busy + "scalingConfig: {type: percentage}}, " + queue + "}",
	} {
		input := deployment("organization: acme") + autoscaler("minReplicas: 2, maxReplicas: 9, scaleDownDelaySecondsAfterScaleOut: 300, "+spec)
		pool := poolOf(t, convert(t, input, options{})).Spec
		wantYAML(t, pool.Metrics, "["+want+"]")
		if pool.MinRunners != 0 || pool.MinTotalRunners != 2 || *pool.MaxRunners != 9 || pool.ScaleDownDelay.Duration != 5*time.Minute {
			t.Errorf("%s: got %+v", spec, pool)
		}
	}

	result := convert(t, deployment("organization: acme")+autoscaler("minReplicas: 2, maxReplicas: 9, "+webhook), options{})
	if pool := poolOf(t, result).Spec; pool.MinRunners != 2 || len(pool.Metrics) > 0 || pool.ScaleDownDelay.Duration != 10*time.Minute {
		t.Errorf("by webhook: got %+v", pool)
	}
	wantNotes(t, result, "not converted: HorizontalRunnerAutoscaler spec.scaleUpTriggers[0].duration")
}

func TestOverridesOpenWhenARCsDo(t *testing.T) {
	pool := poolOf(t, convert(t, deployment("organization: acme")+autoscaler(`minReplicas: 1, maxReplicas: 10, scheduledOverrides: [
  {startTime: "2026-03-07T10:00:00Z", endTime: "2026-03-07T11:00:00Z"},
  {startTime: "2026-03-07T00:00:00+09:00", endTime: "2026-03-09T00:00:00+09:00", minReplicas: 0,
   recurrenceRule: {frequency: Weekly, untilTime: "2026-03-14T00:00:00+09:00"}},
  {startTime: "2026-03-02T02:00:00+05:30", endTime: "2026-03-02T03:00:00+05:30", minReplicas: 3, recurrenceRule: {frequency: Daily}},
  {startTime: "2026-04-01T08:00:00-05:00", endTime: "2026-04-01T09:00:00-05:00", minReplicas: 20, recurrenceRule: {frequency: Monthly}},
  {startTime: "2026-12-24T00:00:00Z", endTime: "2026-12-25T00:00:00Z", minReplicas: 5, recurrenceRule: {frequency: Yearly}}]`), options{}))
	for at, want := range map[string]int{
		"2026-02-28T00:00:00Z": 1, "2026-03-06T14:59:59Z": 1, "2026-03-06T15:00:00Z": 0, "2026-03-07T10:30:00Z": 1,
		"2026-03-08T14:59:59Z": 0, "2026-03-08T15:00:00Z": 1, "2026-03-15T00:00:00Z": 0, "2026-03-21T00:00:00Z": 1,
		"2026-03-10T20:30:00Z": 3, "2026-03-10T21:30:00Z": 1,
		"2026-03-01T13:00:00Z": 1, "2026-07-01T13:00:00Z": 20,
		"2028-12-24T12:00:00Z": 5, "2028-11-24T12:00:00Z": 1,
	} {
		now, err := time.Parse(time.RFC3339, at)
		if got := scaling.Limits(pool, now); err != nil || got.MinTotalRunners != want || got.MaxRunners != max(want, 10) {
			t.Errorf("%s: got %+v and %v, want a minimum of %d", at, got, err, want)
		}
	}
}
