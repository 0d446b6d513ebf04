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
	"startline.dev/startline/pkg/github/rest"
)

// scopeSync compares one organisation, repository or enterprise with the records, through one credential.
// It reads GitHub once, however many pools share the scope.
type scopeSync struct {
	*pass
	session    *rest.Client
	checkpoint *checkpoint
	progress   *scopeProgress

	members []*knownPool
	pools   []*placement.Pool
	// open are the job records, not yet Done, that are checked here.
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
func (s *scopeSync) as(p purpose) *rest.Client { return s.session.Metered(s.checkpoint.meter(p)) }

// chooseCredential gives a pool the first of its credentials that GitHub neither refuses nor limits. If GitHub
// does not answer in time, it goes by the answer in the last sweep.
func (p *pass) chooseCredential(ctx context.Context, t *knownPool) {
	var faults []error
	for i, credential := range t.target.Credentials {
		session, err := p.clients.Open(ctx, t.target, credential)
		if err != nil {
			faults = append(faults, err)
			continue
		}
		s := p.scopeOf(ctx, session)
		t.credential = cmp.Or(t.credential, credential)
		last, decideBy := i == len(t.target.Credentials)-1, p.after(0.15)
		if last {
			decideBy = p.after(0.0125)
		}
		if !s.listedBy(decideBy) {
			if !s.progress.Refused {
				t.scope, t.credential = s, credential
				return
			} else if !last {
				continue
			}
			<-s.listed
		}
		if !github.Skippable(s.fault) {
			t.scope, t.credential = s, credential
			return
		}
		faults = append(faults, s.fault)
	}
	if t.pool != nil {
		p.reportAccess(ctx, t.pool, rest.LastChecked(t.pool), github.MostHopeful(faults))
	}
}

func (p *pass) scopeOf(ctx context.Context, session *rest.Client) *scopeSync {
	p.mu.Lock()
	defer p.mu.Unlock()
	credential, path := session.Credential(), strings.ToLower(session.Scope.Path())
	if p.checkpoints[credential] == nil {
		p.checkpoints[credential] = openCheckpoint(github.LeaseState{Credential: credential}, p.now)
	}
	c := p.checkpoints[credential]
	if c.session == nil {
		c.session = session
	}
	key := credential + " " + session.Scope.Host + " " + path
	if p.scopes[key] == nil {
		s := &scopeSync{pass: p, session: session, checkpoint: c, progress: c.scope(path), records: map[runKey][]*v1alpha1.WorkflowJob{}, listed: make(chan struct{})}
		p.scopes[key] = s
		go s.listRunners(ctx)
	}
	return p.scopes[key]
}

// usedScopes gives the scopes that pools have chosen, each with its pools and the open records that it checks.
func (p *pass) usedScopes() []*scopeSync {
	var scopes []*scopeSync
	byPool := map[string]*scopeSync{}
	for _, t := range p.known {
		s := t.scope
		if s == nil {
			continue
		}
		if s.members = append(s.members, t); len(s.members) == 1 {
			scopes = append(scopes, s)
		}
		if t.pool != nil {
			key := record.PoolRef(t.pool).String()
			s.pools, byPool[key] = append(s.pools, p.prepared[key]), s
		}
	}
	for _, job := range p.Jobs {
		// REST does not know a scale set's job by its id.
		if job.Phase() == v1alpha1.JobDone || job.Spec.ScaleSetJob != "" || !rest.ValidRepository(job.Spec.Repository) {
			continue
		}
		s := byPool[job.Status.Pool]
		for i := 0; i < len(scopes) && (s == nil || !s.covers(job)); i++ {
			s = scopes[i]
		}
		if s != nil && s.covers(job) {
			key := runKey{strings.ToLower(job.Spec.Repository), job.Spec.RunID}
			s.open, s.records[key] = append(s.open, job), append(s.records[key], job)
		}
	}
	return scopes
}

func (s *scopeSync) covers(job *v1alpha1.WorkflowJob) bool {
	return len(s.pools) > 0 && s.session.Scope.Host == job.Spec.Host &&
		slices.ContainsFunc(s.pools, func(pool *placement.Pool) bool { return pool.InScope(&job.Spec) })
}

// listRunners goes on where the last sweep stopped, so that a fleet too large for one sweep is still seen whole.
func (s *scopeSync) listRunners(ctx context.Context) {
	defer close(s.listed)
	first := max(s.progress.RunnerPage, 1)
	for number := first; ; number++ {
		runners, page, err := s.as(listingRunners).Runners(ctx, number)
		if err != nil {
			if s.progress.RunnerPage = number; number == first {
				s.fault = err
			}
			if !github.Skippable(err) {
				s.pass.fail(ctx, "listing the runners of "+s.session.Scope.Path(), err)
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
func (s *scopeSync) listedBy(at time.Time) bool {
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

// compare reads the scope. Its three parts run side by side, so that none waits for GitHub's answers to another.
func (s *scopeSync) compare(ctx context.Context) {
	runners := func() {
		<-s.listed
		for _, pool := range s.pools {
			if github.Skippable(s.fault) && len(pool.Spec.GitHub.Credentials) == 1 {
				s.reportAccess(ctx, pool.RunnerPool, rest.LastChecked(pool.RunnerPool), s.fault)
			}
		}
		together(func() { s.compareRegistrations(ctx) }, func() { s.checkAccess(ctx) })
	}
	if !s.takesWebhooks() && !slices.ContainsFunc(s.pools, s.mayOverlook) {
		runners()
		return
	}
	if s.progress.CatalogAt.IsZero() {
		s.progress.CatalogAt = s.now
	}
	s.trackRecords()
	deliveries := func() {
		if s.takesWebhooks() {
			s.readDeliveries(ctx)
		}
	}
	together(runners, deliveries, func() { s.search(ctx) })
	s.tidy()
}

// takesWebhooks is false if only scale sets use the scope.
func (s *scopeSync) takesWebhooks() bool {
	return slices.ContainsFunc(s.pools, (*placement.Pool).TakesWebhooks)
}

// fail notes an error of the search, but no refusal where only scale sets are served: their credential need not see jobs.
func (s *scopeSync) fail(ctx context.Context, doing string, err error) {
	if !github.Unavailable(err) || s.takesWebhooks() {
		s.pass.fail(ctx, doing, err)
	}
}

// compareRegistrations looks only at names that the scope's own pools issued.
func (s *scopeSync) compareRegistrations(ctx context.Context) {
	members := map[string]*knownPool{}
	for _, t := range s.members {
		members[t.prefix], t.cleared = t, s.complete
	}
	listed := map[int64]bool{}
	for _, registration := range s.registered {
		prefix, _ := record.SplitTicket(registration.Name)
		t := members[prefix]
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
		if watchesRegistration(runner) && runner.GitHubID != 0 && members[runner.Prefix()] != nil && !listed[runner.GitHubID] && s.now.Sub(runner.RegisteredAt) > lag {
			missing = append(missing, runner)
		}
	}
	each(shuffled(missing), callsAtOnce, func(runner *record.Runner) { s.confirmUnlisted(ctx, runner) })
}

// watchesRegistration is true for a scale set's busy runner too: if the entry about its job's end is lost, only the
// end of its registration shows that.
func watchesRegistration(r *record.Runner) bool {
	return r.Phase == v1alpha1.RunnerStarting || r.Phase == v1alpha1.RunnerIdle || r.Phase == v1alpha1.RunnerBusy && r.ScaleSetID != 0 && !r.Deregistered
}

// confirmUnlisted asks for the runner itself, because pages shift while they are read.
func (s *scopeSync) confirmUnlisted(ctx context.Context, runner *record.Runner) {
	var found *github.Runner
	if runner.UnlistedAt.IsZero() {
		var err error
		if found, err = s.as(readingJobs).Runner(ctx, runner.GitHubID); err != nil {
			s.pass.fail(ctx, "reading runner "+runner.Name, err)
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
