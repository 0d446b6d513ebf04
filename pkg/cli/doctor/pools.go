package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/overview"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
)

// PoolCheck is what was tried for one pool.
type PoolCheck struct {
	*placement.Pool
	// GroupRead is false if the pool has no groups, or no credential that works.
	GroupRead  bool
	Admitted   *v1alpha1.GroupAccess
	GroupFault error
	// DryRun is the API server's answer to the pool's pod.
	DryRun error
}

func (g *gatherer) tryPools(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(inFlight)
	for _, pool := range g.Pools {
		check := &PoolCheck{Pool: placement.Prepare(pool)}
		g.PoolChecks = append(g.PoolChecks, check)
		group.Go(func() error {
			g.readGroup(ctx, check)
			check.DryRun = g.dryRun(ctx, pool.DeepCopy())
			return nil
		})
	}
	_ = group.Wait() // Each check holds its own faults.
}

func (g *gatherer) readGroup(ctx context.Context, check *PoolCheck) {
	spec := check.Spec.GitHub
	for _, credential := range spec.Credentials {
		works := slices.ContainsFunc(g.CredentialChecks, func(s *CredentialCheck) bool { return s.serves(check.RunnerPool, credential) && s.Fault == nil })
		if !works || check.Scope.Repository != "" && rest.IsDefaultGroup(spec.RunnerGroup) || check.OwnGroup() != "" && check.Status.OwnGroup == "" || placement.NotConfined(check.RunnerPool) {
			continue
		}
		session, err := g.clients.Open(ctx, github.TargetOf(check.RunnerPool), credential)
		if err == nil {
			check.Admitted, err = session.GroupAdmits(ctx, check.GroupName())
		}
		check.GroupRead, check.GroupFault = true, err
		return
	}
}

// dryRun uses the number 0, which no runner has.
func (g *gatherer) dryRun(ctx context.Context, pool *v1alpha1.RunnerPool) error {
	pool.Status.Anchor = cmp.Or(pool.Status.Anchor, pool.UID)
	pod, err := runnerpod.Build(pool, record.TicketName(record.Prefix(pool), 0), nil)
	if err != nil {
		return err
	}
	_, err = g.cluster.Kube.CreatePod(ctx, pool, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// name is the pool's, with its namespace only if there are several.
func (f *Facts) name(pool *PoolCheck) string {
	if slices.ContainsFunc(f.Pools, func(other *v1alpha1.RunnerPool) bool { return other.Namespace != pool.Namespace }) {
		return pool.Key()
	}
	return pool.Name
}

func (f *Facts) checkGroups() []Finding {
	found := findings{check: Groups}
	for _, pool := range f.PoolChecks {
		it := fmt.Sprintf("The runner group %q", pool.GroupName())
		fix := "Add the repositories to the group, at GitHub under Settings > Actions > Runner groups."
		if pool.OwnGroup() != "" {
			fix = "Correct spec.repositories, or give the credential access to them."
		}
		switch admitted := cmp.Or(pool.Admitted, &v1alpha1.GroupAccess{}); {
		case !pool.GroupRead:
		case pool.GroupFault != nil:
			found.refusal(f.name(pool), pool.GroupFault)
		case admitted.SelectedOnly && len(admitted.Repositories) == 0:
			found.add(Failure, f.name(pool), it+" admits no repository.", fix)
		case admitted.SelectedOnly && len(pool.notAdmitted()) > 0:
			found.add(Failure, f.name(pool), it+" does not admit "+some(pool.notAdmitted())+", which the pool lists.", fix)
		case admitted.SelectedOnly:
			found.add(OK, f.name(pool), it+" admits only "+some(admitted.Repositories)+".", "")
		case admitted.RefusesPublic:
			found.add(OK, f.name(pool), it+" admits all but public repositories.", "")
		default:
			found.add(OK, f.name(pool), it+" admits all repositories.", "")
		}
	}
	return found.list
}

// notAdmitted lists the pool's repositories that its group's selection lacks.
func (p *PoolCheck) notAdmitted() []string {
	return slices.DeleteFunc(slices.Clone(p.Spec.Repositories), func(name string) bool {
		return slices.ContainsFunc(p.Admitted.Repositories, func(admitted string) bool {
			owner, wholeOrganization := strings.CutSuffix(admitted, "/*")
			if listedOwner, _, qualified := strings.Cut(name, "/"); wholeOrganization {
				return !qualified || strings.EqualFold(owner, listedOwner)
			}
			return p.Lists([]string{name}, admitted)
		})
	})
}

func (f *Facts) checkPools() []Finding {
	found := findings{check: Pools}
	switch {
	case f.RecordsErr != nil:
		found.add(Failure, "", "The pools cannot be read: "+text.Sentence(f.RecordsErr.Error()), "Install the CRDs, or name a namespace that you may read with -n.")
	case len(f.Pools) == 0:
		found.add(Warning, "", "There is no pool, so no credential or webhook is checked.", "Apply a RunnerPool; config/samples has examples.")
	}
	for _, pool := range f.PoolChecks {
		problem := overview.Problem(pool.RunnerPool)
		switch name, young := f.name(pool), f.Now.Sub(pool.CreationTimestamp.Time) < podstate.Slow; {
		case !slices.Contains(f.RunnerNamespaces, pool.Namespace):
			found.add(Failure, name, "The services in namespace "+f.SystemNamespace+" do not serve its namespace.",
				"Move the pool to "+some(f.RunnerNamespaces)+", or add its namespace to the install. If another install serves it, choose your own pools with -n.")
		case problem == nil:
			found.add(OK, name, "It is ready.", "")
		case problem.Reason == scaling.ReasonPaused:
			found.add(Warning, name, "It is paused.", "Run `startline resume` when it should work again.")
		case problem.Reason == scaling.ReasonDeleting:
			found.add(Skipped, name, problem.Cause, "")
		case problem.Reason == overview.ReasonUncounted && pool.Status.ObservedGeneration == 0 && !young:
			found.add(Failure, name, "startline has never seen it.", "Check that score runs, and that the events of the pool's namespace reach it.")
		case problem.Reason == overview.ReasonUncounted || problem.Reason == scaling.ReasonChecking:
			found.add(Warning, name, "startline has not checked its latest spec yet.", "Run this again in a minute. If it lasts, check the logs of score and provision.")
		default:
			found.add(Failure, name, fmt.Sprintf("It is not ready (%s): %s", problem.Reason, text.Sentence(problem.Cause)), cmp.Or(problem.Fix, "Correct the pool, or its credential."))
		}
	}
	return found.list
}

func (f *Facts) checkPods() []Finding {
	found := findings{check: Pods}
	for _, pool := range f.PoolChecks {
		name, err := f.name(pool), pool.DryRun
		if warning := runnerpod.Warning(pool.RunnerPool); warning != nil {
			found.add(Warning, name, text.Sentence(warning.Cause), warning.Fix)
		}
		if err == nil {
			found.add(OK, name, "The API server accepts its pod in a dry run.", "")
			continue
		}
		refused := "Its pod is refused: " + text.Sentence(err.Error())
		switch reason := cmp.Or(podstate.RefusalOf(err), record.PodCreationFailed); {
		case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot create resource"):
			found.add(Skipped, name, "You may not create pods, which a dry run needs.", "")
		case reason == record.QuotaExceeded && pool.Status.Busy+pool.Status.Idle > 0:
			found.add(Warning, name, refused, scaling.Fix(reason))
		case errors.As(err, new(*field.Error)):
			found.add(Failure, name, refused, scaling.Fix(record.PodRefused))
		default:
			found.add(Failure, name, refused, scaling.Fix(reason))
		}
	}
	return found.list
}
