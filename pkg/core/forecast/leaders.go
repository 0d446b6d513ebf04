package forecast

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"startline.dev/startline/pkg/core/text"
)

// leaderLife is how long a kind of job is remembered after it last had followers.
const leaderLife = 30 * day

// leader is a kind of job whose end has queued jobs in the pool.
type leader struct {
	Name string `json:"name"`
	// LedAt is when it last had followers, in Unix seconds.
	LedAt int64 `json:"ledAt"`
	// Outcomes are its latest runs, oldest first.
	Outcomes []outcome `json:"outcomes"`
	// Followers are the matrix names of the jobs that followed, latest last.
	Followers []uint32 `json:"followers"`

	// cached spares working the plan out at every count.
	cached atomic.Pointer[plan]
}

// outcome is how long one job ran, in seconds, and how many of the pool's jobs followed it.
type outcome struct {
	Seconds   int32 `json:"s"`
	Followers int32 `json:"n,omitempty"`
}

func (h *History) learnLeaders(jobs []*Job, followers map[*Job][]*Job, w window) (changed bool) {
	var ended []*Job
	for _, job := range jobs {
		if job.Run != 0 && job.ran() && w.holds(job.DoneAt) {
			ended = append(ended, job)
		}
	}
	slices.SortFunc(ended, func(a, b *Job) int { return cmp.Or(a.DoneAt.Compare(b.DoneAt), cmp.Compare(a.Run, b.Run)) })
	for _, job := range ended {
		l := h.Leaders[job.Kind]
		if l == nil && len(followers[job]) == 0 {
			continue
		}
		if l == nil {
			l = &leader{Name: text.Truncate(text.Line(job.Name), maxNameBytes)}
			if h.Leaders == nil {
				h.Leaders = map[Kind]*leader{}
			}
			h.Leaders[job.Kind] = l
		}
		l.add(job, followers[job])
		changed = true
	}
	if changed {
		h.forgetLeaders(w.through)
	}
	return changed
}

func (l *leader) add(job *Job, followers []*Job) {
	seconds := int32(min(job.DoneAt.Sub(job.StartedAt), week).Seconds())
	l.Outcomes = lastOf(append(l.Outcomes, outcome{seconds, int32(len(followers))}), maxOutcomes)
	l.cached.Store(nil)
	if len(followers) == 0 {
		return
	}
	var names []uint32
	for _, follower := range followers {
		names = append(names, follower.matrixName())
	}
	slices.Sort(names)
	older := slices.DeleteFunc(l.Followers, func(name uint32) bool { return slices.Contains(names, name) })
	l.LedAt, l.Followers = job.DoneAt.Unix(), lastOf(append(older, slices.Compact(names)...), maxFollowerNames)
}

// forgetLeaders drops those that no longer lead, and then those that led longest ago.
func (h *History) forgetLeaders(now time.Time) {
	maps.DeleteFunc(h.Leaders, func(_ Kind, l *leader) bool {
		return l.stale(now) || !slices.ContainsFunc(l.Outcomes, func(o outcome) bool { return o.Followers > 0 })
	})
	if len(h.Leaders) <= maxLeaders {
		return
	}
	kinds := slices.SortedFunc(maps.Keys(h.Leaders), func(a, b Kind) int {
		return cmp.Or(cmp.Compare(h.Leaders[b].LedAt, h.Leaders[a].LedAt), cmp.Compare(a, b))
	})
	for _, kind := range kinds[maxLeaders:] {
		delete(h.Leaders, kind)
	}
}

func (l *leader) stale(now time.Time) bool { return now.Sub(time.Unix(l.LedAt, 0)) > leaderLife }

// plan says when a leader's followers should have runners, at one price and start-up.
type plan struct {
	price   float64
	startup time.Duration
	steps   []step
}

// step wants a number of runners while the leader has been running for from up to until.
type step struct {
	runners     int
	from, until time.Duration
}

func (l *leader) plan(price float64, startup time.Duration) []step {
	if p := l.cached.Load(); p != nil && p.price == price && p.startup == startup {
		return p.steps
	}
	p := &plan{price: price, startup: startup}
	for _, o := range l.Outcomes {
		if n := int(o.Followers); n > 0 && !slices.ContainsFunc(p.steps, func(s step) bool { return s.runners == n }) {
			if s, pays := l.cheapestStep(o.Followers, price, startup); pays {
				p.steps = append(p.steps, s)
			}
		}
	}
	l.cached.Store(p)
	return p.steps
}

// cheapestStep finds when the nth follower's runner would best have been requested in the known
// outcomes, and whether that would have beaten waiting for the job.
func (l *leader) cheapestStep(n int32, price float64, startup time.Duration) (step, bool) {
	never := l.cost(n, math.Inf(1), price, startup.Seconds())
	best, least, longest := 0.0, never, int32(0)
	for _, o := range l.Outcomes {
		if o.Followers < n {
			continue
		}
		longest = max(longest, o.Seconds)
		from := max(float64(o.Seconds)-startup.Seconds(), 0)
		if cost := l.cost(n, from, price, startup.Seconds()); cost < least {
			best, least = from, cost
		}
	}
	// A runner must also connect to GitHub, and no two runs or start-ups take quite the same time.
	margin := 5*time.Second + startup/10
	until := time.Duration(longest) * time.Second
	return step{int(n), max(time.Duration(best*float64(time.Second))-margin, 0), until + max(until/4, startup, time.Minute)}, least < never
}

// cost sums, in runner-seconds, the idle time and the priced waiting of requesting the nth runner at a time.
func (l *leader) cost(n int32, from, price, startup float64) (sum float64) {
	for _, o := range l.Outcomes {
		ahead := max(float64(o.Seconds)-from, 0)
		if o.Followers >= n {
			sum += max(ahead-startup, 0) + price*max(startup-ahead, 0)
		} else if ahead > 0 {
			sum += max(ahead, startup)
		}
	}
	return sum
}
