package runnerpod

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func withRunner(runner string) string {
	return "template: {spec: {containers: [{name: runner, " + runner + "}]}}"
}

func TestDefaultRequestsYieldToTheTemplate(t *testing.T) {
	for spec, want := range map[string]string{
		withRunner("resources: {limits: {memory: 256Mi}}"):             "{cpu: 500m}",
		withRunner("resources: {requests: {cpu: 2}}"):                  "{cpu: 2, memory: 1Gi}",
		"template: {spec: {resources: {limits: {cpu: 1, memory: 1}}}}": "null",
	} {
		equal(t, runnerOf(build(t, spec)).Resources.Requests, decode[corev1.ResourceList](t, want))
	}
	spec := "containerMode: dind, " + withRunner("resources: {requests: {cpu: 2}}")
	bare := WithoutDefaultRequests(poolWith(t, spec), build(t, spec))
	for _, container := range []*corev1.Container{runnerOf(bare), &bare.Spec.InitContainers[0]} {
		equal(t, container.Resources.Requests, decode[corev1.ResourceList](t, "{cpu: 2}"))
	}
	spec = withRunner("resources: {requests: {cpu: 2, memory: 1}}")
	equal(t, WithoutDefaultRequests(poolWith(t, spec), build(t, spec)), nil)
}

func TestThePodSelectsItsOperatingSystem(t *testing.T) {
	const image = ", containers: [{name: runner, image: mine}]"
	for spec, want := range map[string]string{
		"nodeSelector: {disk: ssd}":   "linux",
		"os: {name: windows}" + image: "windows",
		"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " +
			"[{matchExpressions: [{key: kubernetes.io/os, operator: In, values: [windows]}]}]}}}" + image: "",
	} {
		pod := build(t, "template: {spec: {"+spec+"}}")
		equal(t, pod.Spec.NodeSelector[corev1.LabelOSStable], want)
		equal(t, runnerOf(pod).Command[0] == "cmd.exe", want != "linux")
	}
}

func TestAWindowsPod(t *testing.T) {
	pod := build(t, "workVolumeClaim: {}, caBundle: {name: ca, key: k}, template: {spec: {os: {name: windows}, containers: [{name: runner, image: mine}]}}")
	runner := runnerOf(pod)
	equal(t, runner.Command, []string{"cmd.exe", "/c", `C:\actions-runner\run.cmd`})
	equal(t, runner.VolumeMounts, []corev1.VolumeMount{
		{Name: "work", MountPath: `C:\actions-runner\_work`}, {Name: "startline-ca", MountPath: `C:\startline-ca`, ReadOnly: true},
	})
	equal(t, pod.Spec.SecurityContext, nil)
	equal(t, env(runner, "RUNNER_UPDATE_CA_CERTS"), "")

	pod = build(t, "template: {spec: {os: {name: windows}, containers: [{name: runner, image: mine, workingDir: 'D:/ci/'}]}}")
	equal(t, runnerOf(pod).Command[2], `D:\ci\run.cmd`)
}

func TestThePodFitsTheTemplatesUser(t *testing.T) {
	equal(t, env(runnerOf(build(t, withRunner("securityContext: {runAsUser: 0}"))), "RUNNER_ALLOW_RUNASROOT"), "1")
	equal(t, runnerOf(build(t, withRunner("image: mine, securityContext: {runAsNonRoot: true}"))).SecurityContext.RunAsUser, nil)

	pod := build(t, "containerMode: dind, template: {spec: {securityContext: {runAsNonRoot: true}}}")
	equal(t, *runnerOf(pod).SecurityContext.RunAsUser, 1001)
	equal(t, *pod.Spec.InitContainers[0].SecurityContext.RunAsUser, 1001)
	equal(t, *dindOf(pod).SecurityContext, decode[corev1.SecurityContext](t, "{privileged: true, runAsUser: 0, runAsNonRoot: false}"))
	equal(t, pod.Spec.SecurityContext.SupplementalGroups, []int64{123})

	pod = build(t, "containerMode: dind, template: {spec: {securityContext: {runAsUser: 1001}, containers: [{name: dind, image: 'docker:dind-rootless'}]}}")
	equal(t, dindOf(pod).SecurityContext.RunAsUser, nil)
}

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	const windows = "template: {spec: {os: {name: windows}, containers: [{name: runner, image: mine}]}}"
	for spec, want := range map[string]string{
		"containerMode: dind, " + windows:                                                                                         "only on Linux",
		"containerMode: kubernetes, " + windows:                                                                                   "only on Linux",
		"template: {spec: {os: {name: windows}}}":                                                                                 "an image for Windows",
		"template: {spec: {os: {name: linux}, nodeSelector: {kubernetes.io/os: windows}}}":                                        "same as os.name",
		withRunner("securityContext: {runAsNonRoot: true, runAsUser: 0}"):                                                         "runAsUser 0",
		withRunner("securityContext: {readOnlyRootFilesystem: true}"):                                                             "writes to /home/runner",
		"containerMode: kubernetes, template: {spec: {automountServiceAccountToken: false}}":                                      "need the token",
		"containerMode: kubernetes, template: {spec: {volumes: [{name: startline-hook-template}]}}":                               "adds a volume",
		"containerMode: dind, template: {spec: {containers: [{name: dind, securityContext: {allowPrivilegeEscalation: false}}]}}": "privileged",
	} {
		if err := Check(poolWith(t, spec)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}

func TestSettingsThatHalfWorkGetAWarning(t *testing.T) {
	for spec, want := range map[string]string{
		withRunner("securityContext: {runAsUser: 2000}"):                                            "user 2000 may not write",
		withRunner("image: mine, securityContext: {runAsUser: 2000}"):                               "",
		"caBundle: {name: ca}, " + withRunner("securityContext: {allowPrivilegeEscalation: false}"): "only actions trust",
		"caBundle: {name: ca}":                                      "",
		"proxy: {noProxy: [.svc, 10.0.0.0/8]}":                      "10.0.0.0/8",
		"proxy: {noProxy: ['10.1.2.3:443']}":                        "10.1.2.3",
		"proxy: {noProxy: [localhost, 127.0.0.1, '*.example.com']}": "",
	} {
		if got := Warning(poolWith(t, spec)); (got == nil) != (want == "") || got != nil && !strings.Contains(got.Cause, want) {
			t.Errorf("%s: got %+v, want %q", spec, got, want)
		}
	}
	equal(t, env(runnerOf(build(t, "proxy: {https: 'http://proxy', noProxy: ['*.example.com']}")), "no_proxy"), ".example.com")
}
