// Package sweep finds what events have missed, sends it as ordinary events, and prunes old records.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/metadata"
	"knative.dev/pkg/logging"

	"startline.dev/startline/functions/sweep/resync"
	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/pkg/runtime/batch"
)

const (
	// resyncTime fits two of GitHub's slowest answers in a row. Most sweeps end long before it.
	resyncTime = batch.Timeout - 2500*time.Millisecond
	parallel   = 16
	// period is how often the PingSource fires, with a margin.
	period = 70 * time.Second
)

// Sweeper handles sweep's events.
type Sweeper struct {
	*runtime.Deps
	clients  *rest.Clients
	metadata metadata.Interface
	// runs keeps sweeps, and counts of dead letters, from overlapping.
	runs        batch.Group[string]
	deadLetters atomic.Int64
}

// New makes a sweeper.
func New(in *runtime.Deps, clients *rest.Clients) (*Sweeper, error) {
	client, err := metadata.NewForConfigAndClient(in.Kube.Config, in.Kube.HTTP)
	return &Sweeper{Deps: in, clients: clients, metadata: client}, err
}

// Sweep compares the records with the cluster and with GitHub.
func (s *Sweeper) Sweep(ctx context.Context) error { return s.runs.Do(ctx, "sweep", s.sweep) }

// sweep fails only if it cannot read the records. Whatever else goes wrong waits for the next sweep:
// a retry would spend GitHub's quota again.
func (s *Sweeper) sweep(ctx context.Context) error {
	readUntil := time.Now().Add(resyncTime)
	readAt := s.Clock.Now()
	history, usageErr := s.Kube.ReadUsage(ctx, s.SystemNamespace)
	records, err := s.readRecords(ctx)
	if err != nil {
		return err
	}
	var findings resync.Findings
	var resyncing sync.WaitGroup
	resyncing.Go(func() { findings = resync.Run(ctx, s.clients, records, s.Clock.Now(), readUntil) })
	err = errors.Join(s.repair(ctx, records), s.syncBudgets(ctx, records.Pools), s.leaveDrainedNodes(ctx, records.Runners))
	if usageErr == nil {
		usageErr = s.countUsage(ctx, history, records)
	}
	histories, learnErr := s.learn(ctx, records, readAt)
	resyncing.Wait()
	records, applyErr := s.apply(ctx, records, findings)
	if err = errors.Join(err, usageErr, learnErr, findings.Err, applyErr, s.recount(ctx, records, histories), s.prune(ctx, records, findings, &history.Journal, histories)); err != nil {
		logging.FromContext(ctx).Warnw("part of a sweep failed", "error", err)
	}
	return nil
}

// CountDeadLetter counts an event that ran out of retries. What it was to do, a sweep will find.
func (s *Sweeper) CountDeadLetter(ctx context.Context) error {
	s.deadLetters.Add(1)
	return s.runs.Do(ctx, "dead letters", func(ctx context.Context) error {
		if added := s.deadLetters.Swap(0); added > 0 {
			return s.Kube.AddDeadLetters(ctx, s.SystemNamespace, added)
		}
		return nil
	})
}

// readRecords reads runners before jobs, as score does before it retires.
func (s *Sweeper) readRecords(ctx context.Context) (records record.Snapshot, err error) {
	if records.Quotas, err = s.Kube.ListQuotas(ctx, s.SystemNamespace); err != nil && !kube.Unavailable(err) {
		return records, err
	}
	if records.Pools, err = s.Kube.ListPools(ctx, s.RunnerNamespaces...); err != nil {
		return records, err
	}
	for _, namespace := range s.RunnerNamespaces {
		runners, err := s.Kube.ListRunners(ctx, namespace, v1alpha1.LabelPool)
		if err != nil {
			return records, err
		}
		records.Runners = append(records.Runners, runners...)
	}
	records.Jobs, err = s.Kube.ListJobs(ctx, s.SystemNamespace, "")
	return records, err
}

// recount wakes score only where it would change something, so that an idle install stays at zero.
func (s *Sweeper) recount(ctx context.Context, records record.Snapshot, histories plan.Histories) error {
	view, now := plan.NewIndex(records).WithHistories(histories), s.Clock.Now()
	sharing := plan.Share(view, now)
	unshared := len(sharing.Writes(true))+len(sharing.Void) > 0
	plans := map[events.Ref]*plan.Plan{}
	var ours []events.Ref
	for _, ref := range view.Names() {
		plans[ref] = new(sharing.For(view, ref, now))
		if s.serves(ref.Namespace) {
			ours = append(ours, ref)
		}
	}
	room := func(pool *placement.Pool) int { return plans[record.PoolRef(pool.RunnerPool)].Room }
	return batch.Each(ctx, parallel, ours, func(ref events.Ref) error {
		var err error
		switch p := plans[ref]; {
		case len(p.Create)+len(p.Retire)+len(p.Gone) > 0 || p.Probe != nil || p.Inspect != nil || p.StatusDiffers() || p.Unadopted() || p.Drained() || len(p.Moves(view, room)) > 0,
			unshared && p.Allowance() != nil:
			err = s.Emit(ctx, events.PoolDue, ref)
		case !p.NextAt.IsZero() && p.NextAt.Sub(now) < period:
			err = s.Emit(ctx, events.PoolTimer, events.Timer{Ref: ref, At: p.NextAt})
		}
		if err != nil {
			return fmt.Errorf("pool %s: %w", ref, err)
		}
		return nil
	})
}

func (s *Sweeper) serves(namespace string) bool {
	return slices.Contains(s.RunnerNamespaces, namespace)
}
