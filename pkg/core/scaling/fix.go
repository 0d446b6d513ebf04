package scaling

import (
	"cmp"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

var fixes = map[record.Reason]string{
	record.Unschedulable:        "Wait for the node autoscaler, add nodes, or relax the requests, node selector and tolerations in spec.template.",
	record.ImagePull:            "Check the image's name, tag and pull secrets in spec.template.",
	record.ContainerConfig:      "Create the Secret or ConfigMap that the pod refers to, or correct spec.template.",
	record.ContainerCrashing:    "Read that container's log with kubectl logs --previous, and correct spec.template.",
	record.PodSetupFailed:       "Check the pod's volumes, network and probes; kubectl describe pod has all its Events.",
	record.QuotaExceeded:        "Runners start as the ResourceQuota frees up; raise it, or lower spec.maxRunners.",
	record.PodRefused:           "Change spec.template, or the namespace's admission policy.",
	record.PodCreationFailed:    "Check the API server, and the admission webhooks that apply to the namespace.",
	record.RegistrationFailed:   "Check GitHub's status, and that provision can reach it.",
	record.SecretRefused:        "Let the namespace's admission policy and quota admit the runners' Secrets.",
	record.PodRejected:          "Change spec.template so that the nodes admit the pod, or change the kubelet's settings.",
	record.APIServerUnreachable: "Let the namespace's network policy admit the API server; docs/workloads.md says how.",
	record.Crashed:              "Check the runner container's image and command in spec.template.",
	record.OutOfMemory:          "Raise the runner container's memory limit in spec.template.",
	record.Outdated:             "Use a newer runner image in spec.template.",
	record.ExitedEarly:          "Check the runner image, and that its pods can reach GitHub.",
	record.NeverOnline:          "Check that runner pods can reach GitHub: network policy, proxy and CA bundle.",
	record.StartTimeout:         "Check the pod's volumes and init containers, or raise spec.startupTimeout.",
	record.Evicted:              "Give the runner container requests for all the memory and disk that it uses, and keep long jobs off nodes that are drained or reclaimed.",
	record.PodLost:              "Find out what removed the pod or its node: a drain, a reclaimed spot node, or a person.",
}

// Fix tells a pool's owner, in one sentence, what to do about a runner's reason.
func Fix(reason record.Reason) string {
	return cmp.Or(fixes[reason], "Run `startline doctor`, which checks the pool's credentials and its pod.")
}

func problem(reason record.Reason, cause string) v1alpha1.Problem {
	return v1alpha1.Problem{Reason: string(reason), Cause: cmp.Or(cause, string(reason)), Fix: Fix(reason)}
}
