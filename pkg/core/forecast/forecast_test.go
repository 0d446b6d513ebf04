package forecast

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

const (
	ours    = "runners/linux"
	startup = 60 * time.Second
	price   = 25
)

var monday = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

func newJob(run int64, name, pool string, queued time.Time, takes time.Duration) *Job {
	return &Job{
		Run: run, Kind: KindOf(&v1alpha1.WorkflowJobSpec{Name: name}), Name: name, Pool: pool,
		QueuedAt: queued, StartedAt: queued, DoneAt: queued.Add(takes),
	}
}

// fanOut is a run whose build, in the given pool, is followed by six tests in ours.
func fanOut(run int64, pool string, at time.Time, takes time.Duration) []*Job {
	jobs := []*Job{newJob(run, "build", pool, at, takes)}
	for i := range 6 {
		jobs = append(jobs, newJob(run, fmt.Sprintf("test (%d)", i), ours, at.Add(takes+time.Second), time.Duration(100+i)*time.Second))
	}
	return jobs
}

// asOf gives the jobs as their records stand at a time.
func asOf(jobs []*Job, now time.Time) (known []*Job) {
	for _, job := range jobs {
		j := *job
		for _, at := range []*time.Time{&j.StartedAt, &j.DoneAt} {
			if at.After(now) {
				*at = time.Time{}
			}
		}
		if !j.QueuedAt.After(now) {
			known = append(known, &j)
		}
	}
	return known
}

func learned(jobs []*Job, now time.Time) *History {
	h := &History{}
	h.Learn(ours, asOf(jobs, now), []*record.Runner{{RequestedAt: monday.Add(-startup), RunningAt: monday}}, now)
	return h
}

func threeRuns(pool string, takes time.Duration) (jobs []*Job) {
	for run := range int64(3) {
		jobs = append(jobs, fanOut(run+1, pool, monday.Add(time.Duration(run)*time.Hour), takes)...)
	}
	return jobs
}

func TestNoHistoryExpectsNothing(t *testing.T) {
	for _, h := range []*History{nil, {}} {
		if got := h.Expect(ours, 1000, fanOut(1, ours, monday, time.Minute), monday); got != (Outlook{}) {
			t.Errorf("got %+v", got)
		}
	}
}

func TestFollowersAreExpectedOneStartupAhead(t *testing.T) {
	const takes = 5 * time.Minute
	start := monday.Add(10 * time.Hour)
	for _, pool := range []string{ours, "runners/other", ""} {
		h := learned(threeRuns(pool, takes), start)
		if !h.Leads(KindOf(&v1alpha1.WorkflowJobSpec{Name: "build"})) || len(h.Leaders) != 1 {
			t.Fatalf("build in %q: %d leaders", pool, len(h.Leaders))
		}
		run := fanOut(9, pool, start, takes)
		early := fanOut(9, pool, start, takes)
		early[0].DoneAt = early[0].DoneAt.Add(3 * time.Second)
		for name, c := range map[string]struct {
			jobs  []*Job
			after time.Duration
			want  int
		}{
			"too soon":                      {run, 3 * time.Minute, 0},
			"one start-up ahead":            {run, takes - startup, 6},
			"ended, followers not yet here": {run, takes, 6},
			"followers here":                {run, takes + time.Second, 0},
			"some followers here":           {run[:3], takes + time.Second, 4},
			"followers heard of first":      {early, takes + time.Second, 0},
			"no follower came":              {run[:1], takes + FollowsWithin, 0},
			"the build failed early":        {fanOut(9, pool, start, time.Minute)[:1], time.Minute, 0},
			"the build hangs":               {fanOut(9, pool, start, time.Hour), 7 * time.Minute, 0},
			"another workflow":              {[]*Job{newJob(9, "lint", pool, start, takes)}, takes - startup, 0},
			"two runs":                      {append(fanOut(8, pool, start, takes), run...), takes - startup, 12},
		} {
			now := start.Add(c.after)
			if got := h.Expect(ours, price, asOf(c.jobs, now), now); got.Followers != c.want || got.Standby != 0 {
				t.Errorf("build in %q, %s: got %+v, want %d", pool, name, got, c.want)
			}
		}
		next := h.Expect(ours, price, asOf(run, start), start).NextAt
		if got := h.Expect(ours, price, asOf(run, next), next); got.DescribeFollowers() != "6 expected after build" || next.After(start.Add(takes-startup)) {
			t.Errorf("build in %q: at %v, got %+v", pool, next, got)
		}
	}
}

func TestAShortJobAnnouncesItsFollowersWhenItIsQueued(t *testing.T) {
	now := monday.Add(10 * time.Hour)
	h := learned(threeRuns(ours, 5*time.Second), now)
	queued := newJob(9, "build", ours, now, 0)
	queued.StartedAt, queued.DoneAt = time.Time{}, time.Time{}
	for after, want := range map[time.Duration]int{0: 6, time.Hour: 0} {
		if got := h.Expect(ours, price, []*Job{queued}, now.Add(after)); got.Followers != want {
			t.Errorf("after %v: got %+v, want %d", after, got, want)
		}
	}
}

func TestFollowersOfSeveralJobsCountOnce(t *testing.T) {
	run := func(id int64, at time.Time, last, other string) []*Job {
		jobs := fanOut(id, ours, at, 5*time.Minute)
		return append(jobs[1:], newJob(id, last, ours, at, 5*time.Minute), newJob(id, other, ours, at, 270*time.Second))
	}
	start := monday.Add(10 * time.Hour)
	h := learned(append(run(1, monday, "arm", "x64"), run(2, monday.Add(time.Hour), "x64", "arm")...), start)
	now := start.Add(4 * time.Minute)
	if got := h.Expect(ours, price, asOf(run(3, start, "arm", "x64"), now), now); got.Followers != 6 || len(h.Leaders) != 2 {
		t.Errorf("got %+v from %d leaders", got, len(h.Leaders))
	}
}

func TestRareFollowersNeedAHighPrice(t *testing.T) {
	jobs := fanOut(1, ours, monday, 5*time.Minute)
	for run := range int64(9) {
		jobs = append(jobs, newJob(run+2, "build", ours, monday.Add(time.Duration(run+1)*time.Hour), 5*time.Minute))
	}
	start := monday.Add(day)
	h, now := learned(jobs, start), start.Add(4*time.Minute)
	for price, want := range map[float64]int{3: 0, 50: 6} {
		if got := h.Expect(ours, price, asOf(fanOut(99, ours, start, 5*time.Minute), now), now); got.Followers != want {
			t.Errorf("price %v: got %+v, want %d", price, got, want)
		}
	}
}

func TestStandbyFollowsOfficeHoursInAnyZone(t *testing.T) {
	for _, offset := range []time.Duration{-8 * time.Hour, 0, 330 * time.Minute, 12 * time.Hour} {
		local := func(days, hour int) time.Time {
			return monday.AddDate(0, 0, days).Add(time.Duration(hour)*time.Hour - offset)
		}
		var jobs []*Job
		for days := 7; days < 35; days++ {
			for at := local(days, 9); days%7 < 5 && at.Before(local(days, 17)); at = at.Add(5 * time.Minute) {
				for range 4 {
					jobs = append(jobs, newJob(0, "", ours, at, time.Minute))
				}
			}
		}
		for name, c := range map[string]struct {
			at   time.Time
			want int
		}{
			"before Monday's first job": {local(35, 10), 4},
			"at night":                  {local(35, 3), 0},
			"on Sunday":                 {local(34, 12), 0},
			"months later":              {local(140, 12), 0},
		} {
			if got := learned(jobs, c.at).Expect(ours, 40, nil, c.at); got.Standby != c.want {
				t.Errorf("UTC%+v, %s: got %+v, want %d", offset.Hours(), name, got, c.want)
			}
		}
	}
}

func TestStandbyFollowsRecentArrivalsAndFades(t *testing.T) {
	var jobs []*Job
	for i := range 90 {
		jobs = append(jobs, newJob(0, "", ours, monday.Add(time.Duration(i)*20*time.Second), time.Minute))
	}
	end := monday.Add(31 * time.Minute)
	h := learned(jobs, end)
	// Three jobs arrive within one start-up, so a fourth runner would save nothing.
	for after, want := range map[time.Duration]int{0: 3, 6 * time.Hour: 0} {
		if got := h.Expect(ours, price, nil, end.Add(after)); got.Standby != want {
			t.Errorf("after %v: got %+v, want %d", after, got, want)
		}
	}
}

func TestStartupIdleAndSavedTimeAreMeasured(t *testing.T) {
	var runners []*record.Runner
	for _, seconds := range []time.Duration{20, 30, 40, 3000} {
		running := monday.Add(seconds * time.Second)
		runners = append(runners, &record.Runner{RequestedAt: monday, RunningAt: running, BusyAt: running.Add(5 * time.Second)})
	}
	job := newJob(0, "", ours, monday, time.Minute)
	job.StartedAt = monday.Add(10 * time.Second)
	h := &History{}
	h.Learn(ours, []*Job{job}, runners, monday.Add(time.Hour))
	if h.Startup() != 40*time.Second || h.IdleSeconds != 20 || h.SavedSeconds != 30 {
		t.Errorf("start-up %v, idle %v, saved %v", h.Startup(), h.IdleSeconds, h.SavedSeconds)
	}
}

func encoded(t *testing.T, h *History) string {
	t.Helper()
	data, err := h.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestStoredHistoryLearnsEachFactOnce(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		var jobs []*Job
		for run := range int64(12) {
			jobs = append(jobs, fanOut(run+1, ours, monday.Add(time.Duration(random.IntN(3e6))*time.Millisecond), time.Duration(2+random.IntN(120))*time.Second)...)
		}
		end := monday.Add(2 * time.Hour)
		h := learned(nil, monday.Add(Settle))
		h.Through = time.Time{}
		for now := monday; now.Before(end); now = now.Add(time.Duration(random.IntN(120)) * time.Second) {
			known := asOf(jobs, now)
			random.Shuffle(len(known), func(i, j int) { known[i], known[j] = known[j], known[i] })
			h.Learn(ours, known, nil, now)
			stored := encoded(t, h)
			if h.Learn(ours, known, nil, now) || encoded(t, h) != stored {
				t.Fatalf("seed %d: learned twice at %v", seed, now)
			}
			var err error
			if h, err = Decode([]byte(stored)); err != nil {
				t.Fatal(err)
			}
		}
		if h.Learn(ours, jobs, nil, end.Add(day)) {
			t.Errorf("seed %d: an idle day changed the history", seed)
		}
		atOnce := learned(jobs, end)
		if atOnce.Through = h.Through; encoded(t, h) != encoded(t, atOnce) {
			t.Errorf("seed %d: in steps\n%s\nat once\n%s", seed, encoded(t, h), encoded(t, atOnce))
		}
	}
}

func TestHistoryIsBounded(t *testing.T) {
	var jobs []*Job
	for run := range int64(2 * maxLeaders) {
		at := monday.Add(time.Duration(run) * time.Minute)
		jobs = append(jobs, newJob(run+1, fmt.Sprint(strings.Repeat("<", 200), run), "", at, time.Hour))
		for i := range 2 * maxFollowerNames {
			jobs = append(jobs, newJob(run+1, fmt.Sprint("test", i), ours, at.Add(time.Hour), 0))
		}
	}
	for range 3000 {
		jobs = append(jobs, newJob(0, "", ours, monday.Add(20*time.Hour), 0))
	}
	h := learned(jobs, monday.Add(day))
	// Every list is then filled with the longest numbers.
	for _, l := range h.Leaders {
		l.Outcomes = slices.Repeat([]outcome{{int32(week.Seconds()), 9999}}, maxOutcomes)
	}
	for i := range h.Arrivals.Day {
		h.Arrivals.Day[i] = savings{monday.Unix(), slices.Repeat([]float32{-math.Pi / 1000}, len(levels))}
	}
	if size := len(encoded(t, h)); size > MaxBytes || len(h.Leaders) != maxLeaders {
		t.Errorf("%d bytes, %d leaders", size, len(h.Leaders))
	}
}

func TestDecodeSurvivesEditedHistory(t *testing.T) {
	if _, err := Decode([]byte("{")); err == nil {
		t.Error("read half a document")
	}
	h, err := Decode([]byte(`{"startups":[60000],"later":1,"leaders":{"1":null,"2":{"outcomes":[{"s":1,"n":1}]}}}`))
	if err != nil || len(h.Leaders) != 0 || h.Startup() != startup {
		t.Errorf("got %+v, %v", h, err)
	}
}
