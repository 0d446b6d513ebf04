package listen

import (
	"context"
	"errors"
	"slices"
	"time"

	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/listening"
	"startline.dev/startline/pkg/github/scaleset"
)

const (
	// handOverTime bounds the wait for a set's waiting jobs to start. By then GitHub takes them back and assigns them anew.
	handOverTime = 5 * time.Minute
	// handOverRetry is the pause after a failed hand-over, in which the old set takes jobs again.
	handOverRetry = time.Minute
	// renameRetry is long because an adopted set may keep the plain name for days.
	renameRetry = time.Hour
	groupCheck  = time.Minute
)

// keepSets gives the pool one set with its name, labels and runner group, and lets go of earlier ones.
func (w *worker) keepSets(ctx context.Context, pool *v1alpha1.RunnerPool) error {
	// A set that exists is listened to even while the pool's group cannot be found.
	groupErr := w.findGroup(ctx, pool)
	if set := w.state.Current; set != nil {
		if err := w.open(ctx, set); errors.Is(err, scaleset.ErrSetNotFound) {
			logging.FromContext(ctx).Warnw("the scale set has vanished from GitHub", "name", set.Name, "id", set.ID)
			w.state.Current, w.movingSince, w.moveFault = nil, time.Time{}, nil
		} else if errors.Is(err, scaleset.ErrSessionConflict) {
			return errors.Join(err, w.sendSetStatistics(ctx, pool, set.ID))
		} else if err != nil {
			return err
		}
	}
	var err error
	switch {
	case groupErr != nil || w.groupFor != pool.Generation || pool.DeletionTimestamp != nil:
	case w.state.Current == nil:
		err = w.takeSet(ctx, pool)
	default:
		err = errors.Join(w.place(ctx, pool), w.followLabels(ctx, pool))
	}
	w.drainSets(ctx, pool)
	return errors.Join(groupErr, err)
}

// findGroup leaves groupFor behind until provision has checked the group that confines the pool, and made it.
func (w *worker) findGroup(ctx context.Context, pool *v1alpha1.RunnerPool) error {
	confined, set := len(pool.Spec.Repositories) > 0, w.state.Current
	if access := pool.Status.Access; confined && (access == nil || access.ObservedGeneration != pool.Generation || access.Reason != "") {
		w.groupFor = 0
		return nil
	}
	return w.with(ctx, func(c *scaleset.Client) error {
		// Someone may have moved the set, or deleted its group, and so opened it to other repositories.
		if confined && set != nil && w.Clock.Since(w.groupSeenAt) >= groupCheck {
			if found, err := c.GetSet(ctx, set.ID); err == nil {
				set.GroupID = found.GroupID
			}
			w.groupSeenAt = w.Clock.Now()
		}
		if w.groupFor == pool.Generation && set != nil && set.GroupID == w.groupID {
			return nil
		}
		id, err := c.GroupID(ctx, pool)
		if err == nil {
			w.groupID, w.groupFor = id, pool.Generation
		}
		return err
	})
}

// takeSet adopts the set of the pool's name, or makes it. Another client's set is the pool's only with its session.
func (w *worker) takeSet(ctx context.Context, pool *v1alpha1.RunnerPool) error {
	name := pool.ScaleSetName()
	if i := slices.IndexFunc(w.state.Draining, func(set *listening.Set) bool { return set.Name == name }); i >= 0 {
		name = listening.SuccessorName(pool, w.state.Draining[i].ID)
	}
	set, err := w.findOrCreate(ctx, pool, name)
	if err != nil {
		return err
	}
	if err = w.open(ctx, set); err == nil || set.Created {
		w.state.Current = set
		w.changed.send()
	}
	return err
}

// findOrCreate stores its intention before it makes a set. The caller puts the result in the state.
func (w *worker) findOrCreate(ctx context.Context, pool *v1alpha1.RunnerPool, name string) (*listening.Set, error) {
	wanted := listening.Set{Name: name, GroupID: w.groupID, Labels: listening.LabelsKey(pool), Created: true}
	if earlier := w.state.Creating; earlier != nil && (earlier.Name != name || earlier.GroupID != w.groupID) {
		if err := w.settleCreation(ctx); err != nil {
			return nil, err
		}
	}
	var found *scaleset.Set
	err := w.with(ctx, func(c *scaleset.Client) (err error) {
		if found, err = c.FindSet(ctx, w.groupID, name); found != nil || err != nil {
			return err
		}
		first := w.state.Creating == nil
		w.state.Creating = &wanted
		if err := w.save(ctx); err != nil {
			return err
		}
		found, err = c.CreateSet(ctx, scaleset.Set{Name: name, GroupID: w.groupID, Labels: listening.Labels(pool)})
		if first && errors.Is(err, scaleset.ErrSetExists) {
			w.state.Creating = nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	set, complete := wanted, listening.Covers(found.Labels, pool)
	if made := w.state.Creating; made != nil {
		logging.FromContext(ctx).Infow("made a scale set", "name", name, "id", found.ID)
		set, set.Dropped = *made, !complete && made.Labels == wanted.Labels
	} else if set.Created = false; !complete {
		set.Labels = ""
	}
	set.ID, w.state.Creating = found.ID, nil
	return &set, nil
}

// settleCreation finds out whether a creation that is no longer wanted took effect, so that its set is deleted.
func (w *worker) settleCreation(ctx context.Context) error {
	set := w.state.Creating
	return w.with(ctx, func(c *scaleset.Client) error {
		found, err := c.FindSet(ctx, set.GroupID, set.Name)
		if err != nil {
			return err
		}
		if w.state.Creating = nil; found != nil {
			set.ID, w.state.Draining = found.ID, append(w.state.Draining, set)
		}
		return nil
	})
}

// place moves the current set to the pool's runner group, and gives it the plain name once that is free.
func (w *worker) place(ctx context.Context, pool *v1alpha1.RunnerPool) error {
	set := w.state.Current
	move := func(name string) error {
		err := w.with(ctx, func(c *scaleset.Client) error {
			_, err := c.MoveSet(ctx, set.ID, w.groupID, name)
			return err
		})
		if err == nil {
			set.Name, set.GroupID = name, w.groupID
		}
		return err
	}
	if set.GroupID != w.groupID {
		return move(set.Name)
	}
	if set.Name != pool.ScaleSetName() && len(w.state.Draining) == 0 && w.Clock.Since(w.renamedAt) >= renameRetry {
		w.renamedAt = w.Clock.Now()
		if err := move(pool.ScaleSetName()); err != nil {
			logging.FromContext(ctx).Infow("the scale set keeps its suffix, which changes nothing for jobs", "name", set.Name, "error", err)
		}
	}
	return nil
}

// followLabels hands over to a new set when the pool's labels change. The old set first takes no more jobs until
// those that wait in it have started, since they may not fit the new one. Jobs that come meanwhile wait at GitHub.
func (w *worker) followLabels(ctx context.Context, pool *v1alpha1.RunnerPool) error {
	old, now := w.state.Current, w.Clock.Now()
	switch {
	case old.Labels == listening.LabelsKey(pool):
		w.movingSince, w.moveFault = time.Time{}, nil
		return nil
	case old.Dropped && len(listening.Labels(pool)) == 1:
		old.Labels, old.Dropped, w.movingSince = listening.LabelsKey(pool), false, time.Time{}
		return nil
	case now.Before(w.moveAfter):
		return nil
	case w.movingSince.IsZero():
		w.movingSince = now
		return nil
	}
	if s := w.currentPoller().status(); (!s.closed || listening.Waiting(pool, s.statistics) > 0) && now.Sub(w.movingSince) < handOverTime {
		return nil
	}
	set, err := w.findOrCreate(ctx, pool, listening.SuccessorName(pool, old.ID))
	if w.movingSince, w.moveFault, w.renamedAt = (time.Time{}), err, (time.Time{}); err != nil {
		w.moveAfter = now.Add(handOverRetry)
		return nil
	}
	w.changed.send()
	if set.Dropped {
		// This server gives a set only its name as a label, and the new set's name is not one that jobs ask for.
		old.Labels, old.Dropped, w.state.Draining = set.Labels, len(listening.Labels(pool)) > 1, append(w.state.Draining, set)
		return nil
	}
	w.state.Current, w.state.Draining = set, append(w.state.Draining, old)
	return w.open(ctx, set)
}

// drainSets lets go of each earlier set once no job runs in it. A fault here never holds up the current set.
func (w *worker) drainSets(ctx context.Context, pool *v1alpha1.RunnerPool) {
	w.state.Draining = slices.DeleteFunc(w.state.Draining, func(set *listening.Set) bool {
		if p := w.pollers[set.ID]; p != nil && p.status().statistics.RunningJobs > 0 && pool.Status.Busy > 0 {
			return false
		}
		if w.Clock.Now().Before(w.dropAfter) {
			return false
		}
		err := w.dropSet(ctx, set)
		if err != nil {
			w.dropAfter = w.Clock.Now().Add(stepEvery)
			logging.FromContext(ctx).Infow("an earlier scale set stays for now", "id", set.ID, "error", err)
		}
		return err == nil
	})
}

// dropSet ends a set's session, and deletes the set if startline made it. GitHub refuses that while a job runs in it,
// and otherwise gives its waiting jobs back to its own queue.
func (w *worker) dropSet(ctx context.Context, set *listening.Set) error {
	if p := w.pollers[set.ID]; p != nil {
		p.stop()
		delete(w.pollers, set.ID)
	}
	if set.Session != "" {
		// A session that cannot be ended times out.
		if err := w.with(ctx, func(c *scaleset.Client) error { return c.CloseSession(ctx, set.ID, set.Session) }); err != nil {
			logging.FromContext(ctx).Infow("a session is left to time out", "error", err)
		}
		set.Session = ""
	}
	if !set.Created {
		return nil
	}
	err := w.with(ctx, func(c *scaleset.Client) error { return c.DeleteSet(ctx, set.ID) })
	if err == nil {
		logging.FromContext(ctx).Infow("deleted a scale set", "name", set.Name, "id", set.ID)
	}
	return err
}

func (w *worker) dropAllSets(ctx context.Context) (faults error) {
	if w.state.Creating != nil {
		faults = w.settleCreation(ctx)
	}
	if set := w.state.Current; set != nil {
		w.state.Current, w.state.Draining = nil, append(w.state.Draining, set)
	}
	w.state.Draining = slices.DeleteFunc(w.state.Draining, func(set *listening.Set) bool {
		err := w.dropSet(ctx, set)
		faults = errors.Join(faults, err)
		return err == nil
	})
	return faults
}
