package scaling

import (
	"strings"
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

const (
	busy       = v1alpha1.MetricBusyPercentage
	queue      = v1alpha1.MetricQueue
	step       = v1alpha1.ScalingStep
	percentage = v1alpha1.ScalingPercentage
	depth      = v1alpha1.ScalingQueueDepth
)

// at gives the pool a last target, and as many runners.
func (s *scene) at(last, busy int) {
	s.status.Target = int32(last)
	times(busy, s.busy)
	times(last-busy, s.idle)
}

// The cases are ARC's arithmetic. Where arc is set, ARC gives that instead, and docs/scaling.md says why.
func TestBusyMetricAgainstARC(t *testing.T) {
	for _, c := range []struct {
		last, busy, queued                int
		scaling                           v1alpha1.ScalingType
		upAt, downAt, up, down            string
		minTotal, max, sinceUp, want, arc int32
	}{
		{last: 10, busy: 8, want: 13},
		{last: 10, busy: 7, want: 10},
		{last: 10, busy: 3, want: 10},
		{last: 10, busy: 2, want: 7},
		{last: 1, busy: 1, want: 2},
		{last: 4, busy: 6, want: 6},
		{last: 4, busy: 1, want: 2},
		{last: 1, minTotal: 1, want: 1},
		{last: 1, want: 0},
		{last: 4, busy: 3, upAt: "75%", up: "1.4", want: 6},
		{last: 10, busy: 5, upAt: "0.4", downAt: ".6", want: 13},
		{last: 10, busy: 10, up: "1.1", want: 11},
		{last: 50, busy: 50, up: "1.1", want: 55, arc: 56},
		{last: 100, busy: 100, up: "110%", want: 110, arc: 111},
		{last: 25, busy: 25, up: "2.2", want: 55, arc: 56},
		{last: 90, want: 63, arc: 62},
		{last: 170, want: 119, arc: 118},
		{last: 10, busy: 10, up: "1", want: 11, arc: 10},
		{last: 12, down: "1.2", want: 10, arc: 14},
		{last: 12, down: "1", want: 11, arc: 12},
		{last: 10, busy: 8, scaling: step, up: "2", want: 12},
		{last: 10, busy: 2, scaling: step, down: "1", want: 9},
		{last: 2, scaling: step, down: "5", minTotal: 1, want: 1},
		{scaling: step, up: "2", want: 0},
		{busy: 1, want: 1},
		{busy: 1, scaling: step, up: "2", want: 2},
		{queued: 7, want: 7},
		{last: 10, busy: 2, queued: 50, want: 52, arc: 7},
		{last: 10, busy: 10, max: 12, want: 12},
		{last: 10, minTotal: 8, want: 8},
		{last: 10, sinceUp: 599, want: 10},
		{last: 10, sinceUp: 600, want: 7},
		{last: 10, busy: 10, sinceUp: 60, want: 13},
		{last: 10, busy: 5, max: 5, sinceUp: 1, want: 5, arc: 10},
		{last: 5, busy: 3, minTotal: 20, max: 10, want: 10, arc: 20},
		{last: 20, busy: 10, minTotal: 20, max: 10, want: 10},
		{last: 10, busy: 10, up: "99999999999999999999", want: 1000},
	} {
		s := newScene()
		s.at(c.last, c.busy)
		config := s.metric(busy, c.scaling, c.up, c.down)
		config.ScaleUpThreshold, config.ScaleDownThreshold = value(c.upAt), value(c.downAt)
		s.spec.MinTotalRunners, s.spec.ScaleDownDelay = c.minTotal, duration(10*minute)
		if s.max(1000); c.max > 0 {
			s.max(c.max)
		}
		if c.queued > 0 {
			s.metric(queue, "", "", "")
			times(c.queued, s.queued)
		}
		if c.sinceUp > 0 {
			at := storedTime(ago(time.Duration(c.sinceUp) * sec))
			s.status.Scaling = v1alpha1.ScalingState{LastStepAt: at, LastStepUpAt: at}
		}
		if d := s.decide(t); d.Status.Target != c.want || readyOf(d).Reason != ReasonReady {
			t.Errorf("%+v: target %d, %s", c, d.Status.Target, readyOf(d).Message)
		}
	}
}

func TestSteps(t *testing.T) {
	stepped := func(s *scene, d time.Duration) { s.status.Scaling.LastStepAt = storedTime(ago(d)) }
	run(t, []row{
		{"never overshoots", func(s *scene) { s.metric(busy, step, "2", "1"); s.max(3); s.at(2, 2) }, "target 3; create 3"},
		{"no timer at the maximum", func(s *scene) { s.metric(busy, step, "2", "1"); s.max(2); s.at(2, 2); stepped(s, sec) }, "target 2"},
		{"nor at the minimum", func(s *scene) { s.metric(busy, step, "2", "1"); s.spec.MinRunners = 2; s.at(2, 0) }, "target 2"},
		{"one per interval", func(s *scene) { s.metric(busy, step, "2", "1"); s.at(2, 2); stepped(s, 45*sec) }, "target 2; next 15s"},
		{"an interval of 0 is a second", func(s *scene) { s.metric(queue, step, "", ""); s.spec.StepInterval = duration(0); times(3, s.queued) }, "target 1; create 1; next 1s"},
		{"the limits do not wait", func(s *scene) { s.metric(busy, step, "", ""); s.spec.MinRunners = 1; s.at(2, 2); stepped(s, sec) }, "target 3; create 3"},
		{"down, and again later", func(s *scene) { s.metric(busy, step, "2", "1"); s.at(3, 0) }, "target 2; retire 3:Surplus; next 1m0s"},
		{"not down while a job is queued", func(s *scene) { s.metric(busy, step, "2", "1"); s.at(3, 0); s.queued() }, "target 3"},
		{"held jobs do not stop it", func(s *scene) {
			s.metric(queue, step, "", "9")
			s.at(3, 0)
			s.queue(50, minute)
			s.status.Scaling.HeldUpTo = storedTime(t0)
		}, "target 1; retire 3:Surplus 2:Surplus"},
		{"a pool at zero wakes", func(s *scene) { s.metric(busy, percentage, "", ""); stepped(s, 0); times(5, s.queued) }, "target 1; create 1"},
		{"queue: up while jobs outnumber the target", func(s *scene) { s.metric(queue, step, "2", ""); s.at(1, 1); times(5, s.queued) }, "target 3; create 2 3; next 1m0s"},
		{"queue: level", func(s *scene) { s.metric(queue, step, "2", ""); s.at(2, 2) }, "target 2"},
		{"queue: down, not below the jobs", func(s *scene) { s.metric(queue, step, "", "5"); s.at(3, 2) }, "target 2; retire 3:Surplus"},
		{"the largest wish wins", func(s *scene) { s.metric(queue, depth, "", ""); s.metric(busy, step, "3", ""); s.at(1, 1); s.queued() }, "target 4; create 2 3 4"},
		{"repositoryNames narrows one metric", func(s *scene) {
			s.metric(queue, depth, "", "")
			s.metric(busy, step, "", "")
			s.spec.Metrics[0].RepositoryNames = []string{"API"}
			times(5, s.queued)
			s.Jobs[0].Spec.Repository, s.Jobs[1].Spec.Repository = "acme/api", "acme/api"
		}, "target 2; create 1 2"},
	})
}

func TestStepsFollowEachOtherWithNoEvent(t *testing.T) {
	s := newScene()
	s.metric(queue, step, "2", "3")
	s.spec.StepInterval, s.spec.ScaleDownDelay = duration(10*sec), duration(minute)
	s.max(5)
	times(9, s.queued)
	for i, want := range []struct {
		at     time.Duration
		target int32
	}{{0, 2}, {10 * sec, 4}, {20 * sec, 5}, {80 * sec, 2}, {90 * sec, 0}} {
		d := s.decide(t)
		if s.Now != t0.Add(want.at) || d.Status.Target != want.target || !d.Binding {
			t.Fatalf("step %d: target %d at %s, binding %v; want %+v", i, d.Status.Target, s.Now.Sub(t0), d.Binding, want)
		}
		if want.target == 5 {
			s.Jobs = nil
			d = s.decide(t)
		}
		s.Now = d.NextAt
	}
	if !s.Now.IsZero() {
		t.Errorf("a settled pool asks for a count at %s", s.Now)
	}
}

func TestTargetReason(t *testing.T) {
	for want, given := range map[string]func(*scene){
		"0 busy + 0 queued + 0 idle = 0, raised to minTotalRunners 2": func(s *scene) { s.spec.MinTotalRunners = 2 },
		"paused: 1 busy":                                                           func(s *scene) { s.spec.Paused = true; s.busy() },
		"2 of 4 busy is between 30% and 80%":                                       func(s *scene) { s.metric(busy, step, "2", ""); s.at(2, 2) },
		"0 busy + 2 idle = 2":                                                      func(s *scene) { s.metric(busy, step, "", ""); s.spec.MinRunners = 2 },
		"no step down while a job is queued":                                       func(s *scene) { s.metric(busy, step, "", ""); s.at(4, 0); s.queued() },
		"2 of 2 busy is at or above 80%: stepping up, capped at 2":                 func(s *scene) { s.metric(busy, step, "", ""); s.at(2, 2); s.max(2) },
		"0 busy + 1 queued + 0 idle = 1; 9 jobs that GitHub holds back count as 1": func(s *scene) { s.online(3 * minute); s.queue(9, 3*minute) },
		`0 busy + 0 queued + 4 idle = 4 (schedule "noon")`: func(s *scene) {
			s.spec.Schedules = []v1alpha1.Schedule{{Name: "noon", Cron: "0 12 * * *", Duration: duration(minute), MinRunners: new(int32(4))}}
		},
	} {
		s := newScene()
		given(s)
		if got := s.decide(t).Status.TargetReason; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCheckNamesTheField(t *testing.T) {
	schedule := func(schedule v1alpha1.Schedule) func(*scene) {
		return func(s *scene) { s.spec.Schedules = []v1alpha1.Schedule{schedule} }
	}
	cron := func(cron, zone string) func(*scene) {
		return schedule(v1alpha1.Schedule{Cron: cron, TimeZone: zone, Duration: duration(minute)})
	}
	for _, c := range []row{
		{given: func(s *scene) { s.metric("CPU", "", "", "") }, want: "spec.metrics[0].type"},
		{given: func(s *scene) { s.metric(busy, depth, "", "") }, want: `scalingConfig.type: Unsupported value: "queueDepth": supported values: "percentage", "step"`},
		{given: func(s *scene) { s.metric(busy, step, "1.5", "") }, want: "scaleUpValue"},
		{given: func(s *scene) { s.metric(busy, step, "", "-1") }, want: "scaleDownValue"},
		{given: func(s *scene) { s.metric(busy, percentage, "1e999999999", "") }, want: "scaleUpValue"},
		{given: func(s *scene) { s.metric(busy, percentage, "", "0") }, want: "scaleDownValue"},
		{given: func(s *scene) { s.metric(busy, "", "", "").ScaleUpThreshold = value("75") }, want: "scaleUpThreshold"},
		{given: cron("61 * * * *", ""), want: "spec.schedules[0].cron"},
		{given: cron("@every 1h", ""), want: "spec.schedules[0].cron"},
		{given: cron("TZ=UTC", ""), want: "timeZone"},
		{given: cron(" ", ""), want: "spec.schedules[0].cron"},
		{given: cron("0 0 30 2 *", ""), want: "does not exist"},
		{given: cron("0 0 * * *", "Mars/Olympus"), want: "spec.schedules[0].timeZone"},
		{given: cron("0 0 * * *", "Local"), want: "spec.schedules[0].timeZone"},
		{given: schedule(v1alpha1.Schedule{Cron: "0 0 * * *"}), want: "spec.schedules[0].duration"},
		{given: schedule(v1alpha1.Schedule{Start: "Monday"}), want: "spec.schedules[0].start"},
		{given: schedule(v1alpha1.Schedule{Start: "2026-01-02T00:00:00Z", End: "2026-01-01T00:00:00Z"}), want: "spec.schedules[0].end"},
		{given: schedule(v1alpha1.Schedule{}), want: "cron and duration, or start and end"},
	} {
		s := newScene()
		c.given(s)
		if err := Check(s.Pool); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
