package poolfile_test

import (
	"errors"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/cli/poolfile"
	"startline.dev/startline/pkg/core/runnerpod"
)

const (
	runnerField = podSpec + "containers[0]."
	onWindows   = "os: {name: windows}, containers: [{name: runner, image: mine}], "
)

func withNodeTerm(expression string) string {
	return withPod("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [" + expression + "]}]}}}")
}

// refusedPods are pools that the API server stores, and whose pods it refuses.
var refusedPods = []badPool{
	{withRunner("resources: {requests: {cpu: 4}, limits: {cpu: 1}}"), runnerField + "resources.requests[cpu]", "the request, 4, is above the limit, 1"},
	{withPod("resources: {requests: {memory: 2Gi}, limits: {memory: 2G}}"), podSpec + "resources.requests[memory]", "above the limit"},
	{withPod("initContainers: [{name: warm, image: w, resources: {requests: {cpu: 2}, limits: {cpu: 1500m}}}]"), podSpec + "initContainers[0].resources", "above the limit"},
	{withRunner("resources: {requests: {nvidia.com/gpu: 1}}"), runnerField + "resources.requests[nvidia.com/gpu]", "needs a limit"},
	{withRunner("resources: {limits: {nvidia.com/gpu: 500m}}"), runnerField + "resources.limits[nvidia.com/gpu]", "whole number"},
	{withRunner("resources: {limits: {gpu: 1}}"), runnerField + "resources.limits[gpu]", "nvidia.com/gpu"},
	{withRunner("resources: {requests: {cpu: -1}}"), runnerField + "resources.requests[cpu]", "negative"},
	{withRunner("volumeMounts: [{name: cache, mountPath: /cache}]"), runnerField + "volumeMounts[0].name", "no volume"},
	{withPod("activeDeadlineSeconds: 0"), podSpec + "activeDeadlineSeconds", "at least 1"},
	{withSpec("workVolumeClaim: {storageClassName: fast}"), "spec.workVolumeClaim", "needs a size"},
	{withPod("os: {name: Windows}"), podSpec + "os.name", "linux or windows"},
	{withPod("os: {name: linux}, securityContext: {windowsOptions: {runAsUserName: ci}}"), podSpec + "securityContext.windowsOptions", "os.name: linux"},
	{withPod(onWindows + "securityContext: {fsGroup: 123}"), podSpec + "securityContext.fsGroup", "os.name: windows"},
	{withPod(onWindows + "hostPID: true"), podSpec + "hostPID", "os.name: windows"},
	{withPod(onWindows + "initContainers: [{name: warm, image: w, securityContext: {privileged: false}}]"), podSpec + "initContainers[0].securityContext.privileged", "os.name: windows"},
	{withRunner("imagePullPolicy: always"), runnerField + "imagePullPolicy", "Always or"},
	{withRunner("image: 'mine '"), runnerField + "image", "space"},
	{withRunner("ports: [{containerPort: 70000}]"), runnerField + "ports[0].containerPort", "65535"},
	{withRunner("ports: [{containerPort: 80, protocol: tcp}]"), runnerField + "ports[0].protocol", "TCP or"},
	{withRunner("env: [{name: A=B}]"), runnerField + "env[0].name", "'='"},
	{withRunner("env: [{name: A, value: a, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]"), runnerField + "env[0]", "not both"},
	{withRunner("securityContext: {privileged: true, allowPrivilegeEscalation: false}"), runnerField + "securityContext", "privileged"},
	{withPod("containers: [{name: runner}, {name: Side_car, image: s}]"), podSpec + "containers[1].name", "lowercase"},
	{withPod("volumes: [{name: tool_cache, emptyDir: {}}]"), podSpec + "volumes[0].name", "lowercase"},
	{withPod("volumes: [{name: cache, emptyDir: {}, hostPath: {path: /c}}]"), podSpec + "volumes[0]", "one source"},
	{withPod("nodeSelector: {pool: 'ci runners'}"), podSpec + "nodeSelector[pool]", "alphanumeric"},
	{withPod("tolerations: [{key: ci, operator: Exists, value: ci}]"), podSpec + "tolerations[0].operator", "no value"},
	{withPod("tolerations: [{key: ci, operator: Equals}]"), podSpec + "tolerations[0].operator", "Equal or"},
	{withPod("tolerations: [{effect: NoSchedule}]"), podSpec + "tolerations[0].operator", "no key"},
	{withPod("tolerations: [{key: ci, effect: NO_SCHEDULE}]"), podSpec + "tolerations[0].effect", "NoSchedule or"},
	{withPod("tolerations: [{key: ci, tolerationSeconds: 5}]"), podSpec + "tolerations[0].effect", "NoExecute"},
	{withNodeTerm("{key: pool, operator: in, values: [ci]}"), "matchExpressions[0].operator", "In or"},
	{withNodeTerm("{key: pool, operator: In}"), "matchExpressions[0].values", "any other operator"},
	{withPod("affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 0, preference: {}}]}}"), "[0].weight", "between 1 and 100"},
	{withPod("dnsPolicy: None"), podSpec + "dnsPolicy", "dnsConfig"},
	{withPod("dnsPolicy: default"), podSpec + "dnsPolicy", "Default"},
	{withPod("serviceAccountName: Deploy"), podSpec + "serviceAccountName", "lowercase"},
}

var slips = []badPool{
	{withSpec(`labels: [linux, "self-hosted, small"]`), "spec.labels[1]", "two labels were typed as one"},
	{withSpec(`labels: ["linux "]`), "spec.labels[0]", "space"},
	{withRunner("resources: {limits: {memory: 512m}}"), runnerField + "resources.limits[memory]", "512Mi"},
	{withRunner("resources: {requests: {memory: 4}}"), runnerField + "resources.requests[memory]", "in bytes"},
	{withRunner("resources: {limits: {memory: 2GB}}"), runnerField + "resources.limits[memory]", "write 2Gi"},
	{withRunner("resources: {limits: {memory: 512 mib}}"), runnerField + "resources.limits[memory]", "write 512Mi"},
	{withRunner("resources: {limits: {cpu: 2 cores}}"), runnerField + "resources.limits[cpu]", "such as 2, 500m"},
}

func TestReadRefusesBadPodsAndSlips(t *testing.T) {
	for _, bad := range append(refusedPods, slips...) {
		_, err := read(bad.file)
		problems, _ := errors.AsType[poolfile.Problems](err)
		if len(problems) != 1 || !strings.Contains(problems[0].Field, bad.field) || !strings.Contains(problems[0].Message, bad.says) {
			t.Errorf("got %v\nwant %s: %s, for\n%s", err, bad.field, bad.says, bad.file)
		}
	}
	readOne(t, withSpec("containerMode: dind, template: {spec: {containers: [{name: runner, volumeMounts: [{name: work, mountPath: /work}]}]}}"))
}

func (s server) testRefusedPods(t *testing.T) {
	for _, bad := range refusedPods {
		pool, err := s.dryRun(t, bad.file)
		must(t, err)
		pool.Status.Anchor = "anchor"
		pod, err := runnerpod.Build(pool, "refused", nil)
		must(t, err)
		_, err = s.client.Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if !apierrors.IsInvalid(err) && !apierrors.IsForbidden(err) {
			t.Errorf("got %v, want a refusal of the pod of\n%s", err, bad.file)
		}
	}
}
