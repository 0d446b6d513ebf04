package usage

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

var midnight = time.Date(2026, 3, 4, 0, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return midnight.Add(time.Duration(seconds) * time.Second) }

// finished runs from 100 s before midnight until 70 s after.
func finished(n int) *record.Runner {
	return &record.Runner{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: fmt.Sprint("linux-abcde-", n), UID: types.UID(fmt.Sprint(n))},
		Pool:       "linux", Phase: v1alpha1.RunnerFinished, Reason: record.Exited, Requests: "cpu=500m,memory=2Gi,nvidia.com/gpu=1",
		RequestedAt: at(-130), RunningAt: at(-100), ExitedAt: at(70), FinishedAt: at(71),
	}
}

func used(seconds float64) events.Usage {
	return events.Usage{RunnerSeconds: seconds, CPUSeconds: seconds / 2, MemoryGiBSeconds: 2 * seconds, GPUSeconds: seconds}
}

func jobOn(runner string, queued, started, done int) *v1alpha1.WorkflowJob {
	micro := func(seconds int) *metav1.MicroTime { return new(metav1.NewMicroTime(at(seconds))) }
	return &v1alpha1.WorkflowJob{
		ObjectMeta: metav1.ObjectMeta{Name: "job", Labels: map[string]string{v1alpha1.LabelPhase: string(v1alpha1.JobDone)}},
		Spec:       v1alpha1.WorkflowJobSpec{Repository: "acme/web", Workflow: "CI"},
		Status:     v1alpha1.WorkflowJobStatus{Runner: runner, QueuedAt: micro(queued), StartedAt: micro(started), DoneAt: micro(done)},
	}
}

func TestRows(t *testing.T) {
	const name = "linux-abcde-1"
	idle := func(day string, seconds float64) Row {
		return Row{Key{day, "ci/linux", Idle, Idle}, Totals{Idle: used(seconds)}}
	}
	before, web := idle("2026-03-03", 100), Key{"2026-03-04", "ci/linux", "acme/web", "CI"}
	timed := jobOn(name, 4, 69, 69)
	timed.Status.GitHub.StartedAt = new(metav1.NewTime(at(10)))
	claim := func(r *record.Runner) { r.Job, r.BusyAt = "job", at(10) }
	for title, c := range map[string]struct {
		change func(*record.Runner)
		job    *v1alpha1.WorkflowJob
		want   []Row
	}{
		"no job": {func(*record.Runner) {}, nil, []Row{before, idle("2026-03-04", 70)}},
		"a job": {claim, jobOn(name, 4, 10, 69), []Row{
			before, idle("2026-03-04", 10), {web, Totals{Jobs: 1, Waits: 1, WaitSeconds: 6, MaxWaitSeconds: 6, Busy: used(60)}},
		}},
		"its start unheard": {claim, jobOn(name, 4, 69, 69), []Row{before, idle("2026-03-04", 4), {web, Totals{Jobs: 1, Busy: used(66)}}}},
		"its start known from GitHub": {claim, timed, []Row{
			before, idle("2026-03-04", 10), {web, Totals{Jobs: 1, Waits: 1, WaitSeconds: 6, MaxWaitSeconds: 6, Busy: used(60)}},
		}},
		"evicted under it": {func(r *record.Runner) { r.Reason = record.Evicted }, jobOn(name, 10, 10, 600), []Row{
			before, idle("2026-03-04", 10), {web, Totals{Jobs: 1, Interrupted: 1, Waits: 1, Busy: used(60)}},
		}},
		"its record gone": {claim, nil, []Row{
			before, idle("2026-03-04", 10), {Key{"2026-03-04", "ci/linux", Unknown, Unknown}, Totals{Jobs: 1, Busy: used(60)}},
		}},
		"it ran elsewhere after all": {claim, jobOn("linux-abcde-2", 4, 10, 69), []Row{before, idle("2026-03-04", 70)}},
		"never started":              {func(r *record.Runner) { r.RunningAt = time.Time{} }, nil, nil},
		"still idle": {func(r *record.Runner) {
			r.Phase, r.ExitedAt, r.FinishedAt = v1alpha1.RunnerIdle, time.Time{}, time.Time{}
		}, nil, []Row{
			before, idle("2026-03-04", 1000),
		}},
	} {
		runner := finished(1)
		c.change(runner)
		var jobs []*v1alpha1.WorkflowJob
		if c.job != nil {
			jobs = append(jobs, c.job)
		}
		if diff := cmp.Diff(c.want, Join([]*record.Runner{runner}, jobs)[0].Rows(at(1000))); diff != "" {
			t.Errorf("%s: %s", title, diff)
		}
	}
}

// Each step of a sweep is one call to the API server. Two sweeps interleave, and either may die at any step.
func TestEachRunnerCountsOnceThroughCrashesAndRaces(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var stored Journal
		var version, made int
		var records []*record.Runner
		days := map[string]Day{}
		newSweep := func() []func() bool {
			var journal Journal
			var read int
			var listed []*record.Runner
			write := func() bool {
				if read != version {
					return false
				}
				stored, version, read = journal, version+1, version+1
				return true
			}
			take := func(date string) func() bool {
				return func() bool {
					if d := days[date]; slices.Contains(journal.PendingDays(), date) && d.Take(date, &journal) {
						days[date] = d
					}
					return true
				}
			}
			return []func() bool{
				func() bool { journal, read = stored, version; return true },
				func() bool { listed = slices.Clone(records); return true },
				take("2026-03-03"), take("2026-03-04"),
				func() bool { journal.Count(journal.Due(Join(listed, nil), at(1000)), listed, at(1000)); return write() },
				take("2026-03-03"), take("2026-03-04"),
				func() bool { journal.Pending = nil; return write() },
				func() bool { records = slices.DeleteFunc(slices.Clone(records), journal.Has); return true },
			}
		}
		var sweeps [2][]func() bool
		for range 300 {
			if random.IntN(5) == 0 {
				made++
				records = append(records, finished(made))
			}
			if s := &sweeps[random.IntN(2)]; len(*s) > 0 && random.IntN(15) > 0 && (*s)[0]() {
				*s = (*s)[1:]
			} else {
				*s = newSweep()
			}
		}
		for _, step := range newSweep() {
			step()
		}
		if first, second := days["2026-03-03"].Rows[0].Idle, days["2026-03-04"].Rows[0].Idle; first != used(100*float64(made)) || second != used(70*float64(made)) {
			t.Fatalf("seed %d: %d runners gave %+v and %+v", seed, made, first, second)
		}
	}
}

func TestADayFitsAndKeepsItsTotalsWhateverItHolds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, pools := range []int{3, 6000} {
		journal := &Journal{Batch: 1, Pending: []Row{{Key{"d", "ci/0", "acme/big", "CI"}, Totals{Jobs: 1, Busy: used(1e6)}}}}
		for n := range 8000 {
			name := fmt.Sprintf("%x%x%x%x", random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64())
			journal.Pending = append(journal.Pending, Row{Key{"d", fmt.Sprint("ci/", n%pools), "acme/" + name, name[7:]}, Totals{Jobs: 1, Busy: used(10)}})
		}
		var d, read Day
		d.Take("d", journal)
		data, err := d.Encode()
		if err != nil || len(data) > MaxDayBytes || Decode(data, &read) != nil {
			t.Fatalf("%d bytes, %v", len(data), err)
		}
		total := Merge(read.Rows, func(Key) Key { return Key{} })[0]
		if total.Jobs != 8001 || math.Abs(total.Busy.RunnerSeconds-1_080_000) > 0.1 || read.Rows[0].Repository != "acme/big" || len(read.Rows) < 500 {
			t.Errorf("%d pools: %d rows add up to %+v, and the largest is %+v", pools, len(read.Rows), total, read.Rows[0])
		}
	}
}
