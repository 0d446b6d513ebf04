package resync

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/webhook"
)

const (
	// runLifetime is the longest that GitHub lets a workflow run last.
	runLifetime = 35 * 24 * time.Hour
	week        = 7 * 24 * time.Hour
	// quietPeriod is between one sweep and two.
	quietPeriod = 90 * time.Second
)

// search goes from repositories to their runs to their jobs. It starts at all three levels at once, with what
// the last sweep left, so that it gets on even if GitHub answers only one call in a row before the deadline.
func (s *scopeSync) search(ctx context.Context) {
	var c catalog
	together(
		func() { c = s.readCatalog(ctx) },
		func() { s.listRuns(ctx, false) },
		func() { s.readRuns(ctx, true) },
	)
	together(
		func() {
			s.listRuns(ctx, c.small())
			s.readRuns(ctx, false)
		},
		func() { s.scan(ctx, c) },
	)
	s.readRuns(ctx, false)
}

// listRuns lists the runs of the tracked repositories, each once in a sweep. Busy ones take turns at a full
// listing. In between, only their queued runs are listed: a run on GitHub's own runners leaves that list
// within seconds, and a run whose job is lost stays.
func (s *scopeSync) listRuns(ctx context.Context, small bool) {
	var busy, likely []*tracked
	isBusy := map[*tracked]bool{}
	s.locked(func() {
		for _, r := range s.progress.Tracked {
			if isBusy[r] = r.busy(); !r.tried && r.busy() && s.serves(r.Name) {
				busy = append(busy, r)
			}
		}
		slices.SortFunc(busy, func(a, b *tracked) int { return cmp.Compare(max(a.FullAt, a.Since), max(b.FullAt, b.Since)) })
		busy = busy[:min(len(busy), max(s.checkpoint.room(listingBusy), 0))]
		for _, r := range busy {
			r.tried = true
		}
		for _, r := range s.progress.Tracked {
			if !r.tried && r.likely() && (small || !s.rests(r)) {
				r.tried, likely = true, append(likely, r)
			}
		}
		slices.SortFunc(likely, func(a, b *tracked) int { return a.rank().Compare(b.rank()) })
	})
	together(
		func() {
			each(busy, callsAtOnce, func(r *tracked) {
				if errors.Is(s.listAll(ctx, listingBusy, r), errNoBudget) {
					_ = s.listStatus(ctx, listingLikely, r, webhook.Queued)
				}
			})
		},
		func() {
			each(likely, s.atOnce(listingLikely), func(r *tracked) {
				if isBusy[r] {
					_ = s.listStatus(ctx, listingLikely, r, webhook.Queued)
				} else {
					_ = s.listAll(ctx, listingLikely, r)
				}
			})
		},
	)
}

// rests tells whether a repository waits for the next sweep, because this listing would be paid for and the
// last was just made. A process that always starts cold would else have nothing left for the round.
func (s *scopeSync) rests(r *tracked) bool {
	filter := rest.RunFilter{Status: webhook.Queued}
	if !r.Deep && !r.busy() {
		filter = s.newest()
	}
	return !r.changed() && s.now.Sub(r.QueuedAt.time()) < quietPeriod && !s.session.RunsCached(r.Name, filter)
}

// atOnce keeps calls in their order when there is budget for only the first few.
func (s *scopeSync) atOnce(p purpose) int { return min(max(s.checkpoint.room(p), 1), callsAtOnce) }

// newest changes only once a week, to keep its ETag.
func (s *scopeSync) newest() rest.RunFilter {
	return rest.RunFilter{Since: s.now.Add(-runLifetime).Truncate(week)}
}

// listAll lists every open run. For most repositories the newest runs are all that can be open, in one
// call. Others hide long queues, approvals and re-runs behind those. Only the first call is charged to p,
// since half a listing would be wasted.
func (s *scopeSync) listAll(ctx context.Context, p purpose, r *tracked) (err error) {
	var name string
	var deep bool
	s.locked(func() { name, deep = r.Name, r.Deep })
	if !deep {
		var runs []rest.Run
		runs, deep, err = s.as(p).NewestRuns(ctx, name, s.newest())
		s.noteListing(ctx, p, r, "", runs, !deep, err)
		s.locked(func() { r.Deep = deep })
		p = listingLikely
	}
	if deep {
		if err = s.listStatus(ctx, p, r, webhook.InProgress); err == nil {
			var errs [2]error
			together(
				func() { errs[0] = s.listStatus(ctx, listingLikely, r, webhook.Queued) },
				func() { errs[1] = s.listStatus(ctx, listingLikely, r, waiting) },
			)
			err = errors.Join(errs[:]...)
		}
	}
	if answered(err) {
		s.locked(func() { r.FullAt, r.QueuedAt = s.stamp(), s.stamp() })
	}
	return err
}

func (s *scopeSync) listStatus(ctx context.Context, p purpose, r *tracked, status string) error {
	var name string
	s.locked(func() { name = r.Name })
	runs, err := s.as(p).Runs(ctx, name, rest.RunFilter{Status: status})
	s.noteListing(ctx, p, r, status, runs, true, err)
	if status == webhook.Queued && answered(err) {
		s.locked(func() { r.QueuedAt = s.stamp() })
	}
	return err
}

func (s *scopeSync) noteListing(ctx context.Context, p purpose, r *tracked, status string, runs []rest.Run, whole bool, err error) {
	s.noteRuns(r, status, runs, whole && answered(err))
	s.locked(func() {
		if r.readable = r.readable || err == nil; p != scanning || !github.NotFound(err) {
			s.fail(ctx, "listing the runs of "+r.Name+", which needs the permission Actions: read", err)
		}
	})
}

// answered is false if asking again may give more.
func answered(err error) bool { return err == nil || github.Unavailable(err) }
