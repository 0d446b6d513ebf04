package main

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	"k8s.io/utils/clock"

	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/simclock"
	"startline.dev/startline/test/world"
)

const (
	// topSpeed is how many times faster than real time the clock runs while there is work.
	topSpeed = 12
	tick     = 20 * time.Millisecond
	// While everything waits for the clock it skips ahead, by steps that double.
	firstSkip = 250 * time.Millisecond
	lastSkip  = 4 * time.Second

	// While a job's event has been under way for longer than maxLag, no time is added and no job arrives.
	maxLag = 10 * time.Second

	sweepPeriod = time.Minute
)

// pace drives the simulated clock, and the PingSource by it. Time is added only after a round trip to
// the API server, so the clock falls back to real speed when that is slow or down, and while GitHub is slow.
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
		case !answered || p.behind() || p.faults.githubSlow.Load():
			skip = firstSkip
		case calling || after != before:
			p.Clock.Advance((topSpeed - 1) * tick)
			skip = firstSkip
		default:
			p.Clock.Advance(skip)
			skip = min(2*skip, lastSkip)
		}
		if now := p.Clock.Now(); now.After(nextSweep) {
			nextSweep = now.Add(sweepPeriod)
			if !p.faults.loses(p.faults.chance()) {
				pings.Go(func() { _ = p.Ping(ctx) }) // The Broker retries a failed tick.
			}
		}
	}
}

// behind tells whether the machine cannot keep up with the clock.
func (p *pace) behind() bool {
	return slices.ContainsFunc(p.Broker.InFlight(), func(e *event.Event) bool {
		return (isAboutJob(e) || e.Type() == events.ScaleSetMessage) && p.Clock.Since(arrival(e)) > maxLag
	})
}

func isAboutJob(e *event.Event) bool {
	return e.Type() == events.JobUpdated || strings.HasPrefix(e.Type(), "com.github.workflow_job.")
}

func arrival(e *event.Event) time.Time {
	at, _ := types.ToTime(e.Extensions()["knativearrivaltime"]) // The Broker sets it on every event.
	return at
}

func (p *pace) probe(ctx context.Context) bool {
	return !p.faults.apiServerDown.Load() && p.ControlPlane.Client.Discovery().RESTClient().Get().AbsPath("/livez/ping").Do(ctx).Error() == nil
}

// leap passes a long time at once, and sweeps. It is for an install that has no jobs and no runners.
func (p *pace) leap(ctx context.Context, d time.Duration) error {
	for slices.ContainsFunc(p.Broker.InFlight(), isAboutJob) || p.GitHub.PendingDeliveries() > 0 {
		if !simclock.Wait(ctx, clock.RealClock{}, tick) {
			return ctx.Err()
		}
	}
	p.Clock.Advance(d)
	_ = p.Ping(ctx) // The caller leaps again until the sweeps have had their effect.
	return ctx.Err()
}
