// Package arcimport turns the objects of actions-runner-controller (ARC) into RunnerPools.
// Each field of the input is converted, or gets a Note.
package arcimport

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/manifests"
	"startline.dev/startline/pkg/core/scope"
)

// Options supply what the input lacks.
type Options struct {
	// Namespace is the pools', and SystemNamespace the credentials'.
	Namespace, SystemNamespace string
	// ARCNamespace is that of ARC's objects that name none. It may be empty.
	ARCNamespace string
	// Name is the pool's name. For chart values it is the Helm release's, which jobs name in runs-on.
	Name string
	// GitHubURL replaces the host of every pool; with a path, it replaces the whole URL.
	GitHubURL string
	// Credential names a Secret that is in the system namespace already.
	Credential string
	// RunnerImage stands in for images that take no just-in-time config.
	RunnerImage string
	// Labels are added to every pool's.
	Labels []string
	// MaxRunners is for pools that have no maximum.
	MaxRunners int32
}

// Pool is the outcome for one of ARC's sets of runners.
type Pool struct {
	// Source names the objects that it came from.
	Source string
	// Pool and YAML are nil if something is Missing.
	Pool  *v1alpha1.RunnerPool
	YAML  []byte
	Notes []Note
}

// Result is the outcome for a whole input.
type Result struct {
	Pools []Pool
	// Notes are about no single pool.
	Notes []Note
}

// Complete tells whether everything became a working pool.
func (r Result) Complete() bool {
	return !notes(r.Notes).blocked() && !slices.ContainsFunc(r.Pools, func(p Pool) bool { return p.Pool == nil })
}

// importer holds what the pools of one import share.
type importer struct {
	Options
	// github is GitHubURL, taken apart. Without one, it is the zero value.
	github    scope.Scope
	poolNames sets.Set[string]
	// namespaces are those of all the pools.
	namespaces sets.Set[string]
	// credentials maps a Secret's new name to what it is copied from.
	credentials map[string]secretOrigin
}

// conversion is one pool in the making.
type conversion struct {
	*importer
	pool  *v1alpha1.RunnerPool
	notes notes
	// arcName and arcNamespace are what ARC calls the runners. Either may be empty.
	arcName, arcNamespace string
	scope                 scope.Scope
	// usesNamespace is set if the pod names an object in its namespace, or a job can read those.
	usesNamespace bool
}

// Convert makes the pools. The error is about the options; faults in the input are notes.
func Convert(in *Input, options Options) (Result, error) {
	im, err := newImporter(options)
	if err != nil {
		return Result{}, err
	}
	general := slices.Clone(in.notes)
	units := pair(expandReleases(in.sources, &general), &general)
	if len(units) > 1 && (options.Name != "" || im.hasScope()) {
		return Result{}, fmt.Errorf("--name and a --github-url with a path are for one pool, but the input has %d", len(units))
	}
	var result Result
	namespaces := namespacesOf(units, options)
	im.namespaces = sets.New(namespaces...)
	for i, u := range units {
		pool, _ := im.convert(u, namespaces[i])
		result.Pools = append(result.Pools, pool)
	}
	if len(units) == 0 && !general.blocked() {
		general.add(Missing, "", "the input has no RunnerDeployment, RunnerSet, AutoscalingRunnerSet or chart values")
	}
	if slices.ContainsFunc(result.Pools, func(p Pool) bool { return p.Pool != nil && p.Pool.ScaleSetName() == "" }) {
		general.add(ToDo, "", "send GitHub's workflow_job webhook to startline, and let the credential read Actions; without the webhook, jobs wait for a sweep")
	}
	if slices.ContainsFunc(result.Pools, func(p Pool) bool { return p.Pool != nil }) {
		if !im.namespaces.Equal(sets.New(manifests.DefaultRunnerNamespace)) {
			general = append(general, Note{Kind: ToDo, Message: "see that the install serves the pools' namespace, beside any others. With Helm, list these in runnerNamespaces; without it", Command: im.installCommand()})
		}
	}
	result.Notes = general.sorted()
	return result, nil
}

func newImporter(options Options) (*importer, error) {
	im := &importer{Options: options, poolNames: sets.Set[string]{}, credentials: map[string]secretOrigin{}}
	for _, namespace := range []string{options.Namespace, options.SystemNamespace, cmp.Or(options.ARCNamespace, options.Namespace)} {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return nil, fmt.Errorf("%q is not a namespace's name", namespace)
		}
	}
	if options.Credential != "" && !isObjectName(options.Credential) {
		return nil, errors.New("--credential must be the name of a Secret")
	}
	if options.MaxRunners < 0 || options.MaxRunners > mostRunners {
		return nil, fmt.Errorf("--max-runners must be from 0 to %d", mostRunners)
	}
	var err error
	if im.github, err = parseHostOrScope(options.GitHubURL); err != nil {
		return nil, fmt.Errorf("--github-url: %w", err)
	}
	return im, nil
}

// installCommand keeps the default namespace, which a bare -n would take out of the install.
func (im *importer) installCommand() string {
	others := sets.List(im.namespaces.Clone().Delete(manifests.DefaultRunnerNamespace))
	return "startline manifests -n " + strings.Join(append([]string{manifests.DefaultRunnerNamespace}, others...), ",")
}

// unit is what makes one pool. Either part may be nil.
type unit struct{ runners, autoscaler *source }

func (u unit) String() string {
	if u.runners != nil && u.autoscaler != nil {
		return u.runners.String() + " with " + u.autoscaler.String()
	}
	return cmp.Or(u.runners, u.autoscaler).String()
}

// pair gives each autoscaler to its target.
func pair(sources []*source, general *notes) []unit {
	var units []unit
	for _, s := range sources {
		if s.kind != kindAutoscaler {
			units = append(units, unit{runners: s})
		}
	}
	for _, s := range sources {
		if s.kind != kindAutoscaler {
			continue
		}
		switch i := indexOfTarget(units, s); {
		case i < 0:
			units = append(units, unit{autoscaler: s})
		case units[i].autoscaler != nil:
			general.add(Dropped, s.String(), "its target also has %s, and a pool has one rule; leave that one out of the input to convert this one", units[i].autoscaler)
		default:
			units[i].autoscaler = s
		}
	}
	return units
}

func indexOfTarget(units []unit, autoscaler *source) int {
	found := -1
	for i, u := range units {
		switch s := u.runners; {
		case s == nil || s.kind != cmp.Or(autoscaler.target.Kind, kindDeployment) || s.name != autoscaler.target.Name:
		case s.namespace == autoscaler.namespace:
			return i
		case s.namespace == "" || autoscaler.namespace == "": // kubectl filled it in.
			found = i
		}
	}
	return found
}

func (im *importer) convert(u unit, namespace string) (Pool, *conversion) {
	c := &conversion{importer: im, pool: &v1alpha1.RunnerPool{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "RunnerPool"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace},
		Spec:       v1alpha1.RunnerPoolSpec{Template: &v1alpha1.PodTemplate{}},
	}}
	var root, autoscaler *fields
	if u.runners != nil {
		c.notes = slices.Clone(u.runners.notes)
		root = newFields("", u.runners.data, &c.notes)
	}
	if u.autoscaler != nil {
		autoscaler = newFields(kindAutoscaler+" ", u.autoscaler.data, &c.notes)
	}
	switch {
	case u.runners == nil:
		c.convertLoneAutoscaler(u.autoscaler, autoscaler)
	case u.runners.kind == kindValues:
		c.convertValues(u.runners, root)
	case u.runners.kind == kindScaleSet:
		c.convertScaleSet(root)
	default:
		c.convertLegacy(u.runners.kind, root, autoscaler)
	}
	c.finishTemplate()
	c.finishLabels()
	c.noteBudget()
	c.noteOwnNamespace()
	root.reportUnread()
	autoscaler.reportUnread()

	outcome := Pool{Source: u.String()}
	if !c.notes.blocked() {
		outcome.Pool, outcome.YAML = c.validated()
	}
	outcome.Notes = c.notes.sorted()
	return outcome, c
}
