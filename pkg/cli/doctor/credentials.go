package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
)

// lowQuotaPercent is the share of an hour's quota under which a burst may not fit.
const lowQuotaPercent = 10

// CredentialCheck is what was tried with one credential at one pool's URL, as used from one namespace.
type CredentialCheck struct {
	Credential, URL, Namespace string
	// Scope is the URL's path in the API, once the credential has been opened.
	Scope string
	// OnlyScaleSets is true if no pool that uses it so needs a webhook, or the search for lost jobs.
	OnlyScaleSets bool
	// Fault is why runners cannot be managed. If it is set, only Quota is read.
	Fault error
	// JobsOf is the repository whose jobs were read, or empty if none is known.
	JobsOf    string
	JobsFault error
	Quota     github.Quota
	Hooks     []rest.Hook
	// HooksFault is set if there may be more hooks, or deliveries, than were read.
	HooksFault error
}

func (s *CredentialCheck) serves(pool *v1alpha1.RunnerPool, credential string) bool {
	return s.Credential == credential && s.URL == pool.Spec.GitHub.URL && s.Namespace == pool.Namespace
}

func (g *gatherer) tryCredentials(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(inFlight)
	for _, pool := range g.Pools {
		for _, credential := range pool.Spec.GitHub.Credentials {
			if slices.ContainsFunc(g.CredentialChecks, func(s *CredentialCheck) bool { return s.serves(pool, credential) }) {
				continue
			}
			check := &CredentialCheck{Credential: credential, URL: pool.Spec.GitHub.URL, Namespace: pool.Namespace}
			g.CredentialChecks = append(g.CredentialChecks, check)
			// A pool that takes webhooks needs more than a scale set does, so it is the one to try.
			pool := pool
			if i := slices.IndexFunc(g.Pools, func(p *v1alpha1.RunnerPool) bool { return check.serves(p, credential) && p.ScaleSetName() == "" }); i >= 0 {
				pool = g.Pools[i]
			}
			check.OnlyScaleSets = pool.ScaleSetName() != ""
			group.Go(func() error {
				check.Fault = g.tryCredential(ctx, check, pool)
				return nil
			})
		}
	}
	_ = group.Wait() // Each check holds its own fault.
}

func (g *gatherer) tryCredential(ctx context.Context, check *CredentialCheck, pool *v1alpha1.RunnerPool) error {
	session, err := g.clients.Open(ctx, github.TargetOf(pool), check.Credential)
	if err != nil {
		return err
	}
	check.Scope = session.Scope.Path()
	defer func() { check.Quota = session.Quota() }()
	if err := session.CanManageRunners(ctx); err != nil || check.OnlyScaleSets {
		return err
	}
	check.Hooks, check.HooksFault = session.Hooks(ctx)
	repositories, err := session.SomeRepositories(ctx, placement.Prepare(pool).Searched())
	if check.JobsFault = err; len(repositories) > 0 {
		check.JobsOf, check.JobsFault = repositories[0], session.CanReadJobs(ctx, repositories[0])
	}
	return nil
}

func (f *Facts) checkCredentials() []Finding {
	found := findings{check: Credentials}
	for _, check := range f.CredentialChecks {
		switch err := cmp.Or(check.Fault, check.JobsFault); {
		case apierrors.IsForbidden(err):
			found.add(Skipped, check.Credential, "You may not read the Secret, so GitHub was not asked.", "")
		case err != nil:
			found.refusal(check.Credential, err)
		case check.OnlyScaleSets:
			found.add(OK, check.Credential, fmt.Sprintf("It manages the runners of %s. Scale sets need no more, and no webhook.", check.Scope), "")
		case check.JobsOf == "":
			found.add(Warning, check.Credential, fmt.Sprintf("It manages the runners of %s, but sweep knows no repository there to look for lost jobs in.", check.Scope),
				"Give the credential the repositories or, for an enterprise, list them in spec.searchRepositories as OWNER/NAME.")
		default:
			found.add(OK, check.Credential, fmt.Sprintf("It manages the runners of %s, and reads jobs.", check.Scope), "")
		}
	}
	return found.list
}

// refusal reports a failed call to GitHub. A rate limit is left to the check of quotas.
func (f *findings) refusal(subject string, err error) {
	switch refused, _ := errors.AsType[*github.AccessError](err); {
	case errors.As(err, new(*github.WaitError)):
		f.add(Skipped, subject, "GitHub cannot be asked until its rate limit ends.", "")
	case refused != nil:
		f.add(Failure, subject, text.Sentence(refused.Message), cmp.Or(refused.Fix, "Correct it; docs/github.md lists a credential's keys."))
	default:
		f.add(Failure, subject, "Asking GitHub failed: "+text.Sentence(err.Error()), "Check GitHub's status, and that this machine can reach it.")
	}
}

func (f *Facts) checkQuotas() []Finding {
	const fix = "Add another App or another user's token to spec.github.credentials, to share the load."
	found := findings{check: Quota}
	reported := map[string]bool{}
	for _, check := range f.CredentialChecks {
		wait, limited := errors.AsType[*github.WaitError](cmp.Or(check.Fault, check.JobsFault))
		if reported[check.Credential] || check.Fault != nil && !limited {
			continue
		}
		reported[check.Credential] = true
		quota := check.Quota
		left := fmt.Sprintf("%d of %d calls are left until %s.", quota.Remaining, quota.Limit, clockTime(quota.Reset))
		switch {
		case limited:
			found.add(Failure, check.Credential, "GitHub's rate limit holds it until "+clockTime(wait.Until)+".", fix)
		case quota.Limit == 0:
			found.add(OK, check.Credential, "GitHub states no limit.", "")
		case quota.Remaining*100 < quota.Limit*lowQuotaPercent:
			found.add(Warning, check.Credential, "Only "+left, fix)
		default:
			found.add(OK, check.Credential, left, "")
		}
	}
	return found.list
}

func clockTime(at time.Time) string { return at.Local().Format("15:04:05 MST") }
