package main

import (
	"io"
	"strings"
	"testing"

	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/world"
)

// About three jobs in a hundred lose both their start and their end, and each may cost a runner, so in
// a run this short some seeds reach 5% by chance. This one has one such job, and one that loses all three.
func TestShortSoak(t *testing.T) {
	controlplane.SkipIfShort(t)
	var out strings.Builder
	result, err := execute(t.Context(), options{seed: 8, jobs: 100, out: &out})
	if err != nil {
		t.Fatal(err)
	}
	if !result.print(&out) {
		t.Error("a promise broke" + result.state)
	}
	t.Log(out.String())
	f := result.faults
	for what, count := range map[string]int64{
		"lost webhook": f.lostWebhooks.Load(), "lost entry": f.lostEntries.Load(), "lost event": f.lostEvents.Load(), "5xx": f.serverErrors.Load(),
		"kill": f.kills.Load(), "restart": f.restarts.Load(), "pruned record": int64(result.pruned),
		"hosted job": int64(result.hosted), "held job": f.heldJobs.Load(), "slow pull": f.slowPulls(), "slow spell": f.slowSpells.Load(),
	} {
		if count == 0 {
			t.Errorf("the run had no %s", what)
		}
	}
}

func TestEachBrokenPromiseFailsTheRun(t *testing.T) {
	problem := []string{"a problem"}
	sound := func() *result {
		return &result{Report: world.Report{JobsRun: 100, Runners: 106, LostConfigs: 2}, queued: 100, faults: &faults{}}
	}
	if !sound().print(io.Discard) {
		t.Fatal("a sound run failed")
	}
	for name, spoil := range map[string]func(*result){
		"a job never ran":               func(r *result) { r.JobsRun, r.Runners = 99, 99 },
		"a job was killed":              func(r *result) { r.Killed = problem },
		"over the cap":                  func(r *result) { r.OverCap = problem },
		"over a quota":                  func(r *result) { r.quotaPeaks = []int{quotaLimits[0] + 1} },
		"a pod is left":                 func(r *result) { r.Leftovers = problem },
		"a record is left":              func(r *result) { r.unpruned = problem },
		"5% extra runners":              func(r *result) { r.Runners, r.LostConfigs = 105, 0 },
		"5% beside lost configs":        func(r *result) { r.Runners, r.LostConfigs = 107, 2 },
		"5% lost configs in a long run": func(r *result) { r.queued, r.JobsRun, r.Runners, r.LostConfigs = 500, 500, 525, 25 },
		"a secret has leaked":           func(r *result) { r.Leaks = problem },
	} {
		r := sound()
		if spoil(r); r.print(io.Discard) {
			t.Errorf("%s, and the run passed", name)
		}
	}
}
