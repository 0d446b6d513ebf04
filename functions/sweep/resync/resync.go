// Package resync is the half of sweep that reads GitHub. It compares what it finds with the cluster's
// records, within a share of each credential's quota, and writes nothing but the credentials' Leases.
package resync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/clock"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
)

const (
	// lag is how far the REST API and the webhooks may trail each other before one of them is wrong.
	lag = 30 * time.Second
	// defaultTime is for a context with no deadline.
	defaultTime = 15 * time.Second
	sitesAtOnce = 16
	callsAtOnce = 8
	maxErrors   = 10
)

// Snapshot is the cluster's records at the start of a sweep. They are not changed.
type Snapshot struct {
	Pools   []*v1alpha1.RunnerPool
	Runners []*record.Runner
	Jobs    []*v1alpha1.WorkflowJob
}

// Findings are where GitHub differs from a Snapshot. What is not in them may just not have been read.
type Findings struct {
	// JobUpdate are emitted as ordinary events, after Retract.
	JobUpdate []record.JobUpdate
	// Retract are records that GitHub contradicts, to be deleted.
	Retract []*v1alpha1.WorkflowJob
	// Access lacks the pools that could not be checked this time.
	Access map[events.Ref]*v1alpha1.Access
	// Registrations are those of this install that were listed, by name.
	Registrations map[string]github.Runner
	// Unlisted are Starting or Idle runners that GitHub no longer knows.
	Unlisted []*record.Runner
	// Orphans are registrations of this install whose record is missing or Finished.
	Orphans []events.Ref
	// Err is what failed. Running out of time or budget is no failure, and the rest is valid either way.
	Err error
}

// Surveyor runs one survey at a time. Whatever must outlive it is in the Leases.
type Surveyor struct {
	clients *github.Clients
	clock   clock.Clock
	busy    chan struct{}
}

// New makes a Surveyor.
func New(clients *github.Clients, clock clock.Clock) *Surveyor {
	return &Surveyor{clients: clients, clock: clock, busy: make(chan struct{}, 1)}
}

// Run surveys GitHub, and returns what it has at ctx's deadline.
func (s *Surveyor) Run(ctx context.Context, snapshot Snapshot) Findings {
	select {
	case s.busy <- struct{}{}:
		defer func() { <-s.busy }()
	case <-ctx.Done():
		return Findings{Err: ctx.Err()}
	}
	leases, err := s.clients.Leases(ctx)
	if err != nil {
		return Findings{Err: err}
	}
	w := newSweep(s.clients, newView(snapshot, s.clock.Now()), leases)
	deadline, bounded := ctx.Deadline()
	if !bounded {
		deadline = time.Now().Add(defaultTime)
	}
	reading, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	w.began, w.deadline = time.Now(), deadline
	var removing sync.WaitGroup
	removing.Go(func() {
		w.fail(reading, "removing runner groups", s.clients.RemoveUnusedGroups(reading, leases, snapshot.Pools))
	})
	w.read(reading)
	removing.Wait()
	w.save(ctx)
	w.findings.Err = errors.Join(w.errors...)
	return w.findings
}

// sweep is one Run.
type sweep struct {
	*view
	clients *github.Clients
	tenants []*tenant
	// began and deadline are real times.
	began, deadline time.Time

	mu        sync.Mutex
	ledgers   map[string]*ledger
	sites     map[string]*site
	retracted map[string]bool
	announced map[string]bool
	findings  Findings
	errors    []error
}

func newSweep(clients *github.Clients, view *view, leases []github.LeaseState) *sweep {
	w := &sweep{
		view: view, clients: clients, tenants: tenantsOf(view.Snapshot, leases),
		ledgers: map[string]*ledger{}, sites: map[string]*site{}, retracted: map[string]bool{}, announced: map[string]bool{},
		findings: Findings{Access: map[events.Ref]*v1alpha1.Access{}, Registrations: map[string]github.Runner{}},
	}
	for _, lease := range leases {
		w.ledgers[lease.Credential] = openLedger(lease, view.now)
	}
	for _, t := range w.tenants {
		w.prefixes[t.prefix] = true
	}
	return w
}

// read takes scopes in random order, so that none is always the one for which budget or time runs out.
func (w *sweep) read(ctx context.Context) {
	each(shuffled(w.tenants), sitesAtOnce, func(t *tenant) { w.house(ctx, t) })
	each(shuffled(w.inhabited()), sitesAtOnce, func(s *site) { s.compare(ctx) })
	for _, s := range w.sites {
		if <-s.listed; s.fault == nil || github.Skippable(s.fault) {
			s.progress.Refused = s.fault != nil
		}
		if len(s.pools) > 0 {
			s.ledger.behind = max(s.ledger.behind, s.behind())
		}
	}
}

// after gives the time at which a share of the sweep's time has passed.
func (w *sweep) after(share float64) time.Time {
	return w.began.Add(time.Duration(share * float64(w.deadline.Sub(w.began))))
}

func (w *sweep) save(ctx context.Context) {
	each(slices.Collect(maps.Values(w.ledgers)), callsAtOnce, func(l *ledger) {
		pools := remember(l.lease.Credential, l.lease.Pools, w.tenants, w.now)
		if l.session == nil && slices.Equal(pools, l.lease.Pools) {
			return
		}
		if err := w.clients.UpdateLease(ctx, l.lease.Credential, func(state *github.LeaseState) { l.writeTo(state, pools) }); err != nil {
			w.fail(context.WithoutCancel(ctx), "saving the Lease of "+l.lease.Credential, err)
		}
	})
}

// fail notes an error, unless it only says that time or budget ran out.
func (w *sweep) fail(ctx context.Context, doing string, err error) {
	if err == nil || ctx.Err() != nil || errors.Is(err, errNoBudget) || errors.As(err, new(*github.WaitError)) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.errors) < maxErrors {
		w.errors = append(w.errors, fmt.Errorf("%s: %w", doing, err))
	}
}

func (w *sweep) report(add func(*Findings)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	add(&w.findings)
}

// conclude reports a verdict, once for a job that is seen more than once.
func (w *sweep) conclude(v verdict) {
	w.report(func(f *Findings) {
		if v.retract != nil && !w.retracted[v.name] {
			w.retracted[v.name], f.Retract = true, append(f.Retract, v.retract)
		}
		if v.news != nil && !w.announced[v.name] {
			w.announced[v.name], f.JobUpdate = true, append(f.JobUpdate, *v.news)
		}
	})
}

// together returns once all steps have.
func together(steps ...func()) { each(steps, len(steps), func(step func()) { step() }) }

// each starts the items in order.
func each[T any](items []T, atOnce int, do func(T)) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, item := range items {
		group.Go(func() error {
			do(item)
			return nil
		})
	}
	_ = group.Wait()
}

func shuffled[T any](items []T) []T {
	items = slices.Clone(items)
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}
