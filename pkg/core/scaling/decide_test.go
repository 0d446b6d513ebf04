package scaling

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

func TestQueueDepth(t *testing.T) {
	run(t, []row{
		{"an empty pool sets no timer", func(*scene) {}, "target 0"},
		{"nor does a standby runner", func(s *scene) { s.spec.MinRunners = 1; s.online(time.Hour) }, "target 1"},
		{"a runner per job", func(s *scene) { s.busy(); times(2, s.queued) }, "target 3; create 2 3"},
		{"minRunners is on top of demand", func(s *scene) { s.spec.MinRunners = 2; s.busy(); s.queued() }, "target 4; create 2 3 4"},
		{"minTotalRunners is a floor", func(s *scene) { s.spec.MinTotalRunners = 2; s.busy() }, "target 2; create 2"},
		{"the maximum beats the minimums", func(s *scene) { s.spec.MinRunners, s.spec.MinTotalRunners = 5, 5; s.max(2) }, "target 2; create 1 2"},
		{"a maximum of 0 is a limit", func(s *scene) { s.max(0); s.queued() }, "target 0; overflow 1"},
		{"a Retiring runner is no supply", func(s *scene) { s.exited(minute); s.queued() }, "target 1; create 2"},
		{"but holds its slot", func(s *scene) { s.max(1); s.exited(minute); s.queued() }, "target 1; overflow 1"},
		{"another pool's job", func(s *scene) { s.queued().Status.Pool = "ci/other" }, "target 0"},
		{"a job that no longer fits", func(s *scene) { s.queued().Spec.Labels = []string{"gpu"} }, "target 0; overflow 1"},
	})
}

func TestTickets(t *testing.T) {
	run(t, []row{
		{"tombstones keep their numbers", func(s *scene) { times(2, s.finished); s.queued() }, "target 1; create 3"},
		{"gaps first", func(s *scene) { times(3, s.requested); s.Runners = s.Runners[2:]; times(4, s.queued) }, "target 4; create 1 2 4"},
		{"none under the floor", func(s *scene) { s.status.Floor = 40; s.busy(); s.queued() }, "target 2; create 40"},
	})
	s := newScene()
	times(5, s.finished)
	s.status.Floor = 3
	if got := LowestUnused(s.Pool, s.Runners); got != 6 {
		t.Errorf("LowestUnused = %d, want 6", got)
	}
}

func TestEitherRecordCounts(t *testing.T) {
	start := func(s *scene, d time.Duration) {
		record.Advance(s.queuedFor(d), record.JobUpdate{Phase: v1alpha1.JobStarted, Runner: s.idle().Name}, ago(d))
	}
	run(t, []row{
		{"the job's record", func(s *scene) { start(s, sec); s.queued() }, "target 2; create 2"},
		{"the runner's record", func(s *scene) { s.idle().Claim(s.queued().Name, t0) }, "target 1; next 10m0s"},
		{"a tombstone's claim", func(s *scene) { s.finished().Claim(s.queued().Name, t0) }, "target 0"},
		{"a claim older than the job's record", func(s *scene) { s.finished().Claim(s.queued().Name, ago(minute)) }, "target 1; create 2"},
		{"a job of an earlier runner of that name", func(s *scene) { start(s, 2*time.Hour); s.queued() }, "target 1"},
	})
}

func TestUnexplainedRunnersOffsetJobs(t *testing.T) {
	run(t, []row{
		{"a clean exit", func(s *scene) { s.exited(10 * sec); times(2, s.queued) }, "target 1; create 2; next 20s"},
		{"a Finished one", func(s *scene) { s.exited(10 * sec).Finish(t0); s.queued() }, "target 0; next 20s"},
		{"for 30 s", func(s *scene) { s.exited(30 * sec); s.queued() }, "target 1; create 2"},
		{"down to zero", func(s *scene) { s.spec.MinRunners = 1; s.exited(sec) }, "target 1; create 2"},
		{"not a crash", func(s *scene) { s.exited(sec).ExitCode = new(int32(1)); s.queued() }, "target 1; create 2"},
		{"not one that we deregistered", func(s *scene) { s.exited(sec).Deregistered = true; s.queued() }, "target 1; create 2"},
		{"not one with a job", func(s *scene) { s.exited(sec).Claim("other", t0); s.queued() }, "target 1; create 2"},
		{"a veto", func(s *scene) { s.idle().Veto(ago(5 * sec)); s.queued() }, "target 1; next 25s"},
		{"once, when it exits too", func(s *scene) { s.exited(sec).VetoedAt = ago(minute); s.queued() }, "target 1; create 2"},
		{"a guess retires nothing", func(s *scene) { s.exited(10 * sec); s.requested(); s.queued() }, "target 0; next 20s"},
	})
}

func TestSurplus(t *testing.T) {
	young := func(r *record.Runner) { r.RegisteredAt = ago(20 * sec) }
	run(t, []row{
		{"least ready first, then the highest ticket", func(s *scene) {
			s.spec.MinRunners = 1
			s.requested()
			s.starting()
			times(2, s.idle)
			s.busy()
		}, "target 2; retire 1:Surplus 2:Surplus 4:Surplus"},
		{"ticket 10 is above 9", func(s *scene) { s.spec.MinRunners = 9; times(10, s.idle) }, "target 9; retire 10:Surplus"},
		{"a stolen job's runner waits for the delay", func(s *scene) {
			young(s.idle())
			record.Advance(s.queued(), record.JobUpdate{Phase: v1alpha1.JobStarted, Runner: "foreign"}, t0)
		}, "target 0; next 40s"},
		{"a standby is not swapped for a young one", func(s *scene) { s.spec.MinRunners = 1; s.idle(); young(s.idle()) }, "target 1; next 40s"},
		{"an unregistered runner does not wait", func(s *scene) { s.requested().RequestedAt = t0 }, "target 0; retire 1:Surplus"},
		{"a lowered maximum does not wait", func(s *scene) { s.max(1); s.busy(); young(s.idle()) }, "target 1; retire 2:Surplus"},
		{"busy runners above the maximum stay", func(s *scene) { s.max(1); times(3, s.busy) }, "target 1"},
		{"another pool's job took our runner", func(s *scene) { s.busy(); s.Jobs[0].Status.Pool = "ci/small"; s.queued() }, "target 2; create 2"},
		{"paused", func(s *scene) {
			s.spec.Paused, s.spec.MinRunners = true, 3
			s.busy()
			young(s.idle())
			s.queued()
		}, "target 1; retire 2:Surplus; overflow 2; Paused"},
		{"deleted", func(s *scene) {
			s.Pool.DeletionTimestamp = &metav1.Time{Time: t0}
			s.busy()
			young(old(s.idle()))
			s.queued()
		}, "target 1; retire 2:PoolDeleted; overflow 2; Deleting"},
	})
}

func TestTemplateChange(t *testing.T) {
	standby := func(s *scene, n int) {
		s.spec.MinRunners = int32(n)
		times(n, func() *record.Runner { return old(s.idle()) })
	}
	run(t, []row{
		{"successors start first", func(s *scene) { standby(s, 2); old(s.busy()) }, "target 3; create 4 5"},
		{"an old runner goes when a new one is online", func(s *scene) { standby(s, 2); s.online(sec); s.starting() }, "target 2; retire 2:Replaced"},
		{"a running container is not enough", func(s *scene) { standby(s, 2); times(2, s.idle) }, "target 2"},
		{"a full pool stops at the first failure", func(s *scene) { standby(s, 3); s.spec.MinRunners = 5; s.max(3); s.crashes(1, sec) }, "target 3"},
		{"a quota frees one batch at a time", func(s *scene) {
			standby(s, 4)
			times(4, func() *record.Runner { return waits(s.requested(), record.QuotaExceeded, 0) })
		}, "target 4; retire 4:Replaced; probe 5; QuotaExceeded; next 3s"},
		{"a pending one goes at once", func(s *scene) { old(s.starting()); s.queued() }, "target 1; create 2; retire 1:Replaced"},
		{"a full pool goes a quarter at a time", func(s *scene) { standby(s, 8); s.max(8) }, "target 8; retire 8:Replaced 7:Replaced"},
		{"and waits for that quarter", func(s *scene) { standby(s, 2); s.max(2); s.Runners[1].Retire(record.Replaced, "", t0) }, "target 2"},
		{"one spare slot is enough", func(s *scene) { standby(s, 2); s.max(3) }, "target 2; create 3"},
		{"the successor needs its quota", func(s *scene) {
			standby(s, 1)
			waits(s.requested(), record.QuotaExceeded, 0)
		}, "target 1; retire 1:Replaced; probe 2; QuotaExceeded; next 3s"},
		{"or its node", func(s *scene) { standby(s, 1); waits(s.starting(), record.Unschedulable, 5*minute) }, "target 1; retire 1:Replaced"},
		{"a broken template leaves the old runners", func(s *scene) { standby(s, 2); s.failed(record.ImagePull, sec) }, "target 2; ImagePullFailed; next 9s"},
	})
}

func TestDeadlines(t *testing.T) {
	one := func(change func(*scene)) func(*scene) {
		return func(s *scene) { s.spec.MinTotalRunners = 1; change(s) }
	}
	done := func(s *scene, d time.Duration) *record.Runner {
		r := s.busy()
		record.Advance(s.Jobs[0], record.JobUpdate{Phase: v1alpha1.JobDone}, ago(d))
		return r
	}
	run(t, []row{
		{"slow to start", one(func(s *scene) { s.starting().ScheduledAt = ago(9 * minute) }), "target 1; next 1m0s"},
		{"too slow", one(func(s *scene) { s.starting().ScheduledAt = ago(10 * minute) }), "target 1; retire 1:StartTimeout"},
		{"registered late", one(func(s *scene) { r := s.starting(); r.ScheduledAt, r.RegisteredAt = ago(time.Hour), t0 }), "target 1; next 30s"},
		{"no image", one(func(s *scene) { waits(s.starting(), record.ImagePull, 10*minute) }), "target 1; retire 1:ImagePullFailed"},
		{"no node is no failure", one(func(s *scene) { waits(s.starting(), record.Unschedulable, time.Hour) }), "target 1"},
		{"offline for a while", one(func(s *scene) { s.idle().OfflineSince = ago(minute) }), "target 1; next 2m0s"},
		{"never online", one(func(s *scene) { s.idle().OfflineSince = ago(3 * minute) }), "target 1; retire 1:NeverOnline"},
		{"went offline", one(func(s *scene) { s.online(time.Hour).OfflineSince = ago(3 * minute) }), "target 1; retire 1:WentOffline"},
		{"dropped, and retired only once", func(s *scene) { s.idle().UnlistedAt = t0 }, "target 0; retire 1:Dropped"},
		{"a long job", func(s *scene) { s.busySince(59 * minute) }, "target 1"},
		{"just after its job", func(s *scene) { done(s, minute) }, "target 1; next 1m0s"},
		{"long after its job", func(s *scene) { done(s, 2*minute) }, "target 1; retire 1:Lingering"},
		{"a veto starts the wait again", func(s *scene) { done(s, 5*minute).VetoedAt = t0 }, "target 1; next 2m0s"},
		{"busy with no known job", func(s *scene) { s.idle().Veto(ago(10 * minute)) }, "target 1; retire 1:Lingering"},
		{"a job that GitHub holds is no runner's fault", func(s *scene) { s.online(time.Hour); s.queuedFor(time.Hour) }, "target 1"},
	})
}

func TestHeldJobs(t *testing.T) {
	run(t, []row{
		{"not yet", func(s *scene) { s.online(90 * sec); s.online(minute); s.queue(2, 5*minute) }, "target 2; next 30s"},
		{"count as one", func(s *scene) { s.busy(); s.online(2 * minute); s.online(2 * minute); s.queue(256, 2*minute) }, "target 2; retire 3:Surplus"},
		{"a newer job counts", func(s *scene) { s.busy(); s.online(time.Hour); s.queue(9, 2*minute); s.queuedFor(minute) }, "target 3; create 3; next 1m0s"},
		{"a runner never seen online proves nothing", func(s *scene) { s.idle(); s.queue(2, 5*minute) }, "target 2; create 2"},
		{"the mark outlives its proof", func(s *scene) { s.status.Scaling.HeldUpTo = storedTime(t0); s.busy(); s.queue(9, minute) }, "target 2; create 2"},
		{"stay in a full pool", func(s *scene) { s.max(1); s.status.Scaling.HeldUpTo = storedTime(t0); s.busy(); s.queue(2, minute) }, "target 1"},
		{"leave a paused one", func(s *scene) { s.spec.Paused = true; s.status.Scaling.HeldUpTo = storedTime(t0); s.queue(2, minute) }, "target 0; overflow 1 2; Paused"},
	})
	s := newScene()
	s.decide(t)
	s.online(3 * minute)
	s.queue(2, 3*minute+1)
	if d := s.decide(t); !d.Binding || d.Status.Scaling.HeldUpTo == nil {
		t.Errorf("binding %v, mark %v; want a binding mark", d.Binding, d.Status.Scaling.HeldUpTo)
	}
	s.Jobs = nil
	if d := s.decide(t); d.Status.Scaling.HeldUpTo != nil {
		t.Error("the mark stays with no job left")
	}
}

func TestOverflow(t *testing.T) {
	run(t, []row{
		{"the newest jobs leave a full pool", func(s *scene) {
			s.max(2)
			s.starting()
			for _, age := range []time.Duration{1, 4, 2, 3} {
				s.queuedFor(age * sec)
			}
		}, "target 2; create 2; overflow 3 1"},
		{"none between two steps", func(s *scene) { s.metric(queue, step, "1", ""); times(3, s.queued) }, "target 1; create 1; next 1m0s"},
		{"a pod may wait for a node", func(s *scene) { waits(s.starting(), record.Unschedulable, 4*minute); s.queued() }, "target 1; next 1m0s"},
		{"for 5 minutes", func(s *scene) { waits(s.starting(), record.Unschedulable, 5*minute); s.queued() }, "target 1; overflow 1"},
	})
}

func TestRoom(t *testing.T) {
	for name, c := range map[string]struct {
		given func(*scene)
		want  int
	}{
		"idle runners are room":   {func(s *scene) { s.busy(); s.idle(); s.exited(minute); s.queued() }, 7},
		"full":                    {func(s *scene) { times(11, s.queued) }, 0},
		"paused":                  {func(s *scene) { s.spec.Paused = true }, 0},
		"backing off":             {func(s *scene) { s.crashes(3, sec) }, 0},
		"probing":                 {func(s *scene) { s.crashes(3, minute); s.queued() }, 0},
		"needs a job to probe on": {func(s *scene) { s.crashes(3, minute) }, 1},
		"no access":               {func(s *scene) { s.status.Access.Reason = "CredentialMissing" }, 0},
		"out of nodes":            {func(s *scene) { s.spec.MinRunners = 2; s.idle(); waits(s.starting(), record.Unschedulable, time.Hour) }, 1},
	} {
		s := newScene()
		s.max(10)
		c.given(s)
		if got := s.decide(t).Room; got != c.want {
			t.Errorf("%s: room %d, want %d", name, got, c.want)
		}
	}
}

func TestStatus(t *testing.T) {
	s := newScene()
	s.status.Anchor, s.status.Floor, s.status.FloorSince = "anchor", 1, &metav1.Time{Time: t0}
	s.spec.MinRunners = 1
	s.max(5)
	if !s.decide(t).Binding {
		t.Error("a first condition is not binding")
	}
	want := *s.status.DeepCopy()
	times(3, s.busy)
	times(2, s.queued)
	s.idle()
	s.requested()
	s.exited(minute)
	want.Queued, want.Starting, want.Idle, want.Busy, want.Retiring, want.Target = 2, 1, 1, 3, 1, 5
	want.TargetReason = "3 busy + 2 queued + 1 idle = 6, capped at 5"
	s.Now = t0.Add(sec)
	d := s.decide(t)
	if diff := cmp.Diff(want, d.Status); diff != "" || d.Binding || d.Status.Anchor != "anchor" || d.Status.FloorSince == nil {
		t.Errorf("binding %v, status %+v:\n%s", d.Binding, d.Status, diff)
	}
	s.Pool.Generation++
	if !s.decide(t).Binding {
		t.Error("a new generation is not binding")
	}
}

func BenchmarkDecide(b *testing.B) {
	for name, given := range map[string]func(*scene){
		"4000 starting": func(s *scene) { times(4000, s.starting); times(4000, s.queued) },
		"4000 busy":     func(s *scene) { times(4000, s.busy) },
		"1000 starting": func(s *scene) { times(1000, s.starting); times(1000, s.queued) },
	} {
		b.Run(name, func(b *testing.B) {
			s := newScene()
			s.max(5000)
			given(s)
			b.ReportAllocs()
			for b.Loop() {
				Decide(s.Input)
			}
		})
	}
}
