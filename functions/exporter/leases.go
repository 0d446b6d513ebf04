package exporter

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/functions/sweep"
	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/kube"
)

var (
	quotaLimit     = describe("github_quota_limit", "Calls that GitHub allows the credential in an hour.", "credential")
	quotaRemaining = describe("github_quota_remaining", "Calls that were left at the last sweep; the limit once that hour is over.", "credential")
	rateLimited    = describe("github_rate_limited_seconds", "Time until GitHub lifts a rate limit; 0 with none.", "credential", "calls")
	lastSweep      = describe("last_sweep_timestamp_seconds", "When a sweep last used the credential; 0 if none has.", "credential")
	sweepRound     = describe("sweep_round_seconds", "How long sweep's last search through all repositories took.", "credential")
	sweepBehind    = describe("sweep_behind_seconds", "How long the oldest work that the last sweep left undone had waited.", "credential")
	deadLetters    = describe("dead_letters_total", "Events that were given up on, since startline was installed.")
)

// leases is what the services keep in Leases.
type leases struct {
	credentials map[string]github.LeaseState
	deadLetters int64
}

func readLeases(ctx context.Context, client *kube.Leases) (leases, error) {
	l := leases{credentials: map[string]github.LeaseState{}}
	err := kube.Each(ctx, client, github.LeaseSelector, func(lease *coordinationv1.Lease) {
		if state := github.ParseLease(lease); github.LeaseName(state.Credential) == lease.Name {
			l.credentials[state.Credential] = state
		}
	})
	if err != nil {
		return l, err
	}
	list, err := client.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + sweep.DeadLetterLease})
	if err != nil {
		return l, fmt.Errorf("reading the count of dead letters: %w", err)
	}
	if len(list.Items) > 0 {
		l.deadLetters = sweep.DeadLetters(&list.Items[0])
	}
	return l, nil
}

// collect leaves out credentials that no pool names: their Leases stay, but their series should not.
func (l leases) collect(out sink, pools []*v1alpha1.RunnerPool, now time.Time) {
	var names []string
	for _, pool := range pools {
		names = append(names, pool.Spec.GitHub.Credentials...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		collectCredential(out, name, l.credentials[name], now)
	}
	out <- prometheus.MustNewConstMetric(deadLetters, prometheus.CounterValue, float64(l.deadLetters))
}

func collectCredential(out sink, name string, state github.LeaseState, now time.Time) {
	out.gauge(rateLimited, max(state.LimitedUntil.Sub(now), 0).Seconds(), name, "all")
	out.gauge(rateLimited, max(state.RegistrationsLimitedUntil.Sub(now), 0).Seconds(), name, "registrations")
	out.gauge(lastSweep, float64(max(state.SweptAt.Unix(), 0)), name)
	out.gauge(sweepBehind, state.Behind.Seconds(), name)
	if state.Round > 0 {
		out.gauge(sweepRound, state.Round.Seconds(), name)
	}
	// A GitHub Enterprise Server may have no quota at all.
	if quota := state.Quota; quota.Limit > 0 {
		if quota.Reset.Before(now) {
			quota.Remaining = quota.Limit
		}
		out.gauge(quotaLimit, float64(quota.Limit), name)
		out.gauge(quotaRemaining, float64(quota.Remaining), name)
	}
}
