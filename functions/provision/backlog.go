package provision

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/batch"
	"startline.dev/startline/pkg/runtime/bus"
	"startline.dev/startline/pkg/runtime/logs"
)

const (
	parallelBacklog = 32
	// gather lets one pass serve the runners that are released together.
	gather = 100 * time.Millisecond
	// A pass over the backlog lists it, so passes keep a distance that grows with its length.
	passGap          = 500 * time.Millisecond
	passGapPerRunner = 2 * time.Millisecond
	// maxHoldBeforeWork leaves a pass the time it needs; after a longer hold the next event makes the pass.
	maxHoldBeforeWork = bus.HandlerTime - batch.Timeout
)

// RegistrationDue registers the runners that wait for a credential's budget, once it has returned.
func (p *Provisioner) RegistrationDue(ctx context.Context, due events.Registration) error {
	if err := bus.CheckName("credential", due.Credential); err != nil {
		return err
	}
	ctx = logs.About(ctx, "credential", due.Credential)
	start := p.Clock.Now()
	at, held := p.timers.Hold(ctx, due.Credential, due.At)
	if !held {
		return nil
	}
	if at.After(p.Clock.Now()) || p.Clock.Since(start) > maxHoldBeforeWork {
		return p.comeBack(ctx, due.Credential, at)
	}
	return p.backlogs.Do(ctx, due.Credential, func(ctx context.Context) error { return p.serveBacklog(ctx, due.Credential) })
}

// comeBack sees that a registration.due is under way, so that no handler waits for budget.
func (p *Provisioner) comeBack(ctx context.Context, credential string, at time.Time) error {
	return p.timers.Ensure(credential, at, func() error {
		return p.Emit(ctx, events.RegistrationDue, events.Registration{Credential: credential, At: at})
	})
}

// serveSoon sees that a pool's backlog is served when this replica has budget. The pool may be nil.
func (p *Provisioner) serveSoon(ctx context.Context, pool *v1alpha1.RunnerPool) {
	if pool == nil {
		return
	}
	var err error
	if fault := p.clients.Budget(ctx, github.TargetOf(pool)); fault == nil {
		err = p.comeBack(ctx, pool.Spec.GitHub.Credentials[0], p.Clock.Now().Add(gather))
	} else if wait, ok := errors.AsType[*github.WaitError](fault); ok {
		err = p.comeBack(ctx, wait.Credential, wait.Until)
	}
	if err != nil {
		logging.FromContext(ctx).Warnw("a backlog is left to sweep", "error", err)
	}
}

func (p *Provisioner) serveBacklog(ctx context.Context, credential string) error {
	pools, err := p.Kube.ListPools(ctx, p.RunnerNamespaces...)
	if err != nil {
		return err
	}
	pools = slices.DeleteFunc(pools, func(pool *v1alpha1.RunnerPool) bool {
		return !slices.Contains(pool.Spec.GitHub.Credentials, credential)
	})
	backlog, err := p.readBacklog(ctx, pools)
	if err != nil {
		return err
	}
	next, err := p.registerAll(ctx, takeTurns(backlog, rand.Int))
	if !next.IsZero() {
		earliest := p.Clock.Now().Add(passGap + time.Duration(len(backlog))*passGapPerRunner)
		err = errors.Join(err, p.comeBack(ctx, credential, slices.MaxFunc([]time.Time{next, earliest}, time.Time.Compare)))
	}
	return err
}

// readBacklog lists the runners of the pools that have a pod and lack only a registration that nobody is making.
func (p *Provisioner) readBacklog(ctx context.Context, pools []*v1alpha1.RunnerPool) ([]*work, error) {
	byPrefix := map[string]*v1alpha1.RunnerPool{}
	for _, pool := range pools {
		byPrefix[record.Prefix(pool)] = pool
	}
	var backlog []*work
	for _, namespace := range p.RunnerNamespaces {
		runners, err := p.Kube.ListRunners(ctx, namespace, v1alpha1.LabelPhase+"="+string(v1alpha1.RunnerRequested))
		if err != nil {
			return nil, err
		}
		waiting := map[string]*work{}
		for _, runner := range runners {
			if pool := byPrefix[runner.Prefix()]; pool != nil && !runner.Blocked() && runner.ConflictAt.IsZero() && unreserved(runner, p.Clock.Now()) {
				waiting[runner.Name] = &work{runner: runner, pool: pool}
			}
		}
		if len(waiting) == 0 {
			continue
		}
		err = kube.Each(ctx, p.Kube.Pods(namespace), v1alpha1.LabelPool, func(found *corev1.Pod) {
			if w := waiting[found.Name]; w != nil {
				if w.pod = summarise(found); w.pod.usable && w.pod.record == w.runner.UID {
					backlog = append(backlog, w)
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return backlog, nil
}

// takeTurns orders a backlog: pods that have a node first, and among those the pools take turns,
// so that a large one cannot starve another on the same credential. The pools draw lots for their
// order, because a pass may have budget for fewer runners than there are pools.
func takeTurns(backlog []*work, draw func() int) []*work {
	byAge := func(a, b *work) int { return a.runner.RequestedAt.Compare(b.runner.RequestedAt) }
	unscheduled := func(w *work) int {
		if w.pod.scheduled {
			return 0
		}
		return 1
	}
	slices.SortFunc(backlog, func(a, b *work) int { return cmp.Or(unscheduled(a)-unscheduled(b), byAge(a, b)) })
	turn, taken, lot := map[*work]int{}, map[*v1alpha1.RunnerPool]int{}, map[*v1alpha1.RunnerPool]int{}
	for _, w := range backlog {
		if taken[w.pool] == 0 {
			lot[w.pool] = draw()
		}
		turn[w] = taken[w.pool]
		taken[w.pool]++
	}
	slices.SortStableFunc(backlog, func(a, b *work) int {
		return cmp.Or(unscheduled(a)-unscheduled(b), turn[a]-turn[b], cmp.Compare(lot[a.pool], lot[b.pool]))
	})
	return backlog
}

// inWaves keeps a backlog's order: it starts no more runners at once than there is budget for, so
// that none races an earlier one for the last of it.
func (p *Provisioner) inWaves(ctx context.Context, backlog []*work, serve func(*work) error) (err error) {
	for len(backlog) > 0 {
		n := 1
		for n < len(backlog) && n < p.clients.Spare(ctx, github.TargetOf(backlog[n].pool), parallelBacklog) {
			n++
		}
		err = cmp.Or(err, batch.Each(ctx, n, backlog[:n], serve))
		backlog = backlog[n:]
	}
	return err
}

// registerAll spends the budget that there is, and gives when to go on with the rest, or zero if none is left.
func (p *Provisioner) registerAll(ctx context.Context, backlog []*work) (next time.Time, err error) {
	var mu sync.Mutex
	later := func(at time.Time) {
		mu.Lock()
		defer mu.Unlock()
		if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	deadline, _ := ctx.Deadline()
	err = p.inWaves(ctx, backlog, func(w *work) error {
		if time.Until(deadline) < registrationTime+time.Second {
			later(p.Clock.Now())
			return nil
		}
		err := p.clients.Budget(ctx, github.TargetOf(w.pool))
		if _, wait := errors.AsType[*github.WaitError](err); !wait {
			err = p.provision(logs.With(ctx, "runner", w.runner.Name), w.runner.Ref(), w.pod)
		}
		if wait, ok := errors.AsType[*github.WaitError](err); ok {
			later(wait.Until)
			return nil
		}
		if err != nil && !errors.Is(err, errReserved) {
			// The runner's own event brings the retries that see it through.
			return p.Emit(ctx, events.RunnerRequested, w.runner.Ref())
		}
		return nil
	})
	return next, err
}
