package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/github/webhook"
)

func fitOf(pool *placement.Pool, job v1alpha1.WorkflowJobSpec) placement.Misfit {
	if mayCover(pool, &job) {
		job.Enterprise = cmp.Or(job.Enterprise, pool.Scope.Enterprise)
	}
	return pool.Fit(&job)
}

// bestFitting is nil if no pool can serve the job.
func (q *joinedJob) bestFitting() *placement.Pool {
	if fitting := placement.Fitting(q.index.Pools(), &q.Spec); len(fitting) > 0 {
		return fitting[0]
	}
	if pool := q.nearest(); pool != nil && fitOf(pool, q.Spec) == placement.Fits {
		return pool
	}
	return nil
}

// nearest is the pool in scope that misses the job by the least, or nil.
func (q *joinedJob) nearest() *placement.Pool {
	pools := slices.DeleteFunc(slices.Clone(q.index.Pools()), func(pool *placement.Pool) bool { return !mayCover(pool, &q.Spec) })
	if len(pools) == 0 {
		return nil
	}
	reach := func(pool *placement.Pool) placement.Misfit {
		return cmp.Or(fitOf(pool, q.Spec), placement.GroupRefuses+1)
	}
	return slices.MinFunc(pools, func(a, b *placement.Pool) int {
		return cmp.Or(
			cmp.Compare(reach(b), reach(a)),
			cmp.Compare(len(a.MissingLabels(&q.Spec)), len(b.MissingLabels(&q.Spec))),
			cmp.Compare(q.commonPrefix(b), q.commonPrefix(a)),
			cmp.Compare(len(placement.Labels(a.RunnerPool)), len(placement.Labels(b.RunnerPool))),
		)
	})
}

// commonPrefix is the longest start that a missing label shares with one of the pool's, which points at a typo.
func (q *joinedJob) commonPrefix(pool *placement.Pool) (longest int) {
	for _, missing := range pool.MissingLabels(&q.Spec) {
		for _, label := range placement.Labels(pool.RunnerPool) {
			for longest < min(len(missing), len(label)) && strings.EqualFold(missing[:longest+1], label[:longest+1]) {
				longest++
			}
		}
	}
	return longest
}

func (q *joinedJob) nearestIfQueued() *placement.Pool {
	if q.state != webhook.Queued || q.Record != nil {
		return nil
	}
	return cmp.Or(q.bestFitting(), q.nearest())
}

// misfit explains a job that no pool can serve.
func (q *joinedJob) misfit() Diagnosis {
	pool := q.nearest()
	if pool == nil {
		return q.outOfScope()
	}
	v, repository := Diagnosis{Command: editCommand(pool)}, q.Spec.Repository
	switch fitOf(pool, q.Spec) {
	case placement.NoLabels:
		v.Cause, v.Message = LabelsMissing, "The job names only a runner group, so it has no labels for a pool to match."
		v.Fix = "Add labels to the job's runs-on, or set spec.acceptUnlabeledJobs on the group's pool:"
	case placement.LabelsMissing:
		v.Cause = LabelsMissing
		v.Message = fmt.Sprintf("No pool has the labels %s: the nearest, %s, lacks %s.", quoted(q.Spec.Labels), pool.Name, quoted(pool.MissingLabels(&q.Spec)))
		v.Fix = "Correct the job's runs-on, or add what is missing to the pool's spec.labels:"
		v.Notes = []string{fmt.Sprintf("Pool %s has %s. A job that is meant for other runners, such as GitHub's own, needs no pool.", pool.Name, quoted(placement.Labels(pool.RunnerPool)))}
	case placement.RepositoryNotListed:
		v.Cause, v.Message = RepositoryNotAllowed, fmt.Sprintf("Pool %s has the job's labels, but does not serve the repository %s.", pool.Name, repository)
		v.Fix = "Add the repository to spec.repositories:"
	case placement.NotCounted:
		v.Cause, v.Message = RepositoryNotAllowed, fmt.Sprintf("Pool %s has the job's labels, but none of its metrics counts the repository %s.", pool.Name, repository)
		v.Fix = "Add the repository to repositoryNames in spec.metrics:"
	default:
		return q.groupRefuses(pool)
	}
	return v
}

func (q *joinedJob) groupRefuses(pool *placement.Pool) Diagnosis {
	refused, fix := "the repository "+q.Spec.Repository, "add the repository to the group"
	if pool.Status.Access.Group.RefusesPublic && q.Spec.Public {
		refused, fix = "public repositories such as "+q.Spec.Repository, "allow public repositories, if you trust their pull requests"
	}
	fix = "At GitHub, under Settings > Actions > Runner groups, " + fix + "."
	if pool.OwnGroup() != "" {
		fix = "Give the pool's credential access to the repository, so that startline can add it to the group."
	}
	return Diagnosis{
		Cause:   GroupNotAllowed,
		Message: fmt.Sprintf("Pool %s has the job's labels, but its runner group %q does not admit %s.", pool.Name, pool.GroupName(), refused),
		Fix:     fix,
	}
}

func (q *joinedJob) outOfScope() Diagnosis {
	return Diagnosis{
		Cause: NoPoolInScope, Message: fmt.Sprintf("No pool is for the repository %s on %s.", q.Spec.Repository, q.Spec.Host),
		Fix: "Create a pool whose github.url is the repository, its organisation or its enterprise.",
	}
}

func quoted(labels []string) string {
	parts := make([]string, len(labels))
	for i, label := range labels {
		parts[i] = fmt.Sprintf("%q", label)
	}
	return strings.Join(parts, ", ")
}
