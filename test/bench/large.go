package main

import (
	"context"
	"time"
)

// scale compares 4,000 runners with 400, and measures the install that they leave.
func (b *bench) scale(ctx context.Context) error {
	if err := b.warmUp(ctx); err != nil {
		return err
	}
	var small, large, emptyJob, fullJob, cold sample
	memory, cpu := byProcess{}, byProcess{}
	for range b.largeRounds {
		t, err := b.timeJobs(ctx, 400, 1)
		if err != nil {
			return err
		}
		small.add(1000 * t.last.Seconds() / 400)
		err = b.withProduct(ctx, unpaced, 1, func(p *product) error {
			empty, err := p.singleJob(ctx)
			if err != nil {
				return err
			}
			go b.profileAPIServer(ctx, 15*time.Second)
			if t, err = b.jobsWithCPU(ctx, p, 4000, cpu); err != nil {
				return err
			}
			b.plot.add(t)
			large.add(1000 * t.last.Seconds() / 4000)
			full, err := p.singleJob(ctx)
			if err != nil {
				return err
			}
			emptyJob.add(empty)
			fullJob.add(full)
			return p.measureFunctions(ctx, memory, &cold)
		})
		if err != nil {
			return err
		}
	}
	show("time a runner, 400 jobs", small, "ms")
	show("time a runner, 4,000 jobs", large, "ms")
	b.judge("4,000 against 400", large.over(small), "x", 1.3)
	show("one job, empty pool", emptyJob, "s")
	show("one job, 4,000 live runners", fullJob, "s")
	b.judge("one job, full against empty", fullJob.over(emptyJob), "x", 2)
	show("start to first answer, slowest", cold, "s")
	b.judgeMemory(memory, 150)
	showCPU("a runner", cpu)
	return nil
}

// measureFunctions sweeps once, so that sweep's memory counts too.
func (p *product) measureFunctions(ctx context.Context, memory byProcess, cold *sample) error {
	if err := p.Ping(ctx); err != nil {
		return err
	}
	if err := p.AwaitQuiet(ctx); err != nil {
		return err
	}
	if err := p.notePeakMemory(memory, functions...); err != nil {
		return err
	}
	took, err := p.slowestColdStart(ctx)
	cold.addTime(took)
	return err
}

func (b *bench) judgeMemory(memory byProcess, atMost float64) {
	for _, role := range functions {
		b.judge("peak memory: "+string(role), memory[string(role)], "MiB", atMost)
	}
}

// pools compares 3,000 jobs over 350 pools with as many in one.
func (b *bench) pools(ctx context.Context) error {
	if err := b.warmUp(ctx); err != nil {
		return err
	}
	times := map[int]sample{}
	order := []int{350, 1}
	for range b.largeRounds {
		for _, pools := range order {
			t, err := b.timeJobs(ctx, 3000, pools)
			if err != nil {
				return err
			}
			times[pools] = append(times[pools], t.last.Seconds())
		}
		// The API server grows with each burst, so the two take turns at going first.
		order[0], order[1] = order[1], order[0]
	}
	show("3,000 jobs, one pool", times[1], "s")
	show("3,000 jobs, 350 pools", times[350], "s")
	b.judge("350 pools against one", times[350].over(times[1]), "x", 1.3)
	return nil
}
