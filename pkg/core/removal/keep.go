package removal

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// Keepable tells whether the pod is one that a pool may keep: its runner failed, and it uses no CPU or memory any more.
func (f *Facts) Keepable() bool {
	return f.Runner.Failed() && f.Pod != nil && f.Pod.DeletionTimestamp == nil && f.Container().Ended &&
		!slices.ContainsFunc(f.Pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil })
}

// KeepsPods tells whether a pool, which is nil if it is gone, keeps failed pods now.
func KeepsPods(pool *v1alpha1.RunnerPool) bool {
	return pool != nil && pool.Spec.KeepFailedPods != nil && pool.Spec.KeepFailedPods.Duration != nil && pool.DeletionTimestamp == nil
}

// KeptPods parts a pool's runners whose pods were kept into those that are within its bounds, and the rest.
func KeptPods(pool *v1alpha1.RunnerPool, runners []*record.Runner, now time.Time) (kept, expired []*record.Runner) {
	prefix := record.Prefix(pool)
	runners = slices.DeleteFunc(slices.Clone(runners), func(r *record.Runner) bool { return !r.PodKept || r.Prefix() != prefix })
	slices.SortFunc(runners, func(a, b *record.Runner) int {
		return cmp.Or(b.FinishedAt.Compare(a.FinishedAt), cmp.Compare(b.Number(), a.Number()))
	})
	for _, r := range runners {
		if bounds := pool.Spec.KeepFailedPods; KeepsPods(pool) && len(kept) < int(bounds.Count) && now.Sub(r.FinishedAt) < bounds.Duration.Duration {
			kept = append(kept, r)
		} else {
			expired = append(expired, r)
		}
	}
	return kept, expired
}
