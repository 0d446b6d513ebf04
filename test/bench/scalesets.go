package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"startline.dev/startline/test/simbroker"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

const pollLatency = 100 * time.Millisecond

// scaleSets has the default settings, GitHub's limits and no webhook. Like the floor, it has no nodes.
var scaleSets = world.Options{NoWebhook: true, NodesOff: true, WritesPerMinute: 180, GitHub: simgithub.Options{Limits: simgithub.DocumentedLimits()}}

// setBurst is burst for a scale set. It counts a burst's writes once its jobs have been recorded too.
func (b *bench) setBurst(ctx context.Context) error {
	if err := b.warmUp(ctx); err != nil {
		return err
	}
	var floor, last, writes, statusWrites sample
	thirtieth := map[int]sample{}
	cpu, floorCPU := byProcess{}, byProcess{}
	for range b.rounds {
		bare, err := b.chargeCPU(floorCPU, 400, map[string]int{}, func() (timing, error) { return b.floor(ctx, 400) })
		if err != nil {
			return err
		}
		floor.addTime(bare.last)
		var large, small timing
		err = b.withProduct(ctx, scaleSets, 1, func(p *product) error {
			runners, pools, err := p.countWrites(ctx, func() (err error) {
				if large, err = b.jobsWithCPU(ctx, p, 400, cpu); err != nil {
					return err
				}
				return p.AwaitQuiet(ctx)
			})
			writes.add(float64(runners) / 400)
			statusWrites.add(float64(pools))
			return err
		})
		if err != nil {
			return err
		}
		if small, err = b.timeSet(ctx, 30, byProcess{}); err != nil {
			return err
		}
		last.addTime(large.last)
		thirtieth[400], thirtieth[30] = append(thirtieth[400], large.thirtiethPod().Seconds()), append(thirtieth[30], small.thirtiethPod().Seconds())
	}
	show("400 runners, the floor", floor, "s")
	show("400 jobs", last, "s")
	b.judge("400 jobs against the floor", last.over(floor), "x", 1.8)
	b.compareThirtieth(thirtieth)
	b.judge("API writes a runner", writes, "", 5)
	show("status and Event writes, 400 jobs", statusWrites, "")
	showCPU("a runner, floor", floorCPU)
	showCPU("a runner", cpu)
	return nil
}

func (b *bench) timeSet(ctx context.Context, n int, cpu byProcess) (t timing, err error) {
	err = b.withProduct(ctx, scaleSets, 1, func(p *product) error {
		if n > 400 {
			go b.profileAPIServer(ctx, 8*time.Second)
		}
		if t, err = b.jobsWithCPU(ctx, p, n, cpu); err != nil {
			return err
		}
		err = p.AwaitQuiet(ctx)
		if failed := slices.DeleteFunc(p.Broker.Deliveries(), simbroker.Delivery.Succeeded); len(failed) > 0 {
			fmt.Printf("  %d deliveries failed among %d jobs, such as: %s\n", len(failed), n, failed[0])
		}
		return err
	})
	return t, err
}

// setScale compares 1,500 jobs, all that GitHub lets a scope register in five minutes, with 400.
func (b *bench) setScale(ctx context.Context) error {
	if err := b.warmUp(ctx); err != nil {
		return err
	}
	each, cpu := map[int]sample{}, map[int]byProcess{400: {}, 1500: {}}
	for range b.largeRounds {
		for _, n := range []int{400, 1500} {
			t, err := b.timeSet(ctx, n, cpu[n])
			if err != nil {
				return err
			}
			each[n] = append(each[n], 1000*t.last.Seconds()/float64(n))
		}
	}
	show("time a runner, 400 jobs", each[400], "ms")
	show("time a runner, 1,500 jobs", each[1500], "ms")
	b.judge("1,500 against 400", each[1500].over(each[400]), "x", 1.2)
	showCPU("each of 400", cpu[400])
	showCPU("each of 1,500", cpu[1500])
	return nil
}

// setIdle watches 350 scale sets with no job for longer than a poll and a sweep.
func (b *bench) setIdle(ctx context.Context) error {
	const watched = 130 * time.Second
	options := scaleSets
	options.PingEvery = time.Minute
	return b.withProduct(ctx, options, 350, func(p *product) error {
		woken := func() int {
			return len(p.Broker.Deliveries(string(world.Score), string(world.Provision), string(world.Reap)))
		}
		// Each pool's timers from its creation run out first.
		time.Sleep(time.Minute)
		before, err := p.ControlPlane.Requests(ctx)
		if err != nil {
			return err
		}
		events := woken()
		time.Sleep(watched)
		after, err := p.ControlPlane.Requests(ctx)
		if err != nil {
			return err
		}
		memory, made := byProcess{}, after.Since(before)
		if err := p.notePeakMemory(memory, world.Listen); err != nil {
			return err
		}
		b.judge("peak memory: listen", memory[string(world.Listen)], "MiB", 100)
		b.judge("events", sample{float64(woken() - events)}, "", 0)
		b.judge("writes, but for Leases", sample{float64(made.Writes(written...))}, "", 0)
		show("writes to Leases a minute", sample{float64(made.Writes("leases")) / watched.Minutes()}, "")
		return nil
	})
}

// written are the resources that startline writes, apart from Leases.
var written = []string{"workflowjobs", "ephemeralrunners", "pods", "secrets", "runnerpools", "runnerpools/status", "events", "configmaps"}

// writes counts the API writes of a runner's life, from the news of its job to its clean-up, for both
// kinds of pool. The nodes' are among them, and are those to pods/binding and pods/status, and the
// second deletion of a pod.
func (b *bench) writes(ctx context.Context) error {
	const jobs = 30
	for _, options := range []world.Options{{}, {NoWebhook: true}} {
		err := b.withProduct(ctx, options, 1, func(p *product) error {
			before, err := p.ControlPlane.Requests(ctx)
			if err != nil {
				return err
			}
			// The jobs outlast a poll, so that a scale set tells of their starts apart from their ends.
			if err := p.runJobs(ctx, jobs, 8*time.Second); err != nil {
				return err
			}
			time.Sleep(2 * time.Second)
			after, err := p.ControlPlane.Requests(ctx)
			made, resources := after.Since(before), append([]string{"pods/binding", "pods/status"}, written...)
			lines := map[string]int{}
			for request, count := range made {
				if slices.Contains(resources, request.Resource) && !slices.Contains([]string{"GET", "LIST", "WATCH"}, request.Verb) {
					lines[request.Resource+" "+request.Verb] = count
				}
			}
			fmt.Printf("  scale set: %t\n", options.NoWebhook)
			for _, line := range slices.Sorted(maps.Keys(lines)) {
				show(line, sample{float64(lines[line]) / jobs}, "")
			}
			show("writes in all", sample{float64(made.Writes(resources...)) / jobs}, "")
			show("reads", sample{float64(made.Reads("workflowjobs", "ephemeralrunners", "runnerpools")) / jobs}, "")
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
