// Package placement decides which pool serves a job. It does no I/O.
package placement

import (
	"slices"
	"strings"
	"sync"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/quota"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/core/scope"
)

// Misfit is the first reason for which a pool cannot serve a job. A larger one is a nearer miss.
type Misfit int

// The reasons, in the order in which they are checked.
const (
	Fits Misfit = iota
	OutOfScope
	// NoLabels is a job that names only a runner group, in a pool that has not opted in.
	NoLabels
	LabelsMissing
	RepositoryNotListed
	// NotCounted is a job outside the repositoryNames of every metric.
	NotCounted
	GroupRefuses
)

// Pool is a RunnerPool prepared for matching many jobs.
type Pool struct {
	*v1alpha1.RunnerPool
	// Scope is zero, and holds no job, if the pool's URL cannot be read.
	Scope scope.Scope
	// Cost is what one new runner takes of a quota. It is worked out when it is first needed.
	Cost   func() quota.Amounts
	labels map[string]bool
}

// Prepare readies a pool for matching.
func Prepare(pool *v1alpha1.RunnerPool) *Pool {
	prepared := &Pool{RunnerPool: pool, labels: map[string]bool{}}
	prepared.Cost = sync.OnceValue(func() quota.Amounts { return quota.RunnerCost(runnerpod.Usage(pool)) })
	prepared.Scope, _ = scope.Parse(pool.Spec.GitHub.URL)
	labels := Labels(pool)
	if !prepared.TakesWebhooks() {
		labels = append([]string{pool.ScaleSetName()}, pool.Spec.Labels...)
	}
	for _, label := range labels {
		prepared.labels[strings.ToLower(label)] = true
	}
	return prepared
}

// TakesWebhooks is false for a scale set, whose demand comes from its own messages.
func (p *Pool) TakesWebhooks() bool { return p.ScaleSetName() == "" }

// Labels are the labels that the pool's runners register with.
func Labels(pool *v1alpha1.RunnerPool) []string {
	if len(pool.Spec.Labels) == 0 {
		return []string{pool.Name}
	}
	return pool.Spec.Labels
}

// Fit tells whether the pool can serve the job, whatever its load.
func (p *Pool) Fit(job *v1alpha1.WorkflowJobSpec) Misfit {
	switch {
	case !p.InScope(job):
		return OutOfScope
	case len(job.Labels) == 0 && !p.Spec.AcceptUnlabeledJobs:
		return NoLabels
	case slices.ContainsFunc(job.Labels, p.lacks):
		return LabelsMissing
	case !p.Lists(p.Spec.Repositories, job.Repository):
		return RepositoryNotListed
	case !p.counts(job):
		return NotCounted
	case p.groupRefuses(job):
		return GroupRefuses
	}
	return Fits
}

// MissingLabels are those of the job's labels that the pool lacks.
func (p *Pool) MissingLabels(job *v1alpha1.WorkflowJobSpec) []string {
	return slices.DeleteFunc(slices.Clone(job.Labels), func(label string) bool { return !p.lacks(label) })
}

func (p *Pool) lacks(label string) bool { return !p.labels[strings.ToLower(label)] }

// InScope tells whether the job's repository is under the pool's URL.
func (p *Pool) InScope(job *v1alpha1.WorkflowJobSpec) bool {
	owner, _, _ := strings.Cut(job.Repository, "/")
	switch s := p.Scope; {
	case s.Host != job.Host:
		return false
	case s.Enterprise != "":
		// Not every kind of hook names the enterprise; a repository that the pool lists by owner is in it too.
		return strings.EqualFold(s.Enterprise, job.Enterprise) || job.Enterprise == "" && containsFold(p.Searched(), job.Repository)
	case s.Repository != "":
		return p.Lists([]string{s.Owner + "/" + s.Repository}, job.Repository)
	default:
		return strings.EqualFold(s.Owner, owner) || strings.EqualFold(s.Owner, job.Organization)
	}
}

// Listed tells whether names, each NAME or OWNER/NAME, include a repository. No names include all.
func Listed(names []string, repository string) bool {
	_, name, _ := strings.Cut(repository, "/")
	return len(names) == 0 || containsFold(names, name) || containsFold(names, repository)
}

func containsFold(list []string, item string) bool {
	return slices.ContainsFunc(list, func(other string) bool { return strings.EqualFold(other, item) })
}

func (p *Pool) counts(job *v1alpha1.WorkflowJobSpec) bool {
	return len(p.Spec.Metrics) == 0 || slices.ContainsFunc(p.Spec.Metrics, func(metric v1alpha1.Metric) bool {
		return p.Lists(metric.RepositoryNames, job.Repository)
	})
}

func (p *Pool) groupRefuses(job *v1alpha1.WorkflowJobSpec) bool {
	if p.Status.Access == nil || p.Status.Access.Group == nil {
		return false
	}
	// The pool's own group is about to follow the new spec.
	if p.Status.Access.ObservedGeneration != p.Generation && p.OwnGroup() != "" {
		return false
	}
	group := p.Status.Access.Group
	owner, _, _ := strings.Cut(job.Repository, "/")
	selected := containsFold(group.Repositories, p.PresentName(job.Repository)) || containsFold(group.Repositories, owner+"/*")
	return group.SelectedOnly && !selected || group.RefusesPublic && job.Public
}
