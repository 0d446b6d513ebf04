package scaling

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// anyScene mixes every kind of runner, job and policy.
func anyScene(random *rand.Rand) *scene {
	s := newScene()
	n := func(limit int) int32 { return int32(random.IntN(limit)) }
	age := func() time.Duration { return time.Duration(random.Int64N(int64(12*minute) >> n(6))) }
	s.spec.MinRunners, s.spec.MinTotalRunners, s.spec.Paused, s.status.Target = n(3), n(4), n(20) == 0, n(12)
	s.max(n(12))
	for range n(3) {
		style := styles[n(len(styles))]
		s.metric(style.metric, style.scaling, fmt.Sprint(1+n(3)), fmt.Sprint(1+n(3)))
	}
	if n(2) == 0 {
		s.status.Scaling.LastStepAt = storedTime(ago(age()))
	}
	if n(4) == 0 {
		s.spec.Schedules = []v1alpha1.Schedule{{Name: "often", Cron: "*/7 * * * *", Duration: duration(3 * minute), MaxRunners: new(n(12))}}
	}
	reasons := []record.Reason{record.Unschedulable, record.ImagePull, record.QuotaExceeded}
	kinds := []func(){
		func() { s.queuedFor(age()) },
		func() { s.queue(3, age()) },
		func() { s.requested() },
		func() { s.starting().ScheduledAt = ago(age()) },
		func() { waits(s.starting(), reasons[n(2)], age()) },
		func() { waits(s.requested(), reasons[n(3)], age()) },
		func() { s.idle().RegisteredAt = ago(age()) },
		func() { s.idle().OfflineSince = ago(age()) },
		func() { s.idle().Veto(ago(age())) },
		func() { old(s.idle()) },
		func() { s.online(age()) },
		func() { s.busySince(age()) },
		func() { s.exited(age()) },
		func() { s.crashes(2, age()) },
	}
	for range n(12) {
		kinds[n(len(kinds))]()
	}
	return s
}

func TestAnyDecisionIsSafeAndStable(t *testing.T) {
	for seed := range uint64(600) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			s := anyScene(random)
			d := s.decide(t)
			checkSafe(t, s, d)

			slices.Reverse(s.Runners)
			slices.Reverse(s.Jobs)
			if got := outcome(Decide(s.Input)); got != outcome(d) {
				t.Errorf("the order of the records matters:\n%s\n%s", outcome(d), got)
			}

			// Until NextAt, time alone changes nothing.
			if s.Now = t0.Add(24 * time.Hour); !d.NextAt.IsZero() {
				s.Now = d.NextAt.Add(-1)
			}
			later := Decide(s.Input)
			if diff := cmp.Diff(d.Status, later.Status); diff != "" || outcome(later) != outcome(d) {
				t.Errorf("changed after %s with no timer:\n%s\n%s\n%s", s.Now.Sub(t0), outcome(d), outcome(later), diff)
			}
		})
	}
}

func outcome(d Decision) string {
	d.Retire = slices.SortedFunc(slices.Values(d.Retire), func(a, b Retirement) int { return int(a.Runner.Number() - b.Runner.Number()) })
	return actions(d)
}

func checkSafe(t *testing.T, s *scene, d Decision) {
	t.Helper()
	limit := Limits(s.Pool, s.Now).MaxRunners
	if held := countIf(s.Runners, (*record.Runner).Live); int(d.Status.Target) > limit || len(d.Create) > max(limit-held, 0) {
		t.Errorf("target %d, %d held and %d created, with a maximum of %d", d.Status.Target, held, len(d.Create), limit)
	}
	retired := map[string]bool{}
	for _, r := range d.Retire {
		if retired[r.Runner.Name] || r.Runner.Ending() || r.Runner.Phase == v1alpha1.RunnerBusy && r.Reason != record.Lingering {
			t.Errorf("retired the %s runner %s: %s", r.Runner.Phase, r.Runner.Name, actions(d))
		}
		if retired[r.Runner.Name] = true; r.Reason == record.Surplus && len(d.Create) > 0 {
			t.Errorf("swapped a runner for a new one: %s", actions(d))
		}
	}
}
