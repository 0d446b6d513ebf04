package scaling

import (
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

func TestWindows(t *testing.T) {
	london := func(cron string, length time.Duration) v1alpha1.Schedule {
		return v1alpha1.Schedule{Cron: cron, Duration: duration(length), TimeZone: "Europe/London"}
	}
	office, night := london("0 9 * * MON-FRI", 8*time.Hour), london("0 22 * * *", 10*time.Hour)
	fixed := v1alpha1.Schedule{Start: "2026-05-01T02:00:00+02:00", End: "2026-05-03T00:00:00Z"}
	bounded := v1alpha1.Schedule{Cron: "0 0 * * 5", Duration: duration(48 * time.Hour), Start: "2026-05-01T00:00:00Z", End: "2026-05-08T01:00:00Z"}
	// In 2026 London's clocks go forward on 29 March and back on 25 October, at 01:00 UTC.
	const layout = "2006-01-02 15:04"
	for _, c := range []struct {
		name     string
		schedule v1alpha1.Schedule
		now      string
		open     bool
		until    string
	}{
		{"Friday in winter time", office, "03-27 08:30", false, "03-27 09:00"},
		{"Sunday", office, "03-29 08:30", false, "03-30 08:00"},
		{"Monday in summer time", office, "03-30 08:30", true, "03-30 16:00"},
		{"the start is included", office, "03-27 09:00", true, "03-27 17:00"},
		{"the end is not", office, "03-27 17:00", false, "03-30 08:00"},
		{"across midnight", night, "01-10 03:00", true, "01-10 08:00"},
		{"the short night", night, "03-28 23:00", true, "03-29 07:00"},
		{"the long night", night, "10-24 23:00", true, "10-25 08:00"},
		{"a skipped start is awaited", london("30 1 * * *", time.Hour), "03-29 00:45", false, "03-29 01:00"},
		{"and opens with the jump", london("30 1 * * *", time.Hour), "03-29 01:00", true, "03-29 01:30"},
		{"a repeated start opens once", london("30 1 * * *", 15*minute), "10-25 00:35", true, "10-25 00:45"},
		{"and not twice", london("30 1 * * *", 15*minute), "10-25 01:35", false, "10-26 01:30"},
		{"open through the repeated hour", london("30 1 * * *", time.Hour), "10-25 01:10", true, "10-25 02:30"},
		{"whole days leave no gap", london("0 0 * * *", 24*time.Hour), "10-25 23:30", true, "10-27 00:00"},
		{"overlapping windows set no near timer", london("* * * * *", 5*minute), "01-10 03:00", true, "01-10 04:00"},
		{"before a fixed window", fixed, "04-30 23:59", false, "05-01 00:00"},
		{"in it", fixed, "05-01 00:00", true, "05-03 00:00"},
		{"after it", fixed, "05-03 00:00", false, ""},
		{"before the first recurrence", bounded, "04-24 12:00", false, "05-01 00:00"},
		{"the last one runs its length", bounded, "05-09 00:00", true, "05-10 00:00"},
		{"after the last", bounded, "05-15 00:00", false, ""},
	} {
		s := newScene()
		c.schedule.Name, c.schedule.MinRunners, s.spec.MinRunners = "window", new(int32(2)), 1
		s.spec.Schedules = []v1alpha1.Schedule{c.schedule}
		var err error
		if s.Now, err = time.Parse(layout, "2026-"+c.now); err != nil {
			t.Fatal(err)
		}
		d, want, until := s.decide(t), int32(1), ""
		if c.open {
			want = 2
		}
		if !d.NextAt.IsZero() {
			until = d.NextAt.UTC().Format("01-02 15:04")
		}
		if d.Status.Target != want || until != c.until {
			t.Errorf("%s: target %d until %q, want %d until %q", c.name, d.Status.Target, until, want, c.until)
		}
	}
}

func TestTheFirstOpenWindowWins(t *testing.T) {
	s := newScene()
	s.spec.MinRunners = 1
	s.spec.Schedules = []v1alpha1.Schedule{
		{Name: "unreadable", Cron: "soon", Duration: duration(time.Hour), MinRunners: new(int32(7))},
		{Name: "later", Cron: "30 12 * * *", Duration: duration(time.Hour), MinRunners: new(int32(8))},
		{Name: "first", Cron: "0 12 * * *", Duration: duration(time.Hour), MinTotalRunners: new(int32(3)), MaxRunners: new(int32(4))},
		{Name: "second", Cron: "0 12 * * *", Duration: duration(minute), MinRunners: new(int32(9))},
	}
	want := PoolLimits{MinRunners: 1, MinTotalRunners: 3, MaxRunners: 4, Schedule: "first", Until: t0.Add(30 * minute)}
	if got := Limits(s.Pool, t0); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
