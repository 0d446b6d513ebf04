package main

import (
	"strings"
	"testing"

	"startline.dev/startline/test/world"
)

func TestEveryBreachFailsTheDemo(t *testing.T) {
	breach := []string{"something went wrong"}
	for name, report := range map[string]world.Report{
		"killed":    {Killed: breach},
		"forgotten": {Unfinished: breach},
		"over cap":  {OverCap: breach},
		"wasted":    {Jobs: 1, JobsRun: 1, Runners: 2},
		"left":      {Leftovers: breach},
		"leak":      {Leaks: breach},
		"misuse":    {Misuse: breach},
	} {
		var out strings.Builder
		if summarize(&out, report, world.PoolReport{}, nil) || strings.Count(out.String(), "BROKEN") != 1 {
			t.Errorf("%s: want one broken promise, got:%s", name, out.String())
		}
	}
	if !summarize(&strings.Builder{}, world.Report{Jobs: 1, JobsRun: 1, Runners: 1}, world.PoolReport{}, nil) {
		t.Error("a clean run failed")
	}
}
