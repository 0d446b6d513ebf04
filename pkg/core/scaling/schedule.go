package scaling

import (
	"cmp"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// lookAhead bounds the search for the end of windows that overlap, which may never come.
const lookAhead = time.Hour

// PoolLimits are a pool's three limits at one moment.
type PoolLimits struct {
	MinRunners, MinTotalRunners, MaxRunners int
	// Schedule names the open window that set them, or is empty.
	Schedule string
	// Until is when a window may next open or close, or zero.
	Until time.Time
}

// Limits applies the first of the pool's schedules that is open at a time.
func Limits(pool *v1alpha1.RunnerPool, now time.Time) PoolLimits {
	return readPolicy(pool).limitsAt(pool, now)
}

func (p policy) limitsAt(pool *v1alpha1.RunnerPool, now time.Time) PoolLimits {
	var until time.Time
	schedule := &v1alpha1.Schedule{}
	for _, w := range p.windows {
		open, change := w.at(now)
		until = earliest(until, change)
		if open {
			schedule = w.Schedule
			break
		}
	}
	return PoolLimits{
		MinRunners:      int(ptr.Deref(schedule.MinRunners, pool.Spec.MinRunners)),
		MinTotalRunners: int(ptr.Deref(schedule.MinTotalRunners, pool.Spec.MinTotalRunners)),
		MaxRunners:      int(ptr.Deref(cmp.Or(schedule.MaxRunners, pool.Spec.MaxRunners), defaultMaxRunners)),
		Schedule:        schedule.Name,
		Until:           until,
	}
}

// window is an entry of spec.schedules, ready to use. It includes its start and not its end.
type window struct {
	*v1alpha1.Schedule
	start, end time.Time
	// opens is nil for a fixed window. It works on readings of clock.
	opens cron.Schedule
	clock localTime
}

var cronParser = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)

func readWindow(spec *v1alpha1.Schedule, path *field.Path) (*window, error) {
	w := &window{Schedule: spec}
	var errs [3]error
	w.start, errs[0] = readTime(spec.Start, path.Child("start"))
	w.end, errs[1] = readTime(spec.End, path.Child("end"))
	w.clock, errs[2] = readZone(spec.TimeZone, path.Child("timeZone"))
	switch err := cmp.Or(errs[:]...); {
	case err != nil:
		return nil, err
	case spec.End != "" && !w.end.After(w.start):
		return nil, field.Invalid(path.Child("end"), spec.End, "must be after start")
	case spec.Cron == "" && (spec.Start == "" || spec.End == ""):
		return nil, field.Required(path, "cron and duration, or start and end")
	case spec.Cron == "":
		return w, nil
	case durationOr(spec.Duration, 0) <= 0:
		return nil, field.Required(path.Child("duration"), "how long the window stays open, such as 8h")
	}
	var err error
	w.opens, err = readCron(spec.Cron, path.Child("cron"))
	return w, err
}

func readTime(value string, path *field.Path) (time.Time, error) {
	if value == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.RFC3339, value)
	if err != nil {
		return t, field.Invalid(path, value, "must be a time such as 2026-12-24T00:00:00Z")
	}
	return t, nil
}

func readCron(value string, path *field.Path) (cron.Schedule, error) {
	if strings.Contains(value, "=") {
		return nil, field.Invalid(path, value, "must have five fields; the zone belongs in timeZone")
	}
	// Readings of a wall clock are kept in UTC.
	opens, err := cronParser.Parse("TZ=UTC " + value)
	if err != nil {
		return nil, field.Invalid(path, value, "must be minute, hour, day, month and weekday (0-6 or SUN-SAT): "+err.Error())
	}
	if opens.Next(time.Unix(0, 0)).IsZero() {
		return nil, field.Invalid(path, value, "names a day that does not exist")
	}
	return opens, nil
}

// at tells whether the window is open, and when that may change.
func (w *window) at(now time.Time) (open bool, change time.Time) {
	switch {
	case w.opens != nil:
		return w.recurringAt(now)
	case now.Before(w.start):
		return false, w.start
	case now.Before(w.end):
		return true, w.end
	}
	return false, time.Time{}
}

// recurringAt measures on the wall clock, so that 22:00 for 10h ends at 08:00 on every night of the year.
func (w *window) recurringAt(now time.Time) (open bool, change time.Time) {
	reading, length := w.clock.read(now), w.Duration.Duration
	start := w.nextStart(reading.Add(-length))
	if start.IsZero() {
		return false, time.Time{}
	}
	if start.After(reading) {
		return false, w.clock.when(start, now)
	}
	end := start.Add(length)
	for end.Sub(reading) < lookAhead {
		if start = w.nextStart(start); start.IsZero() || start.After(end) {
			break
		}
		end = start.Add(length)
	}
	return true, w.clock.when(end, now)
}

// nextStart is the first reading after the given one at which the window opens, or zero.
func (w *window) nextStart(after time.Time) time.Time {
	if !w.start.IsZero() {
		after = latest(after, w.clock.read(w.start).Add(-time.Nanosecond))
	}
	start := w.opens.Next(after)
	if !w.end.IsZero() && start.After(w.clock.read(w.end)) {
		return time.Time{}
	}
	return start
}
