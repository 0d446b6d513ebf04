package plan

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// overlap has two pools that fit the same jobs, with one runner each. The runner of other has just taken the job
// of linux, whose own runner is old enough to be retired. The job of other still waits.
type overlap struct {
	linux, other   *v1alpha1.RunnerPool
	taken, waiting *v1alpha1.WorkflowJob
	spare, busy    *record.Runner
}

func newOverlap() *overlap {
	o := &overlap{linux: poolOf("ci", "linux"), other: poolOf("ci", "other")}
	o.other.Spec.Labels = []string{"linux", "other"}
	o.taken, o.waiting = jobOf("taken", "ci/linux", v1alpha1.JobQueued), jobOf("waiting", "ci/linux", v1alpha1.JobQueued)
	o.waiting.Status.Pool = "ci/other"
	runnerOf := func(pool *v1alpha1.RunnerPool, phase v1alpha1.RunnerPhase) *record.Runner {
		pool.Status.Access = &v1alpha1.Access{}
		return &record.Runner{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: record.TicketName(record.Prefix(pool), 1)},
			Pool:       pool.Name, Phase: phase, RequestedAt: noon.Add(-2 * time.Minute), RegisteredAt: noon.Add(-2 * time.Minute),
		}
	}
	o.spare, o.busy = runnerOf(o.linux, v1alpha1.RunnerStarting), runnerOf(o.other, v1alpha1.RunnerBusy)
	record.Advance(o.taken, record.JobUpdate{Phase: v1alpha1.JobStarted, Runner: o.busy.Name}, noon)
	return o
}

func (o *overlap) view(pools ...*v1alpha1.RunnerPool) View {
	return NewIndex(record.Snapshot{Pools: pools, Jobs: []*v1alpha1.WorkflowJob{o.taken, o.waiting}, Runners: []*record.Runner{o.spare, o.busy}})
}

func TestAPoolThatTookAJobGivesOneInReturn(t *testing.T) {
	for name, c := range map[string]struct {
		change           func(*overlap)
		created, retired int
	}{
		"both fit the job":         {func(*overlap) {}, 0, 0},
		"the job spilled before":   {func(o *overlap) { o.waiting.Status.LeftPools = []string{"ci/linux"} }, 0, 0},
		"only its own pool fits":   {func(o *overlap) { o.waiting.Spec.Labels = []string{"other"} }, 1, 1},
		"it was left untaken":      {func(o *overlap) { o.waiting.Status.UntakenIn = []string{"ci/linux"} }, 1, 1},
		"the other pool is paused": {func(o *overlap) { o.linux.Spec.Paused = true }, 1, 1},
		"the runner is a standby":  {func(o *overlap) { o.linux.Spec.MinRunners = 1 }, 1, 0},
		"the job was its own":      {func(o *overlap) { o.taken.Status.Pool = "ci/other" }, 1, 1},
		"it was taken long ago":    {func(o *overlap) { o.taken.Status.StartedAt.Time = noon.Add(-swapWindow) }, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOverlap()
			c.change(o)
			view := o.view(o.linux, o.other)
			gets, gives := For(view, linux, noon), For(view, record.PoolRef(o.other), noon)
			confirmed := gets.Again(o.view(o.linux), noon)
			if len(gives.Create) != c.created || len(gets.Retire) != c.retired || len(confirmed.Retire) != c.retired {
				t.Errorf("%d created, and %d and then %d retired, want %d and %d", len(gives.Create), len(gets.Retire), len(confirmed.Retire), c.created, c.retired)
			}
			if moves := slices.Concat(gets.Moves(view, nil), gives.Moves(view, nil)); len(moves) != 1-c.created {
				t.Errorf("%d moves, want %d", len(moves), 1-c.created)
			}
		})
	}
}

func TestASwapIsMadeOnceAndKeepsTheJobsHistory(t *testing.T) {
	o := newOverlap()
	before := o.view(o.linux, o.other)
	gives := For(before, record.PoolRef(o.other), noon)
	o.waiting = gives.Moves(before, nil)[0].Apply(noon)
	if status := o.waiting.Status; status.Pool != "ci/linux" || status.MovedAt != nil || len(status.LeftPools) > 0 {
		t.Errorf("the job's status is %+v", status)
	}
	after := o.view(o.linux, o.other)
	for _, ref := range after.Names() {
		if p := For(after, ref, noon); len(p.Create)+len(p.Retire)+len(p.Moves(after, nil)) > 0 {
			t.Errorf("%s creates %v, retires %v and moves %v", ref, p.Create, p.Retire, p.Moves(after, nil))
		}
	}
}
