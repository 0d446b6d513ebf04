package resync

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"startline.dev/startline/pkg/github/rest"
)

// scansPerSweep bounds the round when its calls are free.
const scansPerSweep = 200

// scan goes on with the round over all repositories, as far as the budget allows, and at most to its end.
// It starts no call late in the sweep, so that it does not hold up what has been found.
func (s *scopeSync) scan(ctx context.Context, c catalog) {
	p := s.progress
	if p.RoundAt.IsZero() {
		p.RoundAt = s.now
	}
	for scanned := 0; scanned < scansPerSweep && time.Now().Before(s.after(0.55)); {
		switch {
		case len(p.Ahead) > 0:
			batch := p.Ahead[:min(len(p.Ahead), s.atOnce(scanning))]
			if !s.scanBatch(ctx, batch) {
				return
			}
			p.Ahead, scanned = p.Ahead[len(batch):], scanned+len(batch)
		case p.LastPage:
			p.Cursor, p.LastPage, p.Round, p.RoundAt = 0, false, s.now.Sub(p.RoundAt).Round(time.Second), s.now
			return
		case !s.nextPage(ctx, c):
			return
		}
	}
}

// nextPage stores the names from the cursor to the end of its page.
func (s *scopeSync) nextPage(ctx context.Context, c catalog) bool {
	p, cursor := s.progress, max(s.progress.Cursor, 0)
	first := cursor - cursor%rest.PageSize
	listed, more := c.all[min(first, len(c.all)):min(first+rest.PageSize, len(c.all))], first+rest.PageSize < len(c.all)
	if c.paged {
		var err error
		if listed, more, err = s.as(scanning).Repositories(ctx, "full_name", first/rest.PageSize+1); err != nil {
			s.fail(ctx, "listing the repositories of "+s.session.Scope.Path(), err)
			return false
		}
	}
	for _, r := range listed[min(cursor-first, len(listed)):] {
		if !r.Archived {
			p.Ahead = append(p.Ahead, r.Name)
		}
	}
	p.Cursor, p.LastPage = first+rest.PageSize, !more
	return true
}

// scanBatch tells whether the round may go on. A repository that cannot be listed is tracked, so that it
// neither holds up the round nor passes for empty.
func (s *scopeSync) scanBatch(ctx context.Context, names []string) bool {
	var batch []*tracked
	s.locked(func() {
		for _, name := range names {
			if s.serves(name) && s.progress.Tracked[strings.ToLower(name)] == nil {
				batch = append(batch, &tracked{Name: name, Since: s.stamp(), tried: true})
			}
		}
	})
	if len(batch) > 0 && s.checkpoint.room(scanning) < 1 {
		return false
	}
	var progressed atomic.Bool
	each(batch, callsAtOnce, func(r *tracked) {
		if answered(s.listAll(ctx, scanning, r)) || r.readable {
			progressed.Store(true)
		}
	})
	if len(batch) > 0 && !progressed.Load() {
		return false
	}
	s.locked(func() {
		for _, r := range slices.DeleteFunc(batch, func(r *tracked) bool { return r.FullAt != 0 && len(r.Runs) == 0 }) {
			if r.FullAt == 0 {
				r.ChangedAt = s.stamp()
			}
			s.progress.Tracked[strings.ToLower(r.Name)] = r
		}
	})
	return true
}
