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

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
)

const (
	// lag is how far the REST API and the webhooks may trail each other before one of them is wrong.
	lag          = 30 * time.Second
	scopesAtOnce = 16
	callsAtOnce  = 8
	maxErrors    = 10
)

// Findings are where GitHub differs from a Snapshot. What is not in them may just not have been read.
type Findings struct {
	// Updates are sent to score, after the records in Retract are deleted.
	Updates []record.JobUpdate
	// Retract are records that GitHub contradicts, to be deleted.
	Retract []*v1alpha1.WorkflowJob
	// Overlooked are sent to score too. They hold the queued jobs of which GitHub has not told a scale set.
	Overlooked map[events.Ref]events.Message
	// Access lacks the pools that could not be checked this time.
	Access map[events.Ref]*v1alpha1.Access
	// Registrations are those of this install that were listed, by name.
	Registrations map[string]github.Runner
	// Unlisted are runners that GitHub no longer knows: Starting or Idle ones, and Busy ones of a scale set.
	Unlisted []*record.Runner
	// Orphans are registrations of this install whose record is missing or Finished.
	Orphans []events.Ref
	// Err is what failed. Running out of time or budget is no failure, and the rest is valid either way.
	Err error
}

// Run compares the records with GitHub, and returns what it has found by the deadline, which is a real time.
// Whatever must outlive it is in the Leases.
func Run(ctx context.Context, clients *rest.Clients, snapshot record.Snapshot, now, deadline time.Time) Findings {
	reading, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	leases, err := clients.Leases(reading)
	if err != nil {
		return Findings{Err: err}
	}
	p := &pass{
		index: newIndex(snapshot, now), clients: clients, known: knownPools(snapshot, leases), began: time.Now(), deadline: deadline,
		checkpoints: map[string]*checkpoint{}, scopes: map[string]*scopeSync{}, retracted: map[string]bool{}, announced: map[string]bool{},
		findings: Findings{Access: map[events.Ref]*v1alpha1.Access{}, Registrations: map[string]github.Runner{}, Overlooked: map[events.Ref]events.Message{}},
	}
	for _, lease := range leases {
		p.checkpoints[lease.Credential] = openCheckpoint(lease, now)
	}
	for _, t := range p.known {
		p.prefixes[t.prefix] = true
	}
	together(
		func() {
			p.fail(reading, "removing runner groups", clients.RemoveUnusedGroups(reading, leases, snapshot.Pools))
		},
		func() { p.read(reading) },
	)
	p.save(ctx)
	p.findings.Err = errors.Join(p.errors...)
	return p.findings
}

// pass is the state of one Run.
type pass struct {
	*index
	clients *rest.Clients
	known   []*knownPool
	// began and deadline are real times.
	began, deadline time.Time

	mu          sync.Mutex
	checkpoints map[string]*checkpoint
	scopes      map[string]*scopeSync
	retracted   map[string]bool
	announced   map[string]bool
	findings    Findings
	errors      []error
}

// read takes scopes in random order, so that none is always the one for which budget or time runs out.
func (p *pass) read(ctx context.Context) {
	each(shuffled(p.known), scopesAtOnce, func(t *knownPool) { p.chooseCredential(ctx, t) })
	each(shuffled(p.usedScopes()), scopesAtOnce, func(s *scopeSync) { s.compare(ctx) })
	for _, s := range p.scopes {
		if <-s.listed; s.fault == nil || github.Skippable(s.fault) {
			s.progress.Refused = s.fault != nil
		}
		if s.takesWebhooks() {
			s.checkpoint.behind = max(s.checkpoint.behind, s.behind())
		}
	}
}

// after gives the time at which a share of the sweep's time has passed.
func (p *pass) after(share float64) time.Time {
	return p.began.Add(time.Duration(share * float64(p.deadline.Sub(p.began))))
}

func (p *pass) save(ctx context.Context) {
	each(slices.Collect(maps.Values(p.checkpoints)), callsAtOnce, func(c *checkpoint) {
		pools := remember(c.lease.Credential, c.lease.Pools, p.known, p.now)
		if c.session == nil && slices.Equal(pools, c.lease.Pools) {
			return
		}
		if err := p.clients.UpdateLease(ctx, c.lease.Credential, func(state *github.LeaseState) { c.writeTo(state, pools) }); err != nil {
			p.fail(context.WithoutCancel(ctx), "saving the Lease of "+c.lease.Credential, err)
		}
	})
}

// fail notes an error, unless it only says that time or budget ran out.
func (p *pass) fail(ctx context.Context, doing string, err error) {
	if err == nil || ctx.Err() != nil || errors.Is(err, errNoBudget) || errors.As(err, new(*github.WaitError)) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.errors) < maxErrors {
		p.errors = append(p.errors, fmt.Errorf("%s: %w", doing, err))
	}
}

func (p *pass) report(add func(*Findings)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	add(&p.findings)
}

// conclude adds a correction to the findings, once even if the job was seen twice.
func (p *pass) conclude(v correction) {
	p.report(func(f *Findings) {
		if v.retract != nil && !p.retracted[v.name] {
			p.retracted[v.name], f.Retract = true, append(f.Retract, v.retract)
		}
		if v.news != nil && !p.announced[v.name] {
			p.announced[v.name], f.Updates = true, append(f.Updates, *v.news)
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
