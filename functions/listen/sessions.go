package listen

import (
	"context"
	"errors"
	"time"

	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/demand"
	"startline.dev/startline/pkg/core/listening"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github/scaleset"
)

func (w *worker) currentPoller() *poller {
	if w.state.Current == nil {
		return nil
	}
	return w.pollers[w.state.Current.ID]
}

// open gives a set a session and a poller, unless it has them.
func (w *worker) open(ctx context.Context, set *listening.Set) error {
	if w.pollers[set.ID] != nil {
		return nil
	}
	return w.with(ctx, func(c *scaleset.Client) error {
		session, err := c.ReplaceSession(ctx, set.ID, set.Session, "startline/"+w.state.Pool.String())
		if err != nil {
			return err
		}
		logging.FromContext(ctx).Infow("listening to a scale set", "name", set.Name, "id", set.ID)
		set.Session, w.pollers[set.ID] = session.ID, newPoller(w.Listener, session, w.changed)
		return nil
	})
}

// abandonedFor outlasts a session that nobody uses. One that blocks for longer is another client's, as are its jobs.
const abandonedFor = 2 * time.Minute

// sendSetStatistics keeps runners coming while an abandoned session blocks the queue. Reading the set needs no session.
func (w *worker) sendSetStatistics(ctx context.Context, pool *v1alpha1.RunnerPool, id int64) error {
	if !w.failingSince.IsZero() && w.Clock.Since(w.failingSince) > abandonedFor {
		return nil
	}
	return w.with(ctx, func(c *scaleset.Client) error {
		set, err := c.GetSet(ctx, id)
		if err != nil || set.Statistics == nil || demand.Agrees(&pool.Status, id, *set.Statistics) {
			return err
		}
		return w.Emit(ctx, events.ScaleSetMessage, events.Message{Ref: w.state.Pool, ScaleSetID: id, At: w.Clock.Now(), Statistics: set.Statistics})
	})
}

// collectPollers gives the fault of a poller that has stopped since the last step. The next step starts it again,
// with a new session if it needs one.
func (w *worker) collectPollers() error {
	var faults error
	for id, p := range w.pollers {
		err := p.takeFault()
		if errors.Is(err, scaleset.ErrSessionGone) {
			delete(w.pollers, id)
		}
		faults = errors.Join(faults, err)
	}
	return faults
}

// steer tells each poller what to announce. Only the current set takes jobs, and only while it has the pool's labels
// and runner group.
func (w *worker) steer(pool *v1alpha1.RunnerPool) {
	if pool == nil {
		return
	}
	for _, p := range w.pollers {
		orders := orders{pool: pool, target: w.target(), current: p == w.currentPoller(), closing: true}
		if orders.current && w.movingSince.IsZero() {
			orders.closing = false
			if w.groupFor == pool.Generation && w.groupID == w.state.Current.GroupID {
				orders.capacity = listening.Capacity(pool)
			}
		}
		p.steer(orders)
	}
}
