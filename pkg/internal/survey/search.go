package survey

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/pkg/internal/github"
	"startline.dev/startline/pkg/internal/webhook"
)

const (
	// runLifetime is the longest that GitHub lets a workflow run last.
	runLifetime = 35 * 24 * time.Hour
	week        = 7 * 24 * time.Hour
	// justPushed is two sweeps.
	justPushed = 2 * time.Minute
	maxWatched = 30
)

// openStatuses are those of runs that may hold a queued job.
var openStatuses = []string{webhook.Queued, webhook.InProgress, waiting}

type run struct {
	ID         int64      `json:"id"`
	Status     string     `json:"status"`
	Repository repository `json:"repository"`
}

type runList struct {
	Runs []run `json:"workflow_runs"`
}

// visit is one look at a repository's runs.
type visit struct {
	repository
	runs []run
	// readable is true once GitHub has listed any runs, and partial while open ones may be missing.
	readable, partial bool
	err               error
}

// search watches the repositories where a lost job is likely, and then goes on with the round.
func (s *site) search(ctx context.Context) {
	var c catalog
	var visits []*visit
	suspects := s.suspects()
	within(ctx, 0.4, func(ctx context.Context) {
		c = s.readCatalog(ctx)
		visits = s.watchList(c, suspects)
		each(visits, callsAtOnce, func(v *visit) { s.glance(ctx, watching, v) })
		each(visits, callsAtOnce, func(v *visit) { s.dig(ctx, watching, v) })
	})
	within(ctx, 0.7, func(ctx context.Context) { s.readRuns(ctx, visits, s.open, suspects) })
	seen := map[string]*visit{}
	s.progress.Watched = nil
	for _, v := range visits {
		if !v.partial {
			seen[v.key()] = v
		}
		if answered(v) && !c.small() && len(s.progress.Watched) < maxWatched {
			s.progress.Watched = append(s.progress.Watched, v.key())
		}
	}
	for _, suspect := range suspects {
		if seen[strings.ToLower(suspect.Name)] != nil && s.now.Sub(suspect.At) >= lag {
			s.ledger.acquit(suspect.Name)
		}
	}
	s.tour(ctx, c, seen)
}

// watchList has the suspects, the recent repositories and those of open or doubtful records. One that the last sweep
// saw comes last. In a large scope it waits for the next sweep, unless it was just pushed to or may be
// free: a process that always starts cold would else have nothing left for the round.
func (s *site) watchList(c catalog, suspects []suspect) []*visit {
	var visits []*visit
	added := map[string]bool{}
	add := func(r repository) {
		if !added[r.key()] {
			added[r.key()], visits = true, append(visits, &visit{repository: r, partial: true})
		}
	}
	for _, suspect := range shuffled(suspects) {
		add(repository{Name: suspect.Name})
	}
	candidates := shuffled(c.recent)
	for _, job := range shuffled(s.open) {
		if s.serves(job.Spec.Repository) {
			candidates = append(candidates, repository{Name: job.Spec.Repository})
		}
	}
	for _, job := range s.Jobs {
		if s.endedUnrun(job) && s.covers(job) && s.serves(job.Spec.Repository) {
			candidates = append(candidates, repository{Name: job.Spec.Repository})
		}
	}
	rested := func(r repository) bool { return !slices.Contains(s.progress.Watched, r.key()) }
	for _, r := range promote(candidates, rested) {
		if rested(r) || c.small() || s.now.Sub(r.PushedAt) < justPushed || s.session.Cached(s.glancePath(r)) {
			add(r)
		}
	}
	return visits
}

func runsPath(r repository) string { return "repos/" + r.key() + "/actions/runs" }

// glancePath changes only once a week, to keep its ETag.
func (s *site) glancePath(r repository) string {
	since := s.now.Add(-runLifetime).Truncate(week).UTC().Format(time.DateOnly)
	return github.PagePath(runsPath(r)+"?created="+url.QueryEscape(">="+since), 1)
}

// glance reads the newest runs of any status. For most repositories that is all that can be open, in one call.
func (s *site) glance(ctx context.Context, p purpose, v *visit) {
	list, page, err := github.Get[runList](ctx, s.as(p), s.glancePath(v.repository))
	v.runs, v.readable, v.err = list.Runs, err == nil, err
	v.partial = page.More || err != nil && !github.Unavailable(err)
	if p != touring || !github.NotFound(err) {
		s.fail(ctx, "listing the runs of "+v.Name+", which needs the permission Actions: read", err)
	}
}

// dig finds the open runs behind the newest ones: long queues, approvals and re-runs.
func (s *site) dig(ctx context.Context, p purpose, v *visit) {
	if !v.readable || !v.partial {
		return
	}
	for _, status := range openStatuses {
		runs, err := github.List(ctx, s.as(p), runsPath(v.repository)+"?status="+status, func(l runList) []run { return l.Runs })
		if v.runs, v.err = append(v.runs, runs...), err; err != nil {
			s.fail(ctx, "listing the "+status+" runs of "+v.Name, err)
			return
		}
	}
	v.partial = false
}

// tour moves the round's cursor on, as far as budget and time allow, and at most to the end.
func (s *site) tour(ctx context.Context, c catalog, seen map[string]*visit) {
	if s.progress.RoundAt.IsZero() {
		s.progress.RoundAt = s.now
	}
	for ctx.Err() == nil {
		ahead, more, err := s.ahead(ctx, c)
		if err != nil {
			s.fail(ctx, "listing the repositories of "+s.session.Scope.Path(), err)
			return
		}
		if !s.tourThrough(ctx, ahead, seen) {
			return
		}
		if !more {
			s.progress.Cursor, s.progress.Round, s.progress.RoundAt = 0, s.now.Sub(s.progress.RoundAt).Round(time.Second), s.now
			return
		}
		if c.paged && (len(ahead) == 0 || s.progress.Cursor%github.PageSize != 0) {
			// The page was short, yet another follows.
			s.progress.Cursor += github.PageSize - s.progress.Cursor%github.PageSize
		}
	}
}

// ahead gives the repositories from the cursor to the end of its page.
func (s *site) ahead(ctx context.Context, c catalog) (ahead []repository, more bool, err error) {
	cursor := max(s.progress.Cursor, 0)
	if !c.paged {
		return c.all[min(cursor, len(c.all)):], false, nil
	}
	if s.ledger.tourable() < 2 {
		return nil, false, errNoBudget
	}
	listed, more, err := s.repositories(ctx, touring, "full_name", cursor/github.PageSize+1)
	return listed[min(cursor%github.PageSize, len(listed)):], more, err
}

// tourThrough tells whether it got to the end. A repository that it cannot finish becomes a suspect,
// so that it neither holds up the round nor passes for empty.
func (s *site) tourThrough(ctx context.Context, ahead []repository, seen map[string]*visit) bool {
	for len(ahead) > 0 {
		room, passed := min(s.ledger.tourable(), callsAtOnce), 0
		var visits []*visit
		for ; passed < len(ahead); passed++ {
			if r := ahead[passed]; !r.Archived && seen[r.key()] == nil && s.serves(r.Name) {
				if len(visits) >= room {
					break
				}
				visits = append(visits, &visit{repository: r})
			}
		}
		each(visits, callsAtOnce, func(v *visit) {
			s.glance(ctx, touring, v)
			s.dig(ctx, touring, v)
		})
		stopped := slices.ContainsFunc(visits, func(v *visit) bool { return github.Skippable(v.err) })
		if passed == 0 || stopped || ctx.Err() != nil {
			return false
		}
		s.readRuns(ctx, visits, nil, nil)
		for _, v := range visits {
			if v.partial {
				s.ledger.accuse(suspect{Name: v.Name, At: s.now})
			}
		}
		s.progress.Cursor, ahead = s.progress.Cursor+passed, ahead[passed:]
		if len(visits) > 0 && !slices.ContainsFunc(visits, answered) {
			return false
		}
	}
	return true
}

// answered is false for all when GitHub is down.
func answered(v *visit) bool { return v.readable || github.Unavailable(v.err) }
