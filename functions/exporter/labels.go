package exporter

import (
	"slices"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/github"
)

// Every label but pool and credential takes its values from a list here. A record may hold any text:
// a conclusion comes from a webhook, and a reason may come from a later release.

const other = "other"

var (
	livePhases = []v1alpha1.RunnerPhase{
		v1alpha1.RunnerRequested, v1alpha1.RunnerStarting, v1alpha1.RunnerIdle, v1alpha1.RunnerBusy, v1alpha1.RunnerRetiring,
	}
	conclusions = []string{"success", "failure", "cancelled", "skipped", "timed_out", other}

	failureReasons = []record.Reason{
		record.ImagePull, record.ContainerConfig, record.Crashed, record.OutOfMemory, record.Outdated, record.ExitedEarly,
		record.StartTimeout, record.NeverOnline, record.PodRejected, record.SecretRefused, record.APIServerUnreachable,
		record.ContainerCrashing, record.PodSetupFailed,
		record.Evicted, record.PodLost, record.WentOffline,
		record.Lingering, record.RegistrationLost, record.RecordLost, other,
	}
	waitReasons = []record.Reason{
		record.Unschedulable, record.ImagePull, record.ContainerConfig, record.QuotaExceeded, record.PodRefused,
		record.ContainerCrashing, record.PodSetupFailed, record.PodCreationFailed, record.RegistrationFailed,
		github.URLInvalid, github.CredentialMissing, github.CredentialInvalid, github.CredentialRejected,
		github.CertificateUntrusted, github.HostMismatch, github.NamespaceNotAllowed, github.PermissionDenied,
		github.ScopeNotFound, github.RunnerGroupNotFound, github.RegistrationRefused, v1alpha1.ReasonNotConfined,
	}
	poolReasons = slices.Concat(failureReasons, waitReasons, []record.Reason{
		scaling.ReasonReady, scaling.ReasonChecking, scaling.ReasonPaused, scaling.ReasonDeleting,
		scaling.ReasonInvalidTemplate, scaling.ReasonInvalidPolicy, scaling.ReasonRateLimited, scaling.ReasonWriteRefused,
		scaling.ReasonQuotaTooSmall,
		v1alpha1.ScaleSetNoListener, v1alpha1.ScaleSetInUse, v1alpha1.ScaleSetUnreachable, v1alpha1.ScaleSetLabelsDropped,
	})
)

func oneOf[T ~string](known []T, value T) string {
	if slices.Contains(known, value) {
		return string(value)
	}
	return other
}

func poolLabel(pool *v1alpha1.RunnerPool) string { return record.PoolRef(pool).String() }
