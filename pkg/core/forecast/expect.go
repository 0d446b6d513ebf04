package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Outlook is the runners that a pool should have on top of its busy runners and queued jobs.
type Outlook struct {
	// Standby is for jobs that nothing announces.
	Standby int
	// Followers is for jobs that are queued when others end. After names the job that leads the most, and
	// Others counts the rest of those that lead any.
	Followers int
	After     string
	Others    int
	// NextAt is when Followers may change with no further news, or zero. Standby changes slowly, and is
	// left to the count of every minute.
	NextAt time.Time
}

// Expect reads a pool's history, which may be nil, and does not change it. price is the idle
// runner-seconds that are worth one second of waiting. jobs are those of every pool.
func (h *History) Expect(pool string, price float64, jobs []*Job, now time.Time) Outlook {
	var o Outlook
	startup := h.Startup()
	if startup <= 0 || price <= 0 {
		return o
	}
	// Whole minutes make replicas agree. A runner that is requested now serves one start-up later.
	o.Standby = h.Arrivals.standby(price, h.Since, now.Truncate(time.Minute).Add(startup))
	if len(h.Leaders) == 0 {
		return o
	}
	var leading []expectation
	for _, job := range jobs {
		if l := h.Leaders[job.Kind]; l != nil && job.Run != 0 && !l.stale(now) {
			if n := o.followersOf(job, l.plan(price, startup), now); n > 0 {
				leading = append(leading, expectation{job, l, n})
			}
		}
	}
	o.sum(lessArrived(leading, pool, jobs))
	return o
}

// expectation is the followers that one job is expected to have.
type expectation struct {
	job     *Job
	leader  *leader
	runners int
}

// followersOf counts the runners that a job's plan wants now.
func (o *Outlook) followersOf(job *Job, steps []step, now time.Time) (runners int) {
	running := !job.StartedAt.IsZero()
	if !job.DoneAt.IsZero() {
		// The runners stay until the followers have had time to be queued.
		if !running || !o.before(job.DoneAt.Add(FollowsWithin), now) {
			return 0
		}
		now = job.DoneAt
	}
	for _, s := range steps {
		var wanted bool
		switch {
		case !job.DoneAt.IsZero():
			ran := now.Sub(job.StartedAt)
			wanted = s.from <= ran && ran < s.until
		case running:
			wanted = !o.before(job.StartedAt.Add(s.from), now) && o.before(job.StartedAt.Add(s.until), now)
		default:
			// A job that is shorter than a start-up announces its followers as soon as it is queued.
			wanted = s.from == 0 && o.before(job.QueuedAt.Add(2*s.until), now)
		}
		if wanted {
			runners = max(runners, s.runners)
		}
	}
	return runners
}

// before tells whether a time is still to come, and if so asks for another look then.
func (o *Outlook) before(at, now time.Time) bool {
	if at.After(now) && (o.NextAt.IsZero() || at.Before(o.NextAt)) {
		o.NextAt = at
	}
	return at.After(now)
}

// lessArrived takes off the followers that are here already, whose news may come before their leader's.
func lessArrived(leading []expectation, pool string, jobs []*Job) []expectation {
	if len(leading) == 0 {
		return nil
	}
	byRun := make(map[int64][]int, len(leading))
	for i, e := range leading {
		if !e.job.StartedAt.IsZero() {
			byRun[e.job.Run] = append(byRun[e.job.Run], i)
		}
	}
	for _, job := range jobs {
		for _, i := range byRun[job.Run] {
			e := &leading[i]
			if job.Pool == pool && job.QueuedAt.After(e.job.StartedAt) && e.leader.ledTo(job, e.job) {
				e.runners--
			}
		}
	}
	return slices.DeleteFunc(leading, func(e expectation) bool { return e.runners <= 0 })
}

// ledTo tells a follower by its time once the job ahead has ended, and before that by its name.
func (l *leader) ledTo(job, ahead *Job) bool {
	return !ahead.DoneAt.IsZero() && !job.QueuedAt.Before(ahead.DoneAt.Add(-followsEarly)) || slices.Contains(l.Followers, job.matrixName())
}

// sum counts once the followers that need several jobs of one run.
func (o *Outlook) sum(leading []expectation) {
	slices.SortFunc(leading, func(a, b expectation) int {
		return cmp.Or(cmp.Compare(b.runners, a.runners), cmp.Compare(a.leader.Name, b.leader.Name), cmp.Compare(a.job.Kind, b.job.Kind))
	})
	type followers struct {
		run  int64
		name uint32
	}
	counted := map[followers]bool{}
	for _, e := range leading {
		key := followers{e.job.Run, e.leader.Followers[len(e.leader.Followers)-1]}
		if counted[key] {
			continue
		}
		counted[key] = true
		if o.Followers == 0 {
			o.After = e.leader.Name
		} else if e.leader.Name != o.After {
			o.Others++
		}
		o.Followers += e.runners
	}
}

// DescribeFollowers words Followers, as in "6 expected after build".
func (o Outlook) DescribeFollowers() string {
	words := fmt.Sprintf("%d expected after %s", o.Followers, cmp.Or(o.After, "a running job"))
	if o.Others > 0 {
		words += fmt.Sprintf(" and %d more", o.Others)
	}
	return words
}
