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
	"startline.dev/startline/pkg/cli/overview"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
)

// lowQuotaPercent is the share of an hour's quota under which a burst may not fit.
const lowQuotaPercent = 10

// Site is one credential at one pool's URL, as used from one namespace.
type Site struct {
	Credential, URL, Namespace string
	// Scope is the URL's path in the API, once the credential has been opened.
	Scope string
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

func (s *Site) serves(pool *v1alpha1.RunnerPool, credential string) bool {
	return s.Credential == credential && s.URL == pool.Spec.GitHub.URL && s.Namespace == pool.Namespace
}

func (g *gatherer) visitSites(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(inFlight)
	for _, pool := range g.Pools {
		for _, credential := range pool.Spec.GitHub.Credentials {
			if slices.ContainsFunc(g.Sites, func(s *Site) bool { return s.serves(pool, credential) }) {
				continue
			}
			site := &Site{Credential: credential, URL: pool.Spec.GitHub.URL, Namespace: pool.Namespace}
			g.Sites = append(g.Sites, site)
			group.Go(func() error {
				site.Fault = g.visit(ctx, site, pool)
				return nil
			})
		}
	}
	_ = group.Wait() // Each site holds its own fault.
}

func (g *gatherer) visit(ctx context.Context, site *Site, pool *v1alpha1.RunnerPool) error {
	session, err := g.clients.Open(ctx, github.TargetOf(pool), site.Credential)
	if err != nil {
		return err
	}
	site.Scope = session.Scope.Path()
	defer func() { site.Quota = session.Quota() }()
	if err := session.CanManageRunners(ctx); err != nil {
		return err
	}
	site.Hooks, site.HooksFault = session.Hooks(ctx)
	repositories, err := session.SomeRepositories(ctx, placement.Prepare(pool).Searched())
	if site.JobsFault = err; len(repositories) > 0 {
		site.JobsOf, site.JobsFault = repositories[0], session.CanReadJobs(ctx, repositories[0])
	}
	return nil
}

func (f *Facts) checkCredentials() []Finding {
	found := findings{check: Credentials}
	for _, site := range f.Sites {
		switch err := cmp.Or(site.Fault, site.JobsFault); {
		case apierrors.IsForbidden(err):
			found.add(Skipped, site.Credential, "You may not read the Secret, so GitHub was not asked.", "")
		case err != nil:
			found.refusal(site.Credential, err)
		case site.JobsOf == "":
			found.add(Warning, site.Credential, fmt.Sprintf("It manages the runners of %s, but sweep knows no repository there to look for lost jobs in.", site.Scope),
				"Give the credential the repositories or, for an enterprise, list them in spec.repositories as OWNER/NAME.")
		default:
			found.add(OK, site.Credential, fmt.Sprintf("It manages the runners of %s, and reads jobs.", site.Scope), "")
		}
	}
	return found.list
}

// refusal reports a failed call to GitHub. A rate limit is left to the check of quotas.
func (f *findings) refusal(subject string, err error) {
	switch {
	case errors.As(err, new(*github.WaitError)):
		f.add(Skipped, subject, "GitHub cannot be asked until its rate limit ends.", "")
	case errors.As(err, new(*github.AccessError)):
		cause, fix := overview.CauseAndFix(err.Error(), "Correct it; docs/install.md lists a credential's keys.")
		f.add(Failure, subject, cause, fix)
	default:
		f.add(Failure, subject, "Asking GitHub failed: "+text.Sentence(err.Error()), "Check GitHub's status, and that this machine can reach it.")
	}
}

func (f *Facts) checkQuotas() []Finding {
	const fix = "Add another App or another user's token to spec.github.credentials, to share the load."
	found := findings{check: Quota}
	reported := map[string]bool{}
	for _, site := range f.Sites {
		wait, limited := errors.AsType[*github.WaitError](cmp.Or(site.Fault, site.JobsFault))
		if reported[site.Credential] || site.Fault != nil && !limited {
			continue
		}
		reported[site.Credential] = true
		quota := site.Quota
		left := fmt.Sprintf("%d of %d calls are left until %s.", quota.Remaining, quota.Limit, clockTime(quota.Reset))
		switch {
		case limited:
			found.add(Failure, site.Credential, "GitHub's rate limit holds it until "+clockTime(wait.Until)+".", fix)
		case quota.Limit == 0:
			found.add(OK, site.Credential, "GitHub states no limit.", "")
		case quota.Remaining*100 < quota.Limit*lowQuotaPercent:
			found.add(Warning, site.Credential, "Only "+left, fix)
		default:
			found.add(OK, site.Credential, left, "")
		}
	}
	return found.list
}

func clockTime(at time.Time) string { return at.Local().Format("15:04:05 MST") }
