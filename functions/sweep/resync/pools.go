package resync

import (
	"cmp"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/github"
)

const (
	// A vanished pool is remembered for shortMemory and until its registrations are gone. By longMemory,
	// GitHub has dropped them itself.
	shortMemory = time.Hour
	longMemory  = 48 * time.Hour
)

// knownPool is a pool, or what is known of one that has vanished.
type knownPool struct {
	prefix string
	target github.Target
	// pool is nil if it has vanished.
	pool *v1alpha1.RunnerPool

	// scope is where its runners are listed, or nil if no credential works.
	scope *scopeSync
	// credential is the one whose Lease remembers it.
	credential string
	// cleared is true if a complete listing showed none of its runners.
	cleared bool
}

func knownPools(snapshot record.Snapshot, leases []github.LeaseState) []*knownPool {
	var known []*knownPool
	byPrefix := map[string]*knownPool{}
	for _, pool := range snapshot.Pools {
		t := &knownPool{prefix: record.Prefix(pool), target: github.TargetOf(pool), pool: pool}
		known, byPrefix[t.prefix] = append(known, t), t
	}
	vanished := func(prefix, namespace, url, credential string) {
		t := byPrefix[prefix]
		if t == nil {
			t = &knownPool{prefix: prefix, target: github.Target{Namespace: namespace, URL: url}}
			known, byPrefix[prefix] = append(known, t), t
		}
		if t.pool == nil && !slices.Contains(t.target.Credentials, credential) {
			t.target.Credentials = append(t.target.Credentials, credential)
		}
	}
	for _, lease := range leases {
		for _, pool := range lease.Pools {
			vanished(pool.Prefix, pool.Namespace, pool.URL, lease.Credential)
		}
	}
	for _, runner := range snapshot.Runners {
		if runner.GitHubURL != "" && runner.Credential != "" && record.IsTicket(runner.Name) {
			vanished(runner.Prefix(), runner.Namespace, runner.GitHubURL, runner.Credential)
		}
	}
	return known
}

// remember gives the pools that a credential's Lease should hold: the live ones, then the latest to vanish.
func remember(credential string, stored []github.KnownPool, known []*knownPool, now time.Time) []github.KnownPool {
	before := map[string]github.KnownPool{}
	for _, pool := range stored {
		before[pool.Prefix] = pool
	}
	var live, gone []github.KnownPool
	for _, t := range known {
		old, wasKnown := before[t.prefix]
		if !wasKnown && t.credential != credential {
			continue
		}
		pool := github.KnownPool{Prefix: t.prefix, Namespace: t.target.Namespace, URL: t.target.URL}
		if t.pool != nil {
			live = append(live, pool)
			continue
		}
		if pool.GoneAt = old.GoneAt; pool.GoneAt.IsZero() {
			pool.GoneAt = now.UTC().Truncate(time.Second)
		}
		if age := now.Sub(pool.GoneAt); age < shortMemory || !t.cleared && age < longMemory {
			gone = append(gone, pool)
		}
	}
	slices.SortFunc(live, func(a, b github.KnownPool) int { return cmp.Compare(a.Prefix, b.Prefix) })
	slices.SortFunc(gone, func(a, b github.KnownPool) int {
		return cmp.Or(b.GoneAt.Compare(a.GoneAt), cmp.Compare(a.Prefix, b.Prefix))
	})
	return append(live, gone...)
}
