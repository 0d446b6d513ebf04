package main

import (
	"context"
	"time"
)

// quota compares a burst under a RunnerQuota that does not bind with one under none.
func (b *bench) quota(ctx context.Context) error {
	if err := b.warmUp(ctx); err != nil {
		return err
	}
	var without, with sample
	writes := map[int]sample{}
	for range b.rounds {
		t, err := b.timeJobs(ctx, 400, 1)
		if err != nil {
			return err
		}
		without.addTime(t.last)
		for _, n := range []int{400, 30} {
			t, made, err := b.jobsUnderQuota(ctx, n)
			if err != nil {
				return err
			}
			if writes[n] = append(writes[n], float64(made)); n == 400 {
				with.addTime(t.last)
			}
		}
	}
	show("400 jobs, no quota", without, "s")
	show("400 jobs under a quota", with, "s")
	b.judge("under a quota against none", with.over(without), "x", 1.15)
	show("the quota's writes, 30 jobs", writes[30], "")
	b.judge("the quota's writes, 400 jobs", writes[400], "", writes[30].median()+1)
	return nil
}

func (b *bench) jobsUnderQuota(ctx context.Context, n int) (t timing, writes int, err error) {
	// Statuses are written after a lull.
	const lull = 2 * time.Second
	err = b.withProduct(ctx, unpaced, 1, func(p *product) error {
		if err := p.Kube.Create(ctx, p.NewQuota(noLimit)); err != nil {
			return err
		}
		time.Sleep(lull)
		before, err := p.ControlPlane.Requests(ctx)
		if err != nil {
			return err
		}
		if t, err = p.jobs(ctx, n); err != nil {
			return err
		}
		time.Sleep(lull)
		after, err := p.ControlPlane.Requests(ctx)
		writes = after.Since(before).Writes("runnerquotas/status")
		return err
	})
	return t, writes, err
}
