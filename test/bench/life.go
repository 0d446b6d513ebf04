package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

// life measures an idle install, and then follows jobs from webhook to clean-up.
func (b *bench) life(ctx context.Context) error {
	const jobs = 30
	var cold, calls sample
	memory := byProcess{}
	for range b.rounds {
		err := b.withProduct(ctx, world.Options{}, 1, func(p *product) error {
			if err := p.measureFunctions(ctx, memory, &cold); err != nil {
				return err
			}
			before := len(p.GitHub.Calls())
			err := p.runJobs(ctx, jobs, time.Second)
			calls.add(float64(len(p.GitHub.Calls())-before) / jobs)
			return err
		})
		if err != nil {
			return err
		}
	}
	b.judge("GitHub calls in a runner's life", calls, "", 1)
	b.judge("start to first answer, slowest", cold, "s", 0.5)
	b.judgeMemory(memory, 40)
	return nil
}

// runJobs returns once nothing is left of n jobs of the given length.
func (p *product) runJobs(ctx context.Context, n int, length time.Duration) error {
	p.QueueJobs(p.pools[0], n, length)
	return poll(ctx, 200*time.Millisecond, func() bool {
		left, err := p.Monitor.Leftovers(ctx)
		return err == nil && len(left)+len(p.Monitor.Unfinished()) == 0
	})
}

// paced runs a burst on the default settings, with nodes, under GitHub's documented limits.
// Its times are mostly waits, so one round is enough.
func (b *bench) paced(ctx context.Context) error {
	const jobs = 400
	options := world.Options{WritesPerMinute: 180, PingEvery: time.Minute, GitHub: simgithub.Options{Limits: simgithub.DocumentedLimits()}}
	for _, credentials := range []int{1, 3} {
		err := b.withProduct(ctx, options, 1, func(p *product) error {
			if err := p.useCredentials(ctx, credentials); err != nil {
				return err
			}
			start := p.Clock.Now()
			t, err := p.jobs(ctx, jobs)
			if err != nil {
				return err
			}
			var online []float64
			err = poll(ctx, 250*time.Millisecond, func() bool {
				online = p.onlineSince(start)
				return len(online) >= jobs
			})
			if err != nil {
				return err
			}
			refused := slices.DeleteFunc(p.GitHub.Calls(), func(call simgithub.Call) bool { return !call.Limited })
			fmt.Printf("  credentials: %d\n", credentials)
			show("400th pod", sample{t.pods[jobs-1].Seconds()}, "s")
			for _, n := range []int{30, 180, 400} {
				show(fmt.Sprintf("%dth runner online", n), sample{online[n-1]}, "s")
			}
			show("calls that GitHub refused", sample{float64(len(refused))}, "")
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *product) useCredentials(ctx context.Context, n int) error {
	names := []string{world.DefaultCredential}
	for i := 1; i < n; i++ {
		name, token := fmt.Sprint("github-", i), fmt.Sprint(p.Token, i)
		p.GitHub.AddToken(token)
		if err := p.Kube.Create(ctx, p.Credential(name, map[string]string{"github_token": token})); err != nil {
			return err
		}
		names = append(names, name)
	}
	if err := p.changePool(ctx, func(pool *v1alpha1.RunnerPool) { pool.Spec.GitHub.Credentials = names }); err != nil {
		return err
	}
	return p.awaitPools(ctx)
}

// onlineSince gives the seconds that each runner took to connect, in order.
func (p *product) onlineSince(start time.Time) (seconds []float64) {
	for _, runner := range p.GitHub.RunnerHistory() {
		if !runner.OnlineAt.IsZero() {
			seconds = append(seconds, runner.OnlineAt.Sub(start).Seconds())
		}
	}
	slices.Sort(seconds)
	return seconds
}
