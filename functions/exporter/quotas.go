package exporter

import (
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

var (
	fleetLimit    = describe("quota_limit", "A RunnerQuota's limit, in runners, cores, bytes or devices.", "quota", "resource")
	shareUsed     = describe("quota_used", "What a share's runners use.", "quota", "share", "resource")
	shareFair     = describe("quota_fair", "A share's part of the limit by weight, or its reserve if that is more.", "quota", "share", "resource")
	shareBorrowed = describe("quota_borrowed", "What a share uses above its fair part.", "quota", "share", "resource")
	shareWaiting  = describe("quota_waiting_jobs", "A share's queued jobs that have no runner for lack of the quota's room.", "quota", "share")
)

// collectQuota goes by the stored status, which lags a busy fleet by up to 30 s.
func collectQuota(out sink, quota *v1alpha1.RunnerQuota) {
	for name, limit := range quota.Spec.Limits {
		out.gauge(fleetLimit, limit.AsApproximateFloat64(), quota.Name, string(name))
		for _, share := range quota.Status.Shares {
			for desc, list := range map[*prometheus.Desc]corev1.ResourceList{shareUsed: share.Used, shareFair: share.Fair, shareBorrowed: share.Borrowed} {
				amount := list[name]
				out.gauge(desc, amount.AsApproximateFloat64(), quota.Name, share.Name, string(name))
			}
		}
	}
	for _, share := range quota.Status.Shares {
		out.gauge(shareWaiting, float64(share.Waiting), quota.Name, share.Name)
	}
}
