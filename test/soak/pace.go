package main

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"startline.dev/startline/test/internal/simclock"
	"startline.dev/startline/test/internal/world"
)

const (
	// topSpeed is how many times faster than real time the clock runs while there is work.
	topSpeed = 6
	tick     = 20 * time.Millisecond
	// While everything waits for the clock it skips ahead, by steps that double.
	firstSkip = 250 * time.Millisecond
	lastSkip  = 4 * time.Second

	sweepPeriod = time.Minute
)

// pace drives the simulated clock, and the PingSource by it. Time is added only after a round trip to
// the API server, so the clock falls back to real speed when that is slow or down.
type pace struct {
	*world.Install
	faults *faults
}

func (p *pace) run(ctx context.Context) {
	var pings sync.WaitGroup
	defer pings.Wait()
	nextSweep, skip := p.Clock.Now().Add(sweepPeriod), firstSkip
	for {
		before, _ := p.Activity()
		if !simclock.Wait(ctx, clock.RealClock{}, tick) {
			return
		}
		answered := p.probe(ctx)
		switch after, calling := p.Activity(); {
		case !answered:
		case calling || after != before:
			p.Clock.Advance((topSpeed - 1) * tick)
			skip = firstSkip
		default:
			p.Clock.Advance(skip)
			skip = min(2*skip, lastSkip)
		}
		if now := p.Clock.Now(); now.After(nextSweep) {
			nextSweep = now.Add(sweepPeriod)
			if !p.faults.losesEvent(nil) {
				pings.Go(func() { _ = p.Ping(ctx) }) // The Broker retries a failed tick.
			}
		}
	}
}

func (p *pace) probe(ctx context.Context) bool {
	return !p.faults.apiServerDown.Load() && p.ControlPlane.Client.Discovery().RESTClient().Get().AbsPath("/livez/ping").Do(ctx).Error() == nil
}

// leap passes a long time at once, and sweeps. It is for an install that has no jobs and no runners.
func (p *pace) leap(ctx context.Context, d time.Duration) error {
	p.Clock.Advance(d)
	_ = p.Ping(ctx) // The caller leaps again until the sweeps have had their effect.
	return ctx.Err()
}
