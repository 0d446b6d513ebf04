package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// FullName gives a repository of the spec as OWNER/NAME. A bare name in an enterprise stays as it is.
func (p *Pool) FullName(name string) string {
	if strings.Contains(name, "/") || p.Scope.Owner == "" {
		return name
	}
	return p.Scope.Owner + "/" + name
}

// PresentName is FullName after any rename or transfer that the pool's status knows of.
func (p *Pool) PresentName(name string) string {
	name = p.FullName(name)
	return cmp.Or(p.renamed()[strings.ToLower(name)], name)
}

func (p *Pool) renamed() map[string]string {
	if access := p.Status.Access; access != nil && access.Repositories != nil {
		return access.Repositories.Renamed
	}
	return nil
}

// Lists is Listed for names of the pool's spec, which also stand for what they were renamed to.
func (p *Pool) Lists(names []string, repository string) bool {
	if Listed(names, repository) {
		return true
	}
	return len(p.renamed()) > 0 &&
		slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(p.PresentName(name), repository) })
}

// WithRenames adds the present names of those of a pool's repositories that were renamed.
func WithRenames(pool *v1alpha1.RunnerPool, names []string) []string {
	if access := pool.Status.Access; access == nil || access.Repositories == nil {
		return names
	}
	prepared, all := Prepare(pool), slices.Clone(names)
	for _, name := range names {
		all = append(all, prepared.PresentName(name))
	}
	return all
}

// Searched gives the present names of the repositories in which to look for the pool's lost jobs.
// None means all of an organisation's, and none of an enterprise's.
func (p *Pool) Searched() []string {
	names := p.Spec.SearchRepositories
	switch {
	case p.Scope.Repository != "":
		names = []string{p.Scope.Repository}
	case len(names) == 0:
		names = p.Spec.Repositories
	}
	present := make([]string, len(names))
	for i, name := range names {
		present[i] = p.PresentName(name)
	}
	return present
}

// OwnGroup names the runner group that startline keeps for the pool. It is empty if the spec calls for none.
func (p *Pool) OwnGroup() string {
	if len(p.Spec.Repositories) == 0 || p.Spec.GitHub.RunnerGroup != "" || p.Scope.Owner == "" || p.Scope.Repository != "" {
		return ""
	}
	return fmt.Sprintf("startline-%.40s-%.8s", p.Name, p.UID)
}

// GroupName names the runner group in which the pool's runners register.
func (p *Pool) GroupName() string { return cmp.Or(p.Spec.GitHub.RunnerGroup, p.OwnGroup(), "Default") }

// NotConfined tells whether the last check found that the pool's runners would take jobs from outside spec.repositories.
func NotConfined(pool *v1alpha1.RunnerPool) bool {
	access := pool.Status.Access
	return access != nil && access.Reason == v1alpha1.ReasonNotConfined && access.ObservedGeneration == pool.Generation
}
