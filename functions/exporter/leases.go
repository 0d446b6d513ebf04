package exporter

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"startline.dev/startline/pkg/github"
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

// collectLeases leaves out credentials that no pool names: their Leases stay, but their series should not.
func (s *scrape) collectLeases(out sink) {
	var names []string
	for _, pool := range s.Pools {
		names = append(names, pool.Spec.GitHub.Credentials...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		var state github.LeaseState
		if i := slices.IndexFunc(s.leases, func(l github.LeaseState) bool { return l.Credential == name }); i >= 0 {
			state = s.leases[i]
		}
		collectCredential(out, name, state, s.now)
	}
	out <- prometheus.MustNewConstMetric(deadLetters, prometheus.CounterValue, float64(s.deadLetters))
}

func collectCredential(out sink, name string, state github.LeaseState, now time.Time) {
	out.gauge(rateLimited, max(state.LimitedUntil.Sub(now), 0).Seconds(), name, "all")
	out.gauge(rateLimited, max(state.AnyRegistrationsLimitedUntil().Sub(now), 0).Seconds(), name, "registrations")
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
