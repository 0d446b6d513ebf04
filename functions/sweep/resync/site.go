package resync

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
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
	open    []*v1alpha1.WorkflowJob
	records map[runKey][]*v1alpha1.WorkflowJob
	// state guards the tracked repositories and the hooks.
	state sync.Mutex

	// listed is closed once the runners have been listed, and the fields below it are set.
	listed chan struct{}
	// fault is why not even one page of runners was read.
	fault      error
	registered []github.Runner
	complete   bool
	names      map[string]bool
}

// as gives the session that charges its calls to a purpose.
func (s *site) as(p purpose) *github.Session { return s.session.Metered(s.ledger.meter(p)) }

// house settles a tenant at the site of its first credential that GitHub neither refuses nor limits. If the
// answer does not come in time, it goes by the last one.
func (w *sweep) house(ctx context.Context, t *tenant) {
	var faults []error
	for i, credential := range t.target.Credentials {
		session, err := w.clients.Open(ctx, t.target, credential)
		if err != nil {
			faults = append(faults, err)
			continue
		}
		s := w.siteOf(ctx, session)
		t.keeper = cmp.Or(t.keeper, credential)
		last, decideBy := i == len(t.target.Credentials)-1, w.after(0.15)
		if last {
			decideBy = w.after(0.0125)
		}
		if !s.listedBy(decideBy) {
			if !s.progress.Refused {
				t.site, t.keeper = s, credential
				return
			} else if !last {
				continue
			}
			<-s.listed
		}
		if !github.Skippable(s.fault) {
			t.site, t.keeper = s, credential
			return
		}
		faults = append(faults, s.fault)
	}
	if t.pool != nil {
		w.reportAccess(ctx, t.pool, github.LastChecked(t.pool), github.MostHopeful(faults))
	}
}

func (w *sweep) siteOf(ctx context.Context, session *github.Session) *site {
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
		s := &site{sweep: w, session: session, ledger: l, progress: l.scope(path), records: map[runKey][]*v1alpha1.WorkflowJob{}, listed: make(chan struct{})}
		w.sites[key] = s
		go s.listRunners(ctx)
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
			key := runKey{strings.ToLower(job.Spec.Repository), job.Spec.RunID}
			s.open, s.records[key] = append(s.open, job), append(s.records[key], job)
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
	defer close(s.listed)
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
			s.progress.RunnerPage, s.complete, s.names = 0, first == 1, map[string]bool{}
			for _, registration := range s.registered {
				s.names[registration.Name] = true
			}
			return
		}
	}
}

// listedBy waits for the listing of runners until a time, and tells whether it has ended.
func (s *site) listedBy(at time.Time) bool {
	select {
	case <-s.listed:
		return true
	default:
	}
	select {
	case <-s.listed:
		return true
	case <-time.After(time.Until(at)):
		return false
	}
}

// compare reads the site. Its three parts run side by side, so that none waits for GitHub's answers to another.
func (s *site) compare(ctx context.Context) {
	runners := func() {
		<-s.listed
		for _, pool := range s.pools {
			if github.Skippable(s.fault) && len(pool.Spec.GitHub.Credentials) == 1 {
				s.reportAccess(ctx, pool.RunnerPool, github.LastChecked(pool.RunnerPool), s.fault)
			}
		}
		together(func() { s.compareRegistrations(ctx) }, func() { s.checkAccess(ctx) })
	}
	if len(s.pools) == 0 {
		runners()
		return
	}
	if s.progress.CatalogAt.IsZero() {
		s.progress.CatalogAt = s.now
	}
	s.trackRecords()
	together(runners, func() { s.readDeliveries(ctx) }, func() { s.search(ctx) })
	s.tidy()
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
