package forecast

import (
	"cmp"
	"slices"
	"time"

	"startline.dev/startline/pkg/core/record"
)

// Settle is how old a fact must be before it is learned: by then a job's followers have been heard of.
const Settle = 30 * time.Second

// Learn folds in what happened since the last call that changed the history, up to Settle before now.
// jobs are those of every pool, and runners those of this one. Records may be passed again and again:
// each fact counts once. It reports whether the history changed, which it does not while nothing happens.
func (h *History) Learn(pool string, jobs []*Job, runners []*record.Runner, now time.Time) bool {
	w := window{after: h.Through, through: now.Add(-Settle)}
	changed := h.learnRunners(runners, w)
	startup := h.Startup()

	ended := map[int64][]*Job{}
	for _, job := range jobs {
		if job.Run != 0 && job.ran() {
			ended[job.Run] = append(ended[job.Run], job)
		}
	}
	var arrived []arrival
	followers := map[*Job][]*Job{}
	for _, job := range jobs {
		if job.Pool != pool || job.QueuedAt.IsZero() {
			continue
		}
		if w.holds(job.StartedAt) {
			h.SavedSeconds += max(startup-job.StartedAt.Sub(job.QueuedAt), 0).Seconds()
			changed = true
		}
		if job.QueuedAt.Before(w.after.Add(-followsEarly)) {
			continue
		}
		a := arrival{at: job.QueuedAt}
		if ahead := leaderOf(job, ended[job.Run]); ahead != nil {
			followers[ahead] = append(followers[ahead], job)
			a.notice = max(job.QueuedAt.Sub(ahead.StartedAt), 0)
			if !ahead.QueuedAt.IsZero() {
				a.aheadWaited, a.aheadIsOurs = max(ahead.StartedAt.Sub(ahead.QueuedAt), 0), ahead.Pool == pool
			}
		}
		if w.holds(job.QueuedAt) {
			arrived = append(arrived, a)
		}
	}
	changed = h.learnArrivals(arrived, startup) || changed
	changed = h.learnLeaders(jobs, followers, w) || changed
	if changed {
		h.Through = w.through
	}
	return changed
}

// window is the span of time that one call learns.
type window struct{ after, through time.Time }

func (w window) holds(t time.Time) bool { return t.After(w.after) && !t.After(w.through) }

func (h *History) learnRunners(runners []*record.Runner, w window) (changed bool) {
	var started []*record.Runner
	for _, r := range runners {
		if r.RunningAt.IsZero() {
			continue
		}
		if w.holds(r.RunningAt) {
			started = append(started, r)
		}
		if until := cmp.Or(r.BusyAt, r.RetiredAt); w.holds(until) && until.After(r.RunningAt) {
			h.IdleSeconds += until.Sub(r.RunningAt).Seconds()
			changed = true
		}
	}
	slices.SortFunc(started, func(a, b *record.Runner) int {
		return cmp.Or(a.RunningAt.Compare(b.RunningAt), a.RequestedAt.Compare(b.RequestedAt))
	})
	for _, r := range started {
		took := min(max(r.RunningAt.Sub(r.RequestedAt), 0), maxStartup)
		h.Startups = lastOf(append(h.Startups, int32(took.Milliseconds())), maxStartups)
	}
	return changed || len(started) > 0
}

func (h *History) learnArrivals(arrived []arrival, startup time.Duration) bool {
	slices.SortFunc(arrived, func(a, b arrival) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(b.notice, a.notice)) })
	for _, a := range arrived {
		if h.Since.IsZero() {
			h.Since = a.at
		}
		h.Arrivals.add(a, startup)
	}
	return len(arrived) > 0
}
