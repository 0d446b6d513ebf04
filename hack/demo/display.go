package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

const (
	barWidth       = 56
	plainLineEvery = time.Second
)

// progress counts queued and done jobs at GitHub, and the runners in between from their records.
type progress struct{ queued, starting, idle, busy, done int }

func measure(ctx context.Context, install *world.Install) (progress, error) {
	runners, err := install.ListRunners(ctx)
	phases := map[v1alpha1.RunnerPhase]int{}
	for _, runner := range runners {
		phases[runner.Phase()]++
	}
	return progress{
		queued:   install.CountJobs(simgithub.JobQueued),
		starting: phases[v1alpha1.RunnerRequested] + phases[v1alpha1.RunnerStarting],
		idle:     phases[v1alpha1.RunnerIdle],
		busy:     phases[v1alpha1.RunnerBusy],
		done:     install.CountJobs(simgithub.JobCompleted),
	}, err
}

// display redraws bars on a terminal, and elsewhere prints a line a second.
type display struct {
	out             *os.File
	jobs            int
	isTerminal      bool
	start, lastShow time.Time
	last            progress
}

func newDisplay(out *os.File, jobs int) *display {
	return &display{out: out, jobs: jobs, isTerminal: term.IsTerminal(int(out.Fd())), start: time.Now()}
}

func (d *display) show(p progress) {
	text := d.line(p)
	switch justFinished := p.done == d.jobs && p != d.last; {
	case d.isTerminal:
		text = d.bars(p)
	case time.Since(d.lastShow) < plainLineEvery && !justFinished:
		return
	}
	d.last, d.lastShow = p, time.Now()
	_, _ = d.out.WriteString(text) // A closed output is no reason to stop the run.
}

func (d *display) line(p progress) string {
	return fmt.Sprintf("%5.1fs  queued %3d  starting %3d  idle %3d  busy %3d  done %3d\n",
		time.Since(d.start).Seconds(), p.queued, p.starting, p.idle, p.busy, p.done)
}

func (d *display) bars(p progress) string {
	rows := []struct {
		name  string
		count int
	}{{"queued", p.queued}, {"starting", p.starting}, {"idle", p.idle}, {"busy", p.busy}, {"done", p.done}}
	var text strings.Builder
	if !d.lastShow.IsZero() {
		fmt.Fprintf(&text, "\x1b[%dA", len(rows)+1)
	}
	for _, row := range rows {
		filled := min(barWidth, (row.count*barWidth+d.jobs-1)/d.jobs)
		fmt.Fprintf(&text, "  %-8s %5d  %s%s\n", row.name, row.count, strings.Repeat("█", filled), strings.Repeat("·", barWidth-filled))
	}
	fmt.Fprintf(&text, "  %-8s %5.1f  seconds\n", "elapsed", time.Since(d.start).Seconds())
	return text.String()
}
