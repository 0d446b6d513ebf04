package listen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/listening"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/scaleset"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/logs"
)

const (
	stepTimeout = time.Minute
	// A failed step is repeated after half the time that it has been failing, within these bounds.
	firstRetry = 500 * time.Millisecond
	maxRetry   = 10 * time.Second
	// reportAfter is how long a fault that may pass is kept out of the pool's status.
	reportAfter = 30 * time.Second
	// stepEvery is how often a worker looks at its sets when nothing wakes it.
	stepEvery = 10 * time.Second
)

// errFinished ends a worker whose pool is gone and has left nothing behind.
var errFinished = errors.New("the pool's scale sets are cleaned up")

// worker keeps one pool's scale sets and their sessions as they should be. Each session has a poller.
type worker struct {
	*Listener
	// name is that of the Lease.
	name    string
	changed signal
	lease   *coordinationv1.Lease
	state   *listening.State
	// pollers are by the id of their set.
	pollers map[int64]*poller

	// groupID is where the pool belongs as of the generation groupFor.
	groupID, groupFor int64
	// movingSince is when the current set stopped taking jobs, to hand over to one with new labels.
	movingSince time.Time
	// moveFault is why the last hand-over failed.
	moveFault error
	// These space out the calls that are repeated while the current set works.
	moveAfter, dropAfter, renamedAt, groupSeenAt time.Time

	failingSince, retryAt time.Time
	problem               *v1alpha1.Problem
}

func newWorker(l *Listener, name string, state *listening.State) *worker {
	return &worker{Listener: l, name: name, state: state, changed: newSignal(), pollers: map[int64]*poller{}}
}

func (w *worker) run(ctx context.Context) {
	ctx = logs.With(ctx, "pool", w.state.Pool.String())
	if err := w.claim(ctx); err != nil {
		if !errors.Is(err, errLost) && ctx.Err() == nil {
			logging.FromContext(ctx).Warnw("cannot take the pool's Lease", "error", err)
		}
		return
	}
	defer w.leave(ctx)
	for generation := int64(0); !w.lost(); {
		pool := w.pool()
		if pool != nil && pool.Generation != generation {
			generation, w.retryAt, w.moveAfter = pool.Generation, time.Time{}, time.Time{}
		}
		if !w.Clock.Now().Before(w.retryAt) {
			if err := w.step(ctx, pool); errors.Is(err, errLost) || errors.Is(err, errFinished) {
				return
			}
		}
		w.steer(pool)
		wait := stepEvery
		if until := w.retryAt.Sub(w.Clock.Now()); until > 0 {
			wait = until
		}
		if !w.sleep(ctx, wait, w.changed) {
			return
		}
	}
}

// pool is nil if the cache has none with the worker's UID.
func (w *worker) pool() *v1alpha1.RunnerPool {
	if pool := w.cachedPool(w.state.Pool); pool != nil && pool.UID == w.state.UID {
		return pool
	}
	return nil
}

// step takes the sets one step towards what the pool wants, and stores the outcome. When all is well it calls nothing.
func (w *worker) step(life context.Context, pool *v1alpha1.RunnerPool) error {
	ctx, cancel := context.WithTimeout(life, stepTimeout)
	defer cancel()
	var err error
	if pool != nil {
		w.state.URL, w.state.Credentials = pool.Spec.GitHub.URL, pool.Spec.GitHub.Credentials
	}
	if pool == nil || listening.Drained(pool) {
		err = w.finish(ctx, pool)
		w.noteOutcome(life, err)
		return err
	}
	if err = w.collectPollers(); err == nil {
		err = w.keepSets(ctx, pool)
	}
	w.noteOutcome(life, cmp.Or(err, w.moveFault))
	if err == nil {
		w.retryAt = time.Time{}
	}
	if p := w.currentPoller(); p != nil && p.status().polledAt.Sub(w.state.PolledAt) >= listening.PollNotedEvery {
		w.state.PolledAt = p.status().polledAt.Truncate(time.Second)
	}
	stored := w.save(ctx)
	if !errors.Is(stored, errLost) {
		stored = errors.Join(stored, w.publish(ctx, pool, w.state.Status(w.problem)))
	}
	if stored != nil && !errors.Is(stored, errLost) && life.Err() == nil {
		logging.FromContext(ctx).Warnw("cannot store the scale set's state", "error", stored)
		w.retryAt = w.Clock.Now().Add(time.Second)
	}
	w.steer(pool)
	for _, p := range w.pollers {
		p.start(life, w.retryAt)
	}
	return errors.Join(err, stored)
}

// noteOutcome sets the time of the next try, and the problem that the pool's status shows.
func (w *worker) noteOutcome(ctx context.Context, err error) {
	now := w.Clock.Now()
	if err == nil || errors.Is(err, errFinished) || ctx.Err() != nil {
		// A session that opens and then fails at every poll is still failing.
		if p := w.currentPoller(); p == nil || p.status().polledAt.After(w.failingSince) || w.inUse() {
			w.failingSince, w.problem = time.Time{}, nil
		}
		return
	}
	if w.failingSince.IsZero() {
		w.failingSince = now
	}
	failingFor := now.Sub(w.failingSince)
	if w.retryAt = scaleset.RetryAt(err, now); w.retryAt.IsZero() {
		w.retryAt = now.Add(min(max(failingFor/2, firstRetry), maxRetry))
	}
	problem, certain := w.problemOf(err)
	if failingFor == 0 || w.problem != nil && w.problem.Reason != problem.Reason || w.problem == nil && failingFor >= reportAfter {
		logging.FromContext(ctx).Warnw("a call about the scale set failed", "error", err, "request", scaleset.RequestID(err))
	}
	// The first wording stays, so that a fault that goes on costs no write.
	if (certain || failingFor >= reportAfter) && (w.problem == nil || w.problem.Reason != problem.Reason) {
		w.problem = problem
	}
}

func (w *worker) inUse() bool { return w.problem != nil && w.problem.Reason == v1alpha1.ScaleSetInUse }

// problemOf also tells whether the fault is known to last.
func (w *worker) problemOf(err error) (problem *v1alpha1.Problem, certain bool) {
	if refused := github.Refused(err); refused != nil {
		return &v1alpha1.Problem{Reason: refused.Reason, Cause: refused.Message, Fix: refused.Fix}, true
	}
	if errors.Is(err, scaleset.ErrSessionConflict) {
		return &v1alpha1.Problem{
			Reason: v1alpha1.ScaleSetInUse,
			Cause:  "Another client, such as ARC's listener or a pool with the same scale set, holds the set's session",
			Fix:    "Stop that client, and this pool takes over the set and its jobs. An abandoned session ends within two minutes.",
		}, w.state.Current == nil
	}
	return &v1alpha1.Problem{
		Reason: v1alpha1.ScaleSetUnreachable, Cause: err.Error(),
		Fix: "Check that listen can reach the Broker, GitHub and its Actions hosts, such as *.actions.githubusercontent.com.",
	}, false
}

func (w *worker) publish(ctx context.Context, pool *v1alpha1.RunnerPool, status *v1alpha1.ScaleSetStatus) error {
	if equality.Semantic.DeepEqual(pool.Status.ScaleSet, status) {
		return nil
	}
	return w.Kube.ChangePoolStatus(ctx, pool, func(current *v1alpha1.RunnerPool) bool {
		differs := !equality.Semantic.DeepEqual(current.Status.ScaleSet, status)
		current.Status.ScaleSet = status
		return differs
	})
}

// finish cleans up after a pool that has drained or vanished, and then lets it go.
func (w *worker) finish(ctx context.Context, pool *v1alpha1.RunnerPool) error {
	if pool == nil {
		// The cache may lag behind the Lease.
		live, err := kube.Find(ctx, w.Kube.Pools(w.state.Pool.Namespace), w.state.Pool.Name)
		if err != nil {
			return fmt.Errorf("reading the pool: %w", err)
		} else if live != nil && live.UID == w.state.UID {
			return nil
		}
	}
	err := w.dropAllSets(ctx)
	// A pool whose credential was deleted first must not hang. Its Lease stays, and the work goes on from there.
	if pool != nil && (err == nil || github.Refused(err) != nil) {
		err = errors.Join(err, w.publish(ctx, pool, nil))
	} else if pool != nil && pool.Status.ScaleSet != nil {
		err = errors.Join(err, w.publish(ctx, pool, w.state.Status(w.problem)))
	}
	// By then GitHub has deleted the set by itself.
	const forgottenAfter = 8 * 24 * time.Hour
	if err != nil && (pool != nil || w.Clock.Since(cmp.Or(w.state.PolledAt, w.lease.CreationTimestamp.Time)) < forgottenAfter) {
		return errors.Join(err, w.save(ctx))
	}
	return cmp.Or(w.deleteLease(ctx), errFinished)
}

// leave ends the sessions, so that whoever comes next need not wait for them to time out.
func (w *worker) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	for id, p := range w.pollers {
		p.stop()
		if err := w.with(ctx, func(c *scaleset.Client) error { return c.CloseSession(ctx, id, p.session.ID) }); err != nil {
			logging.FromContext(ctx).Infow("a session is left to the next replica", "error", err)
		}
	}
}

func (w *worker) target() github.Target {
	return github.Target{Namespace: w.state.Pool.Namespace, URL: w.state.URL, Credentials: w.state.Credentials}
}

func (w *worker) with(ctx context.Context, use func(*scaleset.Client) error) error {
	return w.clients.With(ctx, w.target(), use)
}
