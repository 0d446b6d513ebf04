package placement

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/text"
)

// A pool lists few unmatched jobs, and fewer of one kind, so that a matrix hides no other.
const (
	maxUnmatched          = 20
	maxUnmatchedOfOneKind = 5
	maxLabelsBytes        = 200
)

// ReporterOf is the pool whose status lists a job that no pool fits: the first in scope. It is nil for a
// job that does not ask for a self-hosted runner, since any other label may be one of GitHub's own.
func ReporterOf(pools []*Pool, job *v1alpha1.WorkflowJobSpec) *Pool {
	if !containsFold(job.Labels, "self-hosted") || len(Fitting(pools, job)) > 0 {
		return nil
	}
	inScope := slices.DeleteFunc(slices.Clone(pools), func(pool *Pool) bool { return !pool.InScope(job) || pool.DeletionTimestamp != nil })
	if len(inScope) == 0 {
		return nil
	}
	return slices.MinFunc(inScope, func(a, b *Pool) int { return cmp.Compare(a.Key(), b.Key()) })
}

// WithUnmatched gives a list with a job added, unless it is there or has no room.
func WithUnmatched(list []v1alpha1.UnmatchedJob, job *v1alpha1.WorkflowJobSpec, now time.Time) []v1alpha1.UnmatchedJob {
	labels := strings.Split(strings.ToLower(strings.Join(job.Labels, ",")), ",")
	slices.Sort(labels)
	entry := v1alpha1.UnmatchedJob{
		ID: job.ID, Repository: job.Repository, URL: job.URL, Since: metav1.NewTime(now),
		Labels: text.Truncate(strings.Join(slices.Compact(labels), ", "), maxLabelsBytes),
	}
	alike := 0
	for _, listed := range list {
		if listed.ID == job.ID {
			return list
		}
		if listed.Labels == entry.Labels {
			alike++
		}
	}
	if len(list) >= maxUnmatched || alike >= maxUnmatchedOfOneKind {
		return list
	}
	return append(slices.Clip(list), entry)
}

// WithoutUnmatched gives a list without a job.
func WithoutUnmatched(list []v1alpha1.UnmatchedJob, job *v1alpha1.WorkflowJobSpec) []v1alpha1.UnmatchedJob {
	return slices.DeleteFunc(slices.Clone(list), func(listed v1alpha1.UnmatchedJob) bool {
		return listed.ID == job.ID && listed.Repository == job.Repository
	})
}
