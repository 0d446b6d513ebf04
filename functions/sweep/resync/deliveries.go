package resync

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
)

const (
	// hooksInterval is how often hooks are looked for when that cannot be free, as after a refusal.
	hooksInterval    = 15 * time.Minute
	maxHooks         = 5
	maxDeliveryPages = 10
	maxFailed        = 300
	// maxPayloadsAtOnce lets a slow GitHub answer for a few minutes of failures in one sweep.
	maxPayloadsAtOnce = 32
	// maxDeliveryAge bounds the first look at a hook.
	maxDeliveryAge = time.Hour
	// payloadLifetime is how long a payload is believed without GitHub's word. After it, the job may have
	// ended, and its record been pruned.
	payloadLifetime = 15 * time.Minute
)

// hook is how far a webhook's deliveries have been read.
type hook struct {
	ID int64 `json:"id,omitempty"`
	// Owner is the path of the hook's owner, if that is not the scope.
	Owner string `json:"owner,omitempty"`
	// Last is the newest delivery that has been listed.
	Last int64 `json:"last,omitempty"`
	// Gap holds the ids between which a listing was cut short, or zeros.
	Gap [2]int64 `json:"gap,omitzero"`
	// Failed are the deliveries whose payloads are still to be read, newest first.
	Failed    []failedDelivery `json:"failed,omitempty"`
	RefusedAt time.Time        `json:"refusedAt,omitzero"`
}

type failedDelivery struct {
	ID int64 `json:"id"`
	At unix  `json:"at"`
}

// readDeliveries makes up for the queued webhooks that GitHub failed to deliver. A lost start or end needs
// no such search, since the job has a record.
func (s *scopeSync) readDeliveries(ctx context.Context) {
	readAll := func(hooks []hook) {
		each(hooks, maxHooks, func(h hook) {
			s.readHook(ctx, rest.HookPath(cmp.Or(h.Owner, s.session.Scope.Path()), h.ID), &h)
			s.locked(func() { s.progress.Hooks = append(s.progress.Hooks, h) })
		})
	}
	known := s.progress.Hooks
	s.progress.Hooks = nil
	var found []hook
	var listed bool
	together(
		func() {
			if s.session.IsApp() {
				s.checkpoint.appHook.Do(func() { s.readHook(ctx, rest.AppHook, &s.checkpoint.AppHook) })
			}
		},
		func() { readAll(known) },
		func() {
			found, listed = s.findHooks(ctx)
			readAll(slices.DeleteFunc(slices.Clone(found), func(h hook) bool { return h.among(known) }))
		},
	)
	s.progress.Hooks = slices.DeleteFunc(s.progress.Hooks, func(h hook) bool { return listed && !h.among(found) })
}

func (h hook) among(hooks []hook) bool {
	return slices.ContainsFunc(hooks, func(other hook) bool { return other.ID == h.ID })
}

// findHooks tells whether it has listed all hooks that it may see.
func (s *scopeSync) findHooks(ctx context.Context) (found []hook, listed bool) {
	owners := s.session.HookOwners()
	free := len(owners) > 0 && s.session.HooksCached(owners[0]) && !s.progress.HooksRefused
	if s.now.Sub(s.progress.HooksAt) < hooksInterval && !free {
		return nil, false
	}
	refused := false
	for _, owner := range owners {
		ids, err := s.as(readingDeliveries).JobHookIDs(ctx, owner)
		if !answered(err) {
			s.fail(ctx, "listing the webhooks of "+owner, err)
			return found, false
		}
		refused = refused || err != nil
		for _, id := range ids[:min(len(ids), maxHooks-len(found))] {
			found = append(found, hook{ID: id, Owner: strings.TrimPrefix(owner, s.session.Scope.Path())})
		}
	}
	s.progress.HooksAt, s.progress.HooksRefused = s.now, refused
	return found, true
}

func (s *scopeSync) readHook(ctx context.Context, path string, h *hook) {
	if s.now.Sub(h.RefusedAt) < hooksInterval {
		return
	}
	var fresh, left []failedDelivery
	var err error
	together(
		func() { fresh, err = s.listFailed(ctx, path, h) },
		func() { left = s.recoverJobs(ctx, path, h.Failed) },
	)
	h.Failed = slices.Concat(s.recoverJobs(ctx, path, fresh), left)
	h.Failed = slices.DeleteFunc(h.Failed[:min(len(h.Failed), maxFailed)], func(d failedDelivery) bool { return s.now.Sub(d.At.time()) > maxDeliveryAge })
	if github.Unavailable(err) {
		h.RefusedAt, h.Failed = s.now, nil
	} else {
		s.fail(ctx, "reading the deliveries of "+path, err)
	}
}

// listFailed gives the failures among the new deliveries. It goes by each one's code, since GitHub's filter
// for failures may miss time-outs. That filter serves only to close a gap, when deliveries are too many.
func (s *scopeSync) listFailed(ctx context.Context, path string, h *hook) (failed []failedDelivery, err error) {
	// list reads the deliveries between two ids, and gives the oldest that it saw if it did not get to the end.
	list := func(onlyFailures bool, after, before int64) (stoppedAt int64, err error) {
		cursor := ""
		for range maxDeliveryPages {
			var page []rest.Delivery
			page, cursor, err = s.as(readingDeliveries).Deliveries(ctx, path, onlyFailures, cursor)
			for _, d := range page {
				if d.ID <= after || s.now.Sub(d.At) > maxDeliveryAge {
					return 0, nil
				}
				if stoppedAt = d.ID; !onlyFailures {
					h.Last = max(h.Last, d.ID)
				}
				if d.LostJob() && (before == 0 || d.ID < before) {
					failed = append(failed, failedDelivery{d.ID, unix(d.At.Unix())})
				}
			}
			if err != nil {
				break
			} else if cursor == "" {
				return 0, nil
			}
		}
		return stoppedAt, err
	}
	last := h.Last
	stoppedAt, err := list(false, last, 0)
	if stoppedAt != 0 {
		if h.Gap[1] == 0 {
			h.Gap[0] = last
		}
		h.Gap[1] = stoppedAt
	}
	if err == nil && h.Gap[1] != 0 {
		if _, err = list(true, h.Gap[0], h.Gap[1]); err == nil {
			h.Gap = [2]int64{}
		}
	}
	return failed, err
}

// recoverJobs reads the deliveries' payloads, and gives the deliveries that it could not read.
func (s *scopeSync) recoverJobs(ctx context.Context, path string, failed []failedDelivery) (unread []failedDelivery) {
	type lostJob struct {
		record.JobUpdate
		at time.Time
	}
	byRun := map[int64][]lostJob{}
	var runs []int64
	each(failed, maxPayloadsAtOnce, func(d failedDelivery) {
		payload, err := s.as(readingDeliveries).DeliveredPayload(ctx, path, d.ID)
		// An outage fails hosted jobs' deliveries too, and only the payload tells them apart. A known loss is
		// worth more than sweep's share, as long as registrations have enough quota left.
		if errors.Is(err, errNoBudget) && s.session.QuotaToSpare() {
			payload, err = s.session.DeliveredPayload(ctx, path, d.ID)
		}
		s.state.Lock()
		defer s.state.Unlock()
		if !answered(err) {
			unread = append(unread, d)
			s.fail(ctx, "reading a delivery of "+path, err)
		} else if news, err := payload.JobUpdate(); err == nil && !payload.Gated() && s.compareJob(payload.Action, news).news != nil {
			run := news.Job.RunID
			if byRun[run] = append(byRun[run], lostJob{news, d.At.time()}); len(byRun[run]) == 1 {
				runs = append(runs, run)
			}
		}
	})
	// The job may have moved on since, so its run is read too. If GitHub does not answer, the payload stands.
	each(runs, callsAtOnce, func(id int64) {
		var listed map[int64]bool
		if job := byRun[id][0].Job; s.serves(job.Repository) {
			s.locked(func() { s.track(job.Repository).ChangedAt = s.stamp() })
			listed, _, _ = s.readRun(ctx, runRead{repository: rest.Repository{Name: job.Repository, Private: new(!job.Public)}, id: id, purpose: readingJobs})
		}
		for _, job := range byRun[id] {
			if !listed[job.Job.ID] && s.now.Sub(job.at) < payloadLifetime {
				s.conclude(correction{name: job.Name(), news: &job.JobUpdate})
			}
		}
	})
	slices.SortFunc(unread, func(a, b failedDelivery) int { return cmp.Compare(b.ID, a.ID) })
	return unread
}
