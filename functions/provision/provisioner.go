// Package provision gives a runner its pod, its registration and its Secret, in that order.
package provision

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/pkg/runtime/batch"
	"startline.dev/startline/pkg/runtime/bus"
	"startline.dev/startline/pkg/runtime/logs"
)

const (
	// A pool's pods are made in order of arrival, a few dozen at a time, so that a burst's first ones
	// are not slowed by its last.
	parallelPods = 32
	// parallelCalls is what one credential may have in flight, so that runners wait here, where pools take turns.
	parallelCalls = 64
	// parallelRegistrations lets as many again store their configs meanwhile. It bounds the configs that a crash loses.
	parallelRegistrations = 2 * parallelCalls
	// podTime covers an admission webhook that takes its default time-out of 10 s.
	podTime = bus.HandlerTime / 2
)

// Provisioner handles provision's events. Any number may run at once, but each paces itself alone.
type Provisioner struct {
	*runtime.Deps
	clients    *github.Clients
	runnersFor github.RunnersFor
	proxy      *v1alpha1.Proxy
	pools      map[string]*kube.Cache[*v1alpha1.RunnerPool, *v1alpha1.RunnerPool]

	podSlots          batch.Fair[events.Ref]
	registrationSlots batch.Fair[events.Ref]
	callSlots         batch.Fair[events.Ref]
	inFlight          singleflight.Group
	timers            *bus.Timers
	backlogs          batch.Group[string]
	checks            batch.Group[events.Ref]
	// quotaTurns has a *sync.Mutex for each namespace with a ResourceQuota that must keep room for jobs' pods.
	quotaTurns sync.Map
}

// New starts a provisioner's watch on the pools.
func New(in *runtime.Deps, clients *github.Clients, runnersFor github.RunnersFor) *Provisioner {
	p := &Provisioner{
		Deps:              in,
		clients:           clients,
		runnersFor:        runnersFor,
		proxy:             runnerpod.ProxyFromEnvironment(os.Getenv),
		pools:             map[string]*kube.Cache[*v1alpha1.RunnerPool, *v1alpha1.RunnerPool]{},
		podSlots:          batch.Fair[events.Ref]{Slots: parallelPods},
		registrationSlots: batch.Fair[events.Ref]{Slots: parallelRegistrations},
		callSlots:         batch.Fair[events.Ref]{Slots: parallelCalls},
		timers:            in.NewTimers(),
	}
	for _, namespace := range in.RunnerNamespaces {
		mirror := &kube.Cache[*v1alpha1.RunnerPool, *v1alpha1.RunnerPool]{Parse: func(pool *v1alpha1.RunnerPool) *v1alpha1.RunnerPool { return pool }}
		p.pools[namespace] = mirror
		in.Go(func(ctx context.Context) { kube.Follow(ctx, mirror, in.Kube.Pools(namespace), "") })
	}
	return p
}

// Requested takes one runner as far as GitHub's budget allows.
func (p *Provisioner) Requested(ctx context.Context, ref events.Ref) error {
	if err := bus.CheckRef(ref, p.RunnerNamespaces); err != nil {
		return err
	}
	ctx = logs.About(ctx, "runner", ref.Name)
	err := p.provision(ctx, ref, nil)
	if wait, ok := errors.AsType[*github.WaitError](err); ok {
		return p.scheduleBacklog(ctx, wait.Credential, wait.Until)
	}
	return err
}

// provision gives a *github.WaitError if the runner has its pod and waits for budget. known is its pod, if at hand.
func (p *Provisioner) provision(ctx context.Context, ref events.Ref, known *pod) error {
	_, err, _ := p.inFlight.Do(ref.String(), func() (any, error) {
		c, err := p.prepare(ctx, ref, known)
		if c == nil {
			return nil, err
		}
		return nil, p.register(logs.With(ctx, "pool", c.runner.PoolRef().String(), "credential", ""), c)
	})
	return err
}

// queueOf tells a runner's pool from others by the runner's name alone.
func queueOf(runner events.Ref) events.Ref {
	runner.Name, _ = record.SplitTicket(runner.Name)
	return runner
}

// candidate is a Requested runner that has its pod.
type candidate struct {
	runner *record.Runner
	pool   *v1alpha1.RunnerPool
	pod    *pod
	// reservedUntil is zero unless this delivery has noted a reservation in the record.
	reservedUntil time.Time
}

// prepare gives nil if there is nothing to register.
func (p *Provisioner) prepare(ctx context.Context, ref events.Ref, known *pod) (*candidate, error) {
	if known == nil {
		release, err := p.podSlots.Acquire(ctx, queueOf(ref), podTime)
		if err != nil {
			return nil, fmt.Errorf("waiting behind other runners: %w", err)
		}
		defer release()
	}
	runner, err := p.readRunner(ctx, ref, known == nil)
	if runner == nil {
		return nil, err
	}
	ctx = logs.About(ctx, "pool", runner.PoolRef().String())
	if slowToConnect(runner, p.Clock.Now()) {
		p.checkOnline(ctx, runner)
		return nil, nil
	}
	if needed, err := p.needsRegistration(ctx, runner); !needed {
		return nil, err
	}
	pool, err := p.poolOf(ctx, runner)
	switch {
	case err != nil:
		return nil, err
	case pool == nil || pool.DeletionTimestamp != nil:
		return nil, p.retire(ctx, runner, record.PoolDeleted, "")
	case known != nil:
		return &candidate{runner: runner, pool: pool, pod: known}, nil
	}
	if err := p.clients.Usable(ctx, github.TargetOf(pool)); err != nil {
		return nil, p.refused(ctx, runner, err)
	}
	made, err := p.ensurePod(ctx, pool, runner)
	if made == nil {
		return nil, err
	}
	return &candidate{runner: runner, pool: pool, pod: made}, nil
}

// readRunner is nil if there is no record: a repeated event may name a runner that is long gone. The
// API server's cache will do for a new runner, since the write before its Secret is conditional.
func (p *Provisioner) readRunner(ctx context.Context, ref events.Ref, mayBeNew bool) (*record.Runner, error) {
	if mayBeNew {
		runner, now := p.Kube.CachedRunner(ctx, ref), p.Clock.Now()
		if nextStep(runner, now) == podAndRegistration && runner.Waiting == "" && reservedForItsEvent(runner, now) {
			return runner, nil
		}
	}
	return p.Kube.FindRunner(ctx, ref)
}

// poolOf is nil if the runner's pool is gone. It asks the API server when the watch may be behind.
func (p *Provisioner) poolOf(ctx context.Context, runner *record.Runner) (*v1alpha1.RunnerPool, error) {
	if pool := p.pools[runner.Namespace].Get(runner.Pool); poolIsCurrent(pool, runner) {
		return pool, nil
	}
	if runner.Pool == "" {
		return nil, nil
	}
	pool, err := kube.Find(ctx, p.Kube.Pools(runner.Namespace), runner.Pool)
	if pool == nil || record.Prefix(pool) != runner.Prefix() {
		return nil, err
	}
	return pool, nil
}

// block notes a refusal on the record, where score sees it and has one runner at a time tried again.
func (p *Provisioner) block(ctx context.Context, runner *record.Runner, reason record.Reason, message string) error {
	return p.changeAndCount(ctx, runner, func(r *record.Runner, now time.Time) bool {
		return r.Phase == v1alpha1.RunnerRequested && r.Wait(reason, message, now)
	})
}

// changeAndCount tells score of a change, since no source reports one to a record.
func (p *Provisioner) changeAndCount(ctx context.Context, runner *record.Runner, change func(*record.Runner, time.Time) bool) error {
	var changed bool
	_, err := p.Kube.ChangeRunner(ctx, runner, func(r *record.Runner) bool {
		changed = change(r, p.Clock.Now())
		return changed
	})
	if err != nil || !changed {
		return err
	}
	return p.Emit(ctx, events.PoolDue, runner.PoolRef())
}

// refused blocks the runner if the fault is a lasting one, and else hands the fault back.
func (p *Provisioner) refused(ctx context.Context, runner *record.Runner, err error) error {
	if access, ok := errors.AsType[*github.AccessError](err); ok {
		return p.block(ctx, runner, record.Reason(access.Reason), access.Error())
	}
	if errors.As(err, new(*github.WaitError)) {
		return err
	}
	return p.failed(ctx, runner, record.RegistrationFailed, err)
}

// retire gives up on a runner that has not started. The next ticket replaces it.
func (p *Provisioner) retire(ctx context.Context, runner *record.Runner, reason record.Reason, message string) error {
	stored, err := p.Kube.ChangeRunner(ctx, runner, func(r *record.Runner) bool {
		return r.Phase == runner.Phase && r.Retire(reason, message, p.Clock.Now())
	})
	if stored == nil || !stored.Ending() {
		return err
	}
	return p.Emit(ctx, events.RunnerRetired, runner.Ref())
}

func (p *Provisioner) runnersOf(pool *v1alpha1.RunnerPool) github.Runners {
	return p.runnersFor(github.TargetOf(pool))
}

func (p *Provisioner) budget(ctx context.Context, pool *v1alpha1.RunnerPool) (int, error) {
	return p.runnersOf(pool).Budget(p.sharing(ctx, pool), github.TargetOf(pool))
}

// sharing keeps a pool's burst from spending all the budget of a credential that another pool needs too.
func (p *Provisioner) sharing(ctx context.Context, pool *v1alpha1.RunnerPool) context.Context {
	for _, cache := range p.pools {
		if slices.ContainsFunc(cache.All(), func(other *v1alpha1.RunnerPool) bool { return sharesBudget(pool, other) }) {
			return github.SharedBy(ctx, record.Prefix(pool))
		}
	}
	return ctx
}
