package survey

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/internal/github"
	"startline.dev/startline/pkg/internal/placement"
	"startline.dev/startline/pkg/internal/record"
)

// site is one scope as one credential sees it. It is read once, however many pools it has.
type site struct {
	*sweep
	session  *github.Session
	ledger   *ledger
	progress *scopeProgress

	residents []*tenant
	pools     []*placement.Pool
	// open are the job records, not yet Done, that this site settles.
	open []*v1alpha1.WorkflowJob

	listing sync.Once
	// fault is why not even one page of runners was read.
	fault      error
	registered []github.Runner
	complete   bool
}

// as gives the session that charges its calls to a purpose.
func (s *site) as(p purpose) *github.Session { return s.session.Metered(s.ledger.meter(p)) }

// house settles a tenant at the site of its first credential that GitHub neither refuses nor limits.
func (w *sweep) house(ctx context.Context, t *tenant) {
	var faults []error
	for _, credential := range t.target.Credentials {
		session, err := w.hub.Open(ctx, t.target, credential)
		if err == nil {
			s := w.siteOf(session)
			s.listing.Do(func() { s.listRunners(ctx) })
			if err = s.fault; !github.Skippable(err) {
				t.site, t.keeper = s, credential
				return
			}
			t.keeper = cmp.Or(t.keeper, credential)
		}
		faults = append(faults, err)
	}
	if t.pool != nil {
		w.reportAccess(ctx, t.pool, github.KnownGroup(t.pool), github.MostHopeful(faults))
	}
}

func (w *sweep) siteOf(session *github.Session) *site {
	w.mu.Lock()
	defer w.mu.Unlock()
	credential, path := session.Credential(), strings.ToLower(session.Scope.Path())
	if w.ledgers[credential] == nil {
		w.ledgers[credential] = openLedger(github.LeaseState{Credential: credential}, w.now)
	}
	l := w.ledgers[credential]
	if l.session == nil {
		l.session = session
	}
	key := credential + " " + session.Scope.Host + " " + path
	if w.sites[key] == nil {
		w.sites[key] = &site{sweep: w, session: session, ledger: l, progress: l.scope(path)}
	}
	return w.sites[key]
}

// inhabited gives the sites that have tenants, each with its pools and the records that it settles.
func (w *sweep) inhabited() []*site {
	var sites []*site
	byPool := map[string]*site{}
	for _, t := range w.tenants {
		s := t.site
		if s == nil {
			continue
		}
		if s.residents = append(s.residents, t); len(s.residents) == 1 {
			sites = append(sites, s)
		}
		if t.pool != nil {
			key := record.PoolRef(t.pool).String()
			s.pools, byPool[key] = append(s.pools, w.prepared[key]), s
		}
	}
	for _, job := range w.Jobs {
		if job.Phase() == v1alpha1.JobDone || !github.ValidRepository(job.Spec.Repository) {
			continue
		}
		s := byPool[job.Status.Pool]
		for i := 0; i < len(sites) && (s == nil || !s.covers(job)); i++ {
			s = sites[i]
		}
		if s != nil && s.covers(job) {
			s.open = append(s.open, job)
		}
	}
	return sites
}

func (s *site) covers(job *v1alpha1.WorkflowJob) bool {
	return len(s.pools) > 0 && s.session.Scope.Host == job.Spec.Host &&
		slices.ContainsFunc(s.pools, func(pool *placement.Pool) bool { return pool.InScope(&job.Spec) })
}

// listRunners goes on where the last sweep stopped, so that a fleet too large for one sweep is still seen whole.
func (s *site) listRunners(ctx context.Context) {
	first := max(s.progress.RunnerPage, 1)
	for number := first; ; number++ {
		runners, page, err := s.as(listingRunners).Runners(ctx, number)
		if err != nil {
			if s.progress.RunnerPage = number; number == first {
				s.fault = err
			}
			if !github.Skippable(err) {
				s.fail(ctx, "listing the runners of "+s.session.Scope.Path(), err)
			}
			return
		}
		if s.registered = append(s.registered, runners...); !page.More {
			s.progress.RunnerPage, s.complete = 0, first == 1
			return
		}
	}
}

// compareRegistrations looks only at names that the site's own tenants issued.
func (s *site) compareRegistrations(ctx context.Context) {
	residents := map[string]*tenant{}
	for _, t := range s.residents {
		residents[t.prefix], t.cleared = t, s.complete
	}
	listed := map[int64]bool{}
	for _, registration := range s.registered {
		prefix, _ := record.SplitTicket(registration.Name)
		t := residents[prefix]
		if t == nil || !record.IsTicket(registration.Name) || listed[registration.ID] {
			continue
		}
		listed[registration.ID], t.cleared = true, false
		s.report(func(f *Findings) {
			f.Registrations[registration.Name] = registration
			if runner := s.runners[registration.Name]; runner == nil || !runner.Live() {
				f.Orphans = append(f.Orphans, events.Ref{Namespace: t.target.Namespace, Name: registration.Name})
			}
		})
	}
	if !s.complete {
		return
	}
	var missing []*record.Runner
	for _, runner := range s.Runners {
		waiting := runner.Phase == v1alpha1.RunnerStarting || runner.Phase == v1alpha1.RunnerIdle
		if waiting && runner.GitHubID != 0 && residents[runner.Prefix()] != nil && !listed[runner.GitHubID] && s.now.Sub(runner.RegisteredAt) > lag {
			missing = append(missing, runner)
		}
	}
	each(shuffled(missing), callsAtOnce, func(runner *record.Runner) { s.confirmUnlisted(ctx, runner) })
}

// confirmUnlisted asks for the runner itself, because pages shift while they are read.
func (s *site) confirmUnlisted(ctx context.Context, runner *record.Runner) {
	var found *github.Runner
	if runner.UnlistedAt.IsZero() {
		var err error
		if found, err = s.as(readingJobs).Runner(ctx, runner.GitHubID); err != nil {
			s.fail(ctx, "reading runner "+runner.Name, err)
			return
		}
	}
	s.report(func(f *Findings) {
		if found == nil {
			f.Unlisted = append(f.Unlisted, runner)
		} else {
			f.Registrations[runner.Name] = *found
		}
	})
}
