package forecast

import (
	"math"
	"slices"
	"time"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
	// weekPart is fine enough to tell a weekend in any time zone, and coarse enough to be learned in a week.
	weekPart = 4 * time.Hour
)

// Half-lives: of the last minutes, of the last hours, of this hour on earlier days, and of the week's shape.
const (
	minutesHalfLife = 15 * time.Minute
	hoursHalfLife   = 2 * time.Hour
	daysHalfLife    = week
	weeksHalfLife   = 4 * week
)

// levels are the numbers of standby runners that a forecast chooses from: each up to 32, and then an
// eighth more each time, so that a large pool's history stays small.
var levels = func() []int {
	list := []int{0}
	for n := 1; n <= 1024; n += max(n/32*4, 1) {
		list = append(list, n)
	}
	return list
}()

// arrival is a queued job. The other fields are about the job that it follows, if it does: how long that
// ran, how long it waited, and whether it ran in this pool.
type arrival struct {
	at                  time.Time
	notice, aheadWaited time.Duration
	aheadIsOurs         bool
}

// arrivals holds, over several spans of time, the waiting that each level of standby would have saved.
type arrivals struct {
	// Requests are when runners were wanted within the last start-ups, in order, in Unix milliseconds.
	Requests []int64                  `json:"requests,omitempty"`
	Minutes  savings                  `json:"minutes,omitzero"`
	Hours    savings                  `json:"hours,omitzero"`
	Day      [day / time.Hour]savings `json:"day,omitzero"`
	// Week has one sum, the waiting with no standby, which says how busy each part of the week is.
	Week [week / weekPart]savings `json:"week,omitzero"`
}

// savings are sums that fade with time.
type savings struct {
	// At is when Seconds held, in Unix seconds.
	At int64 `json:"at,omitempty"`
	// Seconds are, for each level, the waiting that one of its runners would have saved.
	Seconds []float32 `json:"seconds,omitempty"`
}

// add replays one arrival against every level. With n standby runners, a job gets the runner that was
// requested n requests before its own, and waits for what is left of that runner's start-up.
func (a *arrivals) add(job arrival, startup time.Duration) {
	if job.notice >= startup {
		return
	}
	own := job.at.Add(-job.notice - job.aheadWaited).UnixMilli()
	expired, _ := slices.BinarySearch(a.Requests, job.at.Add(-3*startup).UnixMilli())
	a.Requests = a.Requests[expired:]
	ahead, _ := slices.BinarySearch(a.Requests, own)
	earlier, _ := slices.BinarySearch(a.Requests, own+1)
	a.Requests = slices.Insert(a.Requests, earlier, own)
	// ready is how long after this job's request the runner of another request is ready.
	ready := func(request int) int64 {
		if request < 0 {
			return 0
		}
		return max(a.Requests[request]+startup.Milliseconds()-own, 0)
	}
	wait := func(standby int) float32 {
		// Standby that only starts the job ahead sooner moves its wait to the followers, and saves nothing.
		aheadWaits := job.aheadWaited.Milliseconds()
		if job.aheadIsOurs {
			aheadWaits = ready(ahead - standby)
		}
		return float32(max(ready(earlier-standby)-aheadWaits-job.notice.Milliseconds(), 0)) / 1000
	}
	var saved []float32
	for i := 1; i < len(levels) && ready(earlier-levels[i-1]) > 0; i++ {
		saved = append(saved, (wait(levels[i-1])-wait(levels[i]))/float32(levels[i]-levels[i-1]))
	}
	activity := []float32{wait(0)}
	a.Requests = lastOf(a.Requests, levels[len(levels)-1])
	a.Minutes.add(saved, job.at, minutesHalfLife)
	a.Hours.add(saved, job.at, hoursHalfLife)
	a.Day[slot(job.at, time.Hour, day)].add(saved, job.at, daysHalfLife)
	a.Week[slot(job.at, weekPart, week)].add(activity, job.at, weeksHalfLife)
}

func (s *savings) add(saved []float32, at time.Time, halfLife time.Duration) {
	left := float32(s.left(at, halfLife))
	for i := range s.Seconds {
		s.Seconds[i] *= left
	}
	for i, seconds := range saved {
		if i == len(s.Seconds) {
			s.Seconds = append(s.Seconds, 0)
		}
		s.Seconds[i] += seconds
	}
	for len(s.Seconds) > 0 && math.Abs(s.level(len(s.Seconds)-1)) < 0.001 {
		s.Seconds = s.Seconds[:len(s.Seconds)-1]
	}
	s.At = at.Unix()
}

// left is the share of the sums that has not faded yet.
func (s *savings) left(now time.Time, halfLife time.Duration) float64 {
	return math.Exp2(-float64(max(now.Unix()-s.At, 0)) / halfLife.Seconds())
}

func (s *savings) level(i int) float64 {
	if i >= len(s.Seconds) {
		return 0
	}
	return float64(s.Seconds[i])
}

// standby is the level whose saved waiting, at the price, most exceeds its idle time.
// The last minutes, the last hours and this hour on earlier days have an equal say.
func (a *arrivals) standby(price float64, since, now time.Time) int {
	hour := &a.Day[slot(now, time.Hour, day)]
	// A sum that fades, divided by its mean life, is a rate.
	minutes := a.Minutes.left(now, minutesHalfLife) * math.Ln2 / minutesHalfLife.Seconds()
	hours := a.Hours.left(now, hoursHalfLife) * math.Ln2 / hoursHalfLife.Seconds()
	days := hour.left(now, daysHalfLife) * a.weekday(since, now) / max(watched(since, now, time.Hour, day, daysHalfLife), 1) / time.Hour.Seconds()
	runners, profit, most := 0, 0.0, 0.0
	for i := range min(max(len(a.Minutes.Seconds), len(a.Hours.Seconds), len(hour.Seconds)), len(levels)-1) {
		rate := (minutes*a.Minutes.level(i) + hours*a.Hours.level(i) + days*hour.level(i)) / 3
		if profit += (rate*price - 1) * float64(levels[i+1]-levels[i]); profit > most {
			runners, most = levels[i+1], profit
		}
	}
	return runners
}

// weekday compares this part of the week with the same hours of all days. It is 1 while that is unknown.
func (a *arrivals) weekday(since, now time.Time) float64 {
	var own, ownTime, all, allTime float64
	for days := range week / day {
		then := now.Add(-days * day)
		part := &a.Week[slot(then, weekPart, week)]
		if days > 0 {
			then = then.Truncate(weekPart).Add(weekPart - time.Second)
		}
		saved, seen := part.level(0)*part.left(then, weeksHalfLife), watched(since, then, weekPart, week, weeksHalfLife)
		if days == 0 {
			own, ownTime = saved, seen
		}
		all, allTime = all+saved, allTime+seen
	}
	if all == 0 {
		return 1
	}
	// Half a week of the mean is mixed in, so that one quiet day does not decide.
	return (own*allTime/all + 0.5) / (ownTime + 0.5)
}

// slot numbers the parts of a period.
func slot(t time.Time, part, period time.Duration) int {
	return int(t.Sub(t.Truncate(period)) / part)
}

// watched counts how often the part of the period that holds now has passed since a time, faded as its sums are.
func watched(since, now time.Time, part, period, halfLife time.Duration) float64 {
	if now.Before(since) {
		return 0
	}
	start := now.Truncate(part)
	earlier := math.Floor(max(start.Add(part).Sub(since).Seconds(), 0) / period.Seconds())
	fade := math.Exp2(-period.Seconds() / halfLife.Seconds())
	return now.Sub(start).Seconds()/part.Seconds() + fade*(1-math.Pow(fade, earlier))/(1-fade)
}
