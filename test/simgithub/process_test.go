package simgithub

import (
	"fmt"
	"testing"
	"time"
)

func TestAConfigServesOneJob(t *testing.T) {
	f := newFixture(t, Options{})
	p := f.launchRunner(RunnerSpec{Name: "r"}, RunnerProcess{})
	first := f.Queue(JobSpec{Labels: linux, Duration: time.Minute, Conclusion: "failure"})
	second := f.Queue(JobSpec{Labels: linux})
	equal(t, "runner", f.Job(first).RunnerName, "r")

	f.clock.Step(time.Minute)
	p.wantExit(0)
	equal(t, "conclusion", f.Job(first).Conclusion, "failure")
	equal(t, "registrations left", len(f.Runners()), 0)

	equal(t, "exit on garbage", f.Run(t.Context(), RunnerProcess{JITConfig: "garbage"}), 0)
	equal(t, "violations", len(f.Violations()), 0)
	equal(t, "exit on reuse", f.Run(t.Context(), RunnerProcess{Env: map[string]string{JITConfigVariable: p.config}}), 0)
	equal(t, "violations", len(f.Violations()), 1)
	equal(t, "second job", f.Job(second).State, JobQueued)

	f.clock.Step(queueTimeout)
	equal(t, "after a day in the queue", f.Job(second).Conclusion, "cancelled")
}

func TestMatching(t *testing.T) {
	for name, test := range map[string]struct {
		runner RunnerSpec
		job    JobSpec
		runs   bool
	}{
		"subset in any case":  {RunnerSpec{Labels: []string{"Linux", "gpu"}}, JobSpec{Labels: []string{"LINUX"}}, true},
		"no default labels":   {RunnerSpec{}, JobSpec{Labels: []string{"self-hosted", "linux"}}, false},
		"own repository":      {RunnerSpec{Scope: "acme/web"}, JobSpec{Labels: linux}, true},
		"other repository":    {RunnerSpec{Scope: "acme/api"}, JobSpec{Labels: linux}, false},
		"enterprise":          {RunnerSpec{Scope: "enterprises/acme-corp"}, JobSpec{Labels: linux}, true},
		"other organisation":  {RunnerSpec{}, JobSpec{Repository: "other/web", Labels: linux}, false},
		"public repository":   {RunnerSpec{}, JobSpec{Repository: "open", Labels: linux}, false},
		"selected repository": {RunnerSpec{Group: "some"}, JobSpec{Repository: "open", Labels: linux}, true},
		"not selected":        {RunnerSpec{Group: "some"}, JobSpec{Labels: linux}, false},
		"only a group":        {RunnerSpec{Group: "some"}, JobSpec{Repository: "open", Group: "Some"}, true},
		"another group":       {RunnerSpec{}, JobSpec{Group: "some", Labels: linux}, false},
	} {
		for _, jobFirst := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", job first ", jobFirst), func(t *testing.T) {
				f := newFixture(t, Options{})
				f.AddRepository(Repository{Name: "open", Public: true})
				f.AddRepository(Repository{Name: "other/web"})
				f.AddRunnerGroup(RunnerGroup{Name: "some", Selected: []string{"open"}, AllowsPublicRepositories: true})
				test.runner.Name = "r"
				if jobFirst {
					f.Queue(test.job)
				}
				f.launchRunner(test.runner, RunnerProcess{})
				if !jobFirst {
					f.Queue(test.job)
				}
				equal(t, "runs", f.Jobs()[0].State == JobInProgress, test.runs)
			})
		}
	}
}

func TestTheSeedDecidesWhoGetsAJob(t *testing.T) {
	order := func(seed int64) string {
		f := newFixture(t, Options{Seed: seed})
		for range 20 {
			f.Queue(JobSpec{Labels: linux})
		}
		for i := range 20 {
			f.AddForeignRunner(RunnerSpec{Name: fmt.Sprint(i), Labels: linux})
		}
		return fmt.Sprint(mapped(f.Jobs(), func(j Job) string { return j.RunnerName }))
	}
	equal(t, "order under the same seed", order(1), order(1))
	equal(t, "another seed gives the same order", order(1) == order(2), false)
}

func TestJobsThatCannotStartYet(t *testing.T) {
	f := newFixture(t, Options{})
	for i := range 4 {
		f.AddForeignRunner(RunnerSpec{Name: fmt.Sprint(i), Labels: linux})
	}
	matrix := JobSpec{Labels: linux, Run: "matrix", MaxParallel: 1}
	first, _ := f.Queue(matrix), f.Queue(matrix)
	gated, held := f.Queue(JobSpec{Labels: linux, Waiting: true}), f.Queue(JobSpec{Labels: linux, Held: true})
	states := func() []JobState { return mapped(f.Jobs(), func(j Job) JobState { return j.State }) }
	equal(t, "states", states(), []JobState{JobInProgress, JobQueued, JobWaiting, JobQueued})

	f.Finish(first)
	f.Approve(gated)
	f.Approve(held)
	equal(t, "states", states(), []JobState{JobCompleted, JobInProgress, JobInProgress, JobInProgress})
}

func TestStoppingABusyRunner(t *testing.T) {
	for name, test := range map[string]struct {
		cause  error
		exit   int
		killed bool
		state  JobState
	}{
		"by the autoscaler": {nil, 143, true, JobCompleted},
		"by an eviction":    {ErrFault, 143, false, JobCompleted},
		"with its node":     {ErrNodeLost, 137, false, JobInProgress},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, Options{Faults: Faults{DeadRunnerHold: 10 * time.Minute}})
			p := f.launchRunner(RunnerSpec{Name: "r"}, RunnerProcess{})
			id := f.Queue(JobSpec{Labels: linux})
			p.stop(test.cause)
			p.wantExit(test.exit)
			j := f.Job(id)
			equal(t, "killed and lost", []bool{j.Killed, j.Lost}, []bool{test.killed, !test.killed})
			equal(t, "state", j.State, test.state)
			equal(t, "DELETE", f.delete(fmt.Sprint(runnersURL, "/", p.id)).status, 422)

			f.clock.Step(10 * time.Minute)
			equal(t, "conclusion", f.Job(id).Conclusion, "failure")
			equal(t, "later DELETE", f.delete(fmt.Sprint(runnersURL, "/", p.id)).status, 404)
		})
	}
}

func TestDeleteRacesWithAssignment(t *testing.T) {
	for race, want := range map[DeleteRace]struct {
		status int
		state  JobState
	}{NoRace: {204, JobQueued}, RaceRefused: {422, JobInProgress}, RaceGranted: {204, JobInProgress}} {
		f := newFixture(t, Options{Faults: Faults{AssignOnDelete: race}})
		f.PauseAssignment()
		p := f.launchRunner(RunnerSpec{Name: "r"}, RunnerProcess{})
		id := f.Queue(JobSpec{Labels: linux})
		equal(t, "DELETE", f.delete(fmt.Sprint(runnersURL, "/", p.id)).status, want.status)
		equal(t, "state", f.Job(id).State, want.state)
		if race != NoRace {
			p.stop(nil)
			p.wantExit(143)
		} else {
			p.wantExit(0)
		}
		equal(t, "killed by stopping the runner", f.Job(id).Killed, race != NoRace)
	}
}

func TestAnOutdatedRunnerExits7OnlyWithTheFlag(t *testing.T) {
	f := newFixture(t, Options{})
	id := f.Queue(JobSpec{Labels: linux})
	for flag, code := range map[string]int{"1": 7, "true": 0, "": 0} {
		behavior := RunnerProcess{Outdated: true, Env: map[string]string{OutdatedExitVariable: flag}}
		f.launchRunner(RunnerSpec{Name: "r" + flag}, behavior).wantExit(code)
	}
	equal(t, "state", f.Job(id).State, JobQueued)
	equal(t, "registrations left", len(f.Runners()), 3)
}

func TestRunnersThatLinger(t *testing.T) {
	f := newFixture(t, Options{})
	stays := f.launchRunner(RunnerSpec{Name: "stays"}, RunnerProcess{StaysAfterJob: true})
	f.Finish(f.Queue(JobSpec{Labels: linux}))
	outlives := f.launchRunner(RunnerSpec{Name: "outlives"}, RunnerProcess{OutlivesRegistration: true})
	f.RemoveRunner("outlives")
	equal(t, "state", f.Job(f.Queue(JobSpec{Labels: linux})).State, JobQueued)
	time.Sleep(50 * time.Millisecond) // room for a wrong exit
	for _, p := range []*process{stays, outlives} {
		p.stop(nil)
		p.wantExit(143)
	}
}

func TestAJobGivenToALostRunnerIsQueuedAgain(t *testing.T) {
	f := newFixture(t, Options{Faults: Faults{LostRunnerOnline: 30 * time.Second}})
	lost := f.launchRunner(RunnerSpec{Name: "lost"}, RunnerProcess{})
	lost.stop(ErrNodeLost)
	lost.wantExit(137)
	id := f.Queue(JobSpec{Labels: linux})
	f.launchRunner(RunnerSpec{Name: "good"}, RunnerProcess{})
	f.clock.Step(59 * time.Second)
	equal(t, "state", f.Job(id).State, JobQueued)
	f.clock.Step(time.Second)
	equal(t, "runner", f.Job(id).RunnerName, "good")
}

func TestUnusedAndIdleRunnersExpire(t *testing.T) {
	f := newFixture(t, Options{})
	f.launchRunner(RunnerSpec{Name: "busy"}, RunnerProcess{})
	f.Queue(JobSpec{Labels: linux})
	idle := f.launchRunner(RunnerSpec{Name: "idle"}, RunnerProcess{})
	f.Register(RunnerSpec{Name: "unused", Labels: linux})
	f.SetFaults(Faults{IdleRunnerTTL: 2 * time.Minute, UnusedRunnerTTL: 5 * time.Minute})
	names := func() []string { return mapped(f.Runners(), func(r Runner) string { return r.Name }) }

	f.clock.Step(2 * time.Minute)
	idle.wantExit(0)
	equal(t, "runners", names(), []string{"busy", "unused"})
	f.clock.Step(3 * time.Minute)
	equal(t, "runners", names(), []string{"busy"})
}

// BenchmarkBurst shows whether the cost of a job grows with the burst.
func BenchmarkBurst(b *testing.B) {
	for _, size := range []int{1000, 10000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				s := New(Options{})
				for range size {
					s.Queue(JobSpec{Labels: linux})
				}
				for i := range size {
					s.AddForeignRunner(RunnerSpec{Name: fmt.Sprint(i), Labels: linux})
				}
				if finished := s.FinishAll(); finished != size {
					b.Fatalf("%d jobs ran, want %d", finished, size)
				}
				s.Close()
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size), "µs/job")
		})
	}
}
