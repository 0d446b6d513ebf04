package main

import (
	"context"
	"errors"
	"time"

	"startline.dev/startline/test/world"
)

// unpaced has no nodes, like the floor: their work is not the autoscaler's.
var unpaced = world.Options{NodesOff: true}

// timeJobs times a burst on a fresh install.
func (b *bench) timeJobs(ctx context.Context, n, pools int) (t timing, err error) {
	err = b.withProduct(ctx, unpaced, pools, func(p *product) error {
		t, err = p.jobs(ctx, n)
		return err
	})
	return t, err
}

// warmUp spares the first round the API server's own first-time costs.
func (b *bench) warmUp(ctx context.Context) error {
	_, floorErr := b.floor(ctx, 100)
	_, err := b.timeJobs(ctx, 100, 1)
	return errors.Join(floorErr, err)
}

// countWrites gives the writes that cause brings about: those to runners' objects, and those to pools.
func (p *product) countWrites(ctx context.Context, cause func() error) (runners, pools int, err error) {
	before, err := p.ControlPlane.Requests(ctx)
	if err != nil {
		return 0, 0, err
	}
	if err := cause(); err != nil {
		return 0, 0, err
	}
	// The pool's status is written after a lull.
	time.Sleep(1500 * time.Millisecond)
	after, err := p.ControlPlane.Requests(ctx)
	made := after.Since(before)
	return made.Writes("workflowjobs", "ephemeralrunners", "pods", "secrets"), made.Writes("runnerpools", "runnerpools/status", "events", "configmaps"), err
}

func (b *bench) burst(ctx context.Context) error {
	if err := b.warmUp(ctx); err != nil {
		return err
	}
	var floor, five, last, writes sample
	thirtieth, statusWrites := map[int]sample{}, map[int]sample{}
	cpu, floorCPU := byProcess{}, byProcess{}
	for range b.rounds {
		bare, err := b.chargeCPU(floorCPU, 400, map[string]int{}, func() (timing, error) { return b.floor(ctx, 400) })
		if err != nil {
			return err
		}
		floor.addTime(bare.last)
		if bare, err = b.fiveWrites(ctx, 400); err != nil {
			return err
		}
		five.addTime(bare.last)
		for _, n := range []int{400, 30} {
			err := b.withProduct(ctx, unpaced, 1, func(p *product) error {
				var t timing
				runners, pools, err := p.countWrites(ctx, func() (err error) {
					if n == 400 {
						t, err = b.jobsWithCPU(ctx, p, n, cpu)
					} else {
						t, err = p.jobs(ctx, n)
					}
					return err
				})
				if err != nil {
					return err
				}
				if n == 400 {
					last.addTime(t.last)
					writes.add(float64(runners) / 400)
				}
				thirtieth[n], statusWrites[n] = append(thirtieth[n], t.thirtiethPod().Seconds()), append(statusWrites[n], float64(pools))
				b.plot.add(t)
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	hundred, err := b.timeJobs(ctx, 100, 1)
	b.plot.add(hundred)
	show("400 runners, the floor", floor, "s")
	show("400 jobs", last, "s")
	b.judge("400 jobs against the floor", last.over(floor), "x", 1.8)
	show("five bare writes against the floor", five.over(floor), "x")
	b.compareThirtieth(thirtieth)
	b.judge("API writes a runner", writes, "", 5)
	show("status and Event writes, 30 jobs", statusWrites[30], "")
	show("status and Event writes, 400 jobs", statusWrites[400], "")
	showCPU("a runner, floor", floorCPU)
	showCPU("a runner", cpu)
	return err
}

func (b *bench) compareThirtieth(thirtieth map[int]sample) {
	show("30th pod of 30", thirtieth[30], "s")
	show("30th pod of 400", thirtieth[400], "s")
	b.judge("30th pod, 400 against 30", thirtieth[400].over(thirtieth[30]), "x", 2)
}

// standby raises minRunners from 0.
func (b *bench) standby(ctx context.Context) error {
	if err := b.warmUp(ctx); err != nil {
		return err
	}
	thirtieth := map[int]sample{}
	for range b.rounds {
		for _, n := range []int{400, 30} {
			err := b.withProduct(ctx, unpaced, 1, func(p *product) error {
				t, err := p.time(ctx, n, func() error { return p.changePool(ctx, world.MinRunners(int32(n))) })
				if err == nil {
					thirtieth[n] = append(thirtieth[n], t.thirtiethPod().Seconds())
				}
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	b.compareThirtieth(thirtieth)
	return nil
}
