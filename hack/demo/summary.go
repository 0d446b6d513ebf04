package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

// summarize prints a verdict on each promise that one burst can show, and reports whether all held.
func summarize(out io.Writer, report world.Report, pool world.PoolReport, jobs []simgithub.Job) (held bool) {
	var wasted []string
	if extra := report.ExtraRunners(); extra > 0 {
		wasted = []string{fmt.Sprintf("%d runners ran no job", extra)}
	}
	var text strings.Builder
	held = true
	for _, check := range []struct {
		promise, evidence string
		breaches          []string
	}{
		{"No job is killed", fmt.Sprintf("%d killed", len(report.Killed)), report.Killed},
		{"No job is forgotten", fmt.Sprintf("%d of %d jobs ran", report.JobsRun, report.Jobs), report.Unfinished},
		{"No runner above maxRunners", fmt.Sprintf("peak of %d pods, limit %d", pool.PeakPods, pool.MaxRunners), report.OverCap},
		{"No runner is wasted", fmt.Sprintf("%d runners for %d jobs", report.Runners, report.Jobs), wasted},
		{"Nothing is left behind", fmt.Sprintf("%d pods, Secrets or registrations", len(report.Leftovers)), report.Leftovers},
		{"No secret leaks, no API misuse", "logs, events and records searched", slices.Concat(report.Leaks, report.Misuse)},
	} {
		verdict := "ok"
		if len(check.breaches) > 0 {
			verdict, held = "BROKEN", false
		}
		fmt.Fprintf(&text, "  %-6s %-31s %s\n", verdict, check.promise, check.evidence)
		for _, breach := range check.breaches[:min(3, len(check.breaches))] {
			fmt.Fprintf(&text, "         %s\n", breach)
		}
	}
	if waits := queueTimes(jobs); len(waits) > 0 {
		fmt.Fprintf(&text, "\nThe first job started after %.1f s and the last after %.1f s, counting\n", waits[0].Seconds(), waits[len(waits)-1].Seconds())
		fmt.Fprintf(&text, "%v to start a pod and %v for a call to GitHub. To measure: make bench\n", podStartTime, githubLatency)
	}
	_, _ = io.WriteString(out, "\n"+text.String()) // The exit code carries the verdict too.
	return held
}

func queueTimes(jobs []simgithub.Job) (waits []time.Duration) {
	for _, job := range jobs {
		if job.RunnerName != "" {
			waits = append(waits, job.StartedAt.Sub(job.QueuedAt))
		}
	}
	slices.Sort(waits)
	return waits
}
