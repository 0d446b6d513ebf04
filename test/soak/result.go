package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simbroker"
	"startline.dev/startline/test/world"
)

const (
	// extraPercent is the limit on runners that ran no job, as a share of the jobs.
	extraPercent = 5
	// shortRun is the number of jobs from which on kills come at their usual rate.
	shortRun = 500
	// lateAfter is how late an event may be without costing a runner.
	lateAfter = 30 * time.Second
	examples  = 3
)

// result is what a run showed.
type result struct {
	world.Report
	queued, hosted int
	// pruned counts the runners' records that were deleted before the last job arrived.
	pruned int
	// unpruned are the records that outlived the last rest, and should not have.
	unpruned        []string
	took, simulated time.Duration
	// waits are the jobs' times in the queue, and lags those from a job event's arrival at the Broker
	// to its handler's answer. Both are sorted.
	waits, lags []time.Duration
	deadLetters int
	// quotaPeaks are the most runners or pods at once under each of quotaLimits.
	quotaPeaks []int
	faults     *faults
	// state describes the install, for a run that failed.
	state string
}

func (r *run) measure(ctx context.Context) (err error) {
	result := &r.result
	if result.Report, err = r.Monitor.Report(ctx); err != nil {
		return err
	}
	if result.unpruned, err = r.oldRecords(ctx); err != nil {
		return err
	}
	for _, job := range r.GitHub.Jobs() {
		if job.Hosted {
			result.hosted++
		} else if job.RunnerName != "" {
			result.waits = append(result.waits, job.StartedAt.Sub(job.QueuedAt))
		}
	}
	for i := range quotaLimits {
		all := r.Monitor.AllPools(r.RunnerNamespaces[i])
		result.quotaPeaks = append(result.quotaPeaks, max(all.PeakPods, all.PeakRunners))
	}
	result.JobsRun = len(result.waits)
	slices.Sort(result.waits)
	result.lags = jobEventLags(r.Broker.Deliveries())
	result.deadLetters, result.faults, result.state = len(r.Broker.DeadLetters()), r.faults, r.Describe(ctx)
	return nil
}

func jobEventLags(deliveries []simbroker.Delivery) (lags []time.Duration) {
	for _, d := range deliveries {
		if isAboutJob(d.Event) && d.Succeeded() && d.Service == string(world.Score) {
			lags = append(lags, d.At.Sub(arrival(d.Event)))
		}
	}
	slices.Sort(lags)
	return lags
}

// pruned counts the runners' records that have been deleted, and is 0 if they cannot be read.
func (r *run) pruned(ctx context.Context) int {
	created := r.Monitor.Runners()
	runners, err := r.ListRunners(ctx)
	if err != nil {
		return 0
	}
	runners = slices.DeleteFunc(runners, func(r v1alpha1.EphemeralRunner) bool { return r.Annotations["startline.dev/reason"] == "Void" })
	return max(created-len(runners), 0)
}

// oldRecords lists all records but those of failed runners, which are kept for a day.
func (r *run) oldRecords(ctx context.Context) (left []string, err error) {
	var jobs v1alpha1.WorkflowJobList
	if err := r.Kube.List(ctx, &jobs, client.InNamespace(r.SystemNamespace)); err != nil {
		return nil, err
	}
	for _, job := range jobs.Items {
		left = append(left, fmt.Sprintf("WorkflowJob %s (%s)", job.Name, job.Phase()))
	}
	runners, err := r.ListRunners(ctx)
	for _, runner := range runners {
		if slices.Contains([]string{"Exited", "Surplus", "Yielded", "Void"}, runner.Annotations["startline.dev/reason"]) {
			left = append(left, "EphemeralRunner "+runner.Name)
		}
	}
	return left, err
}

// check is one line of the verdict. It passes if it has no problems.
type check struct {
	claim, figure string
	problems      []string
}

func (r *result) checks() []check {
	var peaks []string
	for name, pool := range r.Pools {
		peaks = append(peaks, fmt.Sprintf("%s %d/%d", name.Name, max(pool.PeakPods, pool.PeakRunners), pool.MaxRunners))
	}
	slices.Sort(peaks)
	left := slices.Concat(r.Leftovers, r.unpruned)
	return []check{
		{"every job ran", fmt.Sprintf("%d of %d", r.JobsRun, r.queued), append(slices.Clone(r.Unfinished), unless(r.JobsRun == r.queued, "a job got no runner")...)},
		{"no job was killed", fmt.Sprint(len(r.Killed), " killed"), r.Killed},
		{"the cap was never exceeded", strings.Join(peaks, ", "), r.OverCap},
		r.quotas(),
		{"nothing is left", fmt.Sprint(len(left), " pods, Secrets, registrations and records"), left},
		r.extraRunners(),
	}
}

func (r *result) quotas() check {
	c := check{claim: "no quota was exceeded"}
	var figures []string
	for i, peak := range r.quotaPeaks {
		figures = append(figures, fmt.Sprintf("%d/%d", peak, quotaLimits[i]))
		c.problems = append(c.problems, unless(peak <= quotaLimits[i], "a RunnerQuota had too many runners")...)
	}
	c.figure = strings.Join(figures, ", ")
	return c
}

// extraRunners sets lost configs apart in a short run. That has more kills and restarts for each job than
// a long one, and a single kill of provision loses every config in flight, which can alone be over the limit.
func (r *result) extraRunners() check {
	extra := r.ExtraRunners()
	figure := fmt.Sprintf("%d, or %.1f%%; %d replaced a lost config", extra, 100*float64(extra)/float64(r.queued), r.LostConfigs)
	if r.queued < shortRun {
		extra -= r.LostConfigs
		figure += fmt.Sprintf(", which is not held against a run of under %d jobs", shortRun)
	}
	return check{
		fmt.Sprintf("extra runners are under %d%%", extraPercent), figure,
		unless(100*extra < extraPercent*r.queued, "too many runners ran no job"),
	}
}

func unless(holds bool, problem string) []string {
	if holds {
		return nil
	}
	return []string{problem}
}

// print reports whether all is well.
func (r *result) print(out io.Writer) (passed bool) {
	f := r.faults
	onTime, _ := slices.BinarySearch(r.lags, lateAfter)
	say(out, "\nTime:       %s, and %s on the simulated clock", r.took.Round(time.Second), r.simulated.Round(time.Second))
	say(out, "Lost:       %d webhooks, %d entries, %d events; %d more events ran out of retries", f.lostWebhooks.Load(), f.lostEntries.Load(), f.lostEvents.Load(), r.deadLetters)
	say(out, "GitHub:     %d answers of 5xx, %d of 429; %d slow spells", f.serverErrors.Load(), f.throttles.Load(), f.slowSpells.Load())
	say(out, "Beside:     %d hosted jobs, %d held jobs, %d slow image pulls", r.hosted, f.heldJobs.Load(), f.slowPulls())
	say(out, "Killed:     %d replicas, %d API servers", f.kills.Load(), f.restarts.Load())
	say(out, "Pruned:     %d runners' records before the last job arrived", r.pruned)
	say(out, "Queue time: %s", spread(r.waits))
	say(out, "Event lag:  %s; %d of %d job events over %s\n", spread(r.lags), len(r.lags)-onTime, len(r.lags), lateAfter)

	checks := r.checks()
	if misuse := slices.Concat(r.Leaks, r.Misuse); len(misuse) > 0 {
		checks = append(checks, check{claim: "no secret or service was misused", problems: misuse})
	}
	passed = true
	for _, c := range checks {
		verdict := "ok"
		if len(c.problems) > 0 {
			verdict, passed = "FAIL", false
		}
		say(out, "%-4s  %-28s %s", verdict, c.claim, c.figure)
		for _, problem := range c.problems[:min(len(c.problems), examples)] {
			say(out, "        %s", problem)
		}
	}
	return passed
}

func spread(sorted []time.Duration) string {
	if len(sorted) == 0 {
		return "none"
	}
	at := func(percent int) time.Duration { return sorted[(len(sorted)-1)*percent/100].Round(time.Second) }
	return fmt.Sprintf("median %s, 99th percentile %s, longest %s", at(50), at(99), at(100))
}
