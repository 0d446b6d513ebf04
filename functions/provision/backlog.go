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
	// debounce lets one pass serve the runners that are released together.
	debounce = 100 * time.Millisecond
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
		return p.scheduleBacklog(ctx, due.Credential, at)
	}
	err := p.backlogs.Do(ctx, due.Credential, func(ctx context.Context) error { return p.serveBacklog(ctx, due.Credential) })
	if err != nil && !p.timers.Retry(due.Credential) {
		logging.FromContext(ctx).Warnw("part of the backlog is left to the next pass", "error", err)
		return nil
	}
	return err
}

// scheduleBacklog makes sure that a registration.due is under way, so that no handler waits for budget.
func (p *Provisioner) scheduleBacklog(ctx context.Context, credential string, at time.Time) error {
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
	if _, fault := p.budget(ctx, pool); fault == nil {
		err = p.scheduleBacklog(ctx, pool.Spec.GitHub.Credentials[0], p.Clock.Now().Add(debounce))
	} else if wait, ok := errors.AsType[*github.WaitError](fault); ok {
		err = p.scheduleBacklog(ctx, wait.Credential, wait.Until)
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
		err = errors.Join(err, p.scheduleBacklog(ctx, credential, slices.MaxFunc([]time.Time{next, earliest}, time.Time.Compare)))
	}
	return err
}

// readBacklog lists the runners of the pools that have a pod and lack only a registration that nobody is making.
func (p *Provisioner) readBacklog(ctx context.Context, pools []*v1alpha1.RunnerPool) ([]*candidate, error) {
	byPrefix := map[string]*v1alpha1.RunnerPool{}
	for _, pool := range pools {
		byPrefix[record.Prefix(pool)] = pool
	}
	var backlog []*candidate
	for _, namespace := range p.RunnerNamespaces {
		runners, err := p.Kube.ListRunners(ctx, namespace, v1alpha1.LabelPhase+"="+string(v1alpha1.RunnerRequested))
		if err != nil {
			return nil, err
		}
		waiting := map[string]*candidate{}
		for _, runner := range runners {
			if pool := byPrefix[runner.Prefix()]; pool != nil && inBacklog(runner, p.Clock.Now()) {
				waiting[runner.Name] = &candidate{runner: runner, pool: pool}
			}
		}
		if len(waiting) == 0 {
			continue
		}
		err = kube.Each(ctx, p.Kube.Pods(namespace), v1alpha1.LabelPool, func(found *corev1.Pod) {
			if c := waiting[found.Name]; c != nil {
				if c.pod = summarise(found); c.pod.usable && c.pod.record == c.runner.UID {
					backlog = append(backlog, c)
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return backlog, nil
}

// registerAll spends the budget that there is, and gives when to go on with the rest, or zero if none is left.
// It starts no more runners at once than there is budget for, so that none takes it from an earlier one.
func (p *Provisioner) registerAll(ctx context.Context, backlog []*candidate) (next time.Time, err error) {
	var mu sync.Mutex
	for deadline, _ := ctx.Deadline(); len(backlog) > 0; {
		if time.Until(deadline) < registrationTime+time.Second {
			return p.Clock.Now(), err
		}
		n := 1
		for ; n < len(backlog); n++ {
			if spare, _ := p.budget(ctx, backlog[n].pool); n >= min(spare, parallelBacklog) {
				break
			}
		}
		err = cmp.Or(err, batch.Each(ctx, n, backlog[:n], func(c *candidate) error {
			_, err := p.budget(ctx, c.pool)
			if !errors.As(err, new(*github.WaitError)) {
				err = p.provision(logs.With(ctx, "runner", c.runner.Name), c.runner.Ref(), c.pod)
			}
			if wait, ok := errors.AsType[*github.WaitError](err); ok {
				mu.Lock()
				defer mu.Unlock()
				if next.IsZero() || wait.Until.Before(next) {
					next = wait.Until
				}
			} else if err != nil && !errors.Is(err, errReserved) {
				// An event of its own gives the runner the Broker's retries.
				return p.Emit(ctx, events.RunnerRequested, c.runner.Ref())
			}
			return nil
		}))
		backlog = backlog[n:]
	}
	return next, err
}
