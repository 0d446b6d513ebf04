package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

const (
	webhookGap = time.Millisecond
	noLimit    = 10_000
)

// product is a fresh install, with a process for each role, with ready pools.
type product struct {
	*world.Install
	*observer
	pools []string
	// source is the role that brings the jobs.
	source world.Role
}

// withProduct runs a measure on an install of its own. With no webhook, its pools are scale sets.
func (b *bench) withProduct(ctx context.Context, options world.Options, pools int, measure func(*product) error) (err error) {
	options.ControlPlane, options.Processes, options.Binary = b.cluster, true, b.binary
	options.MonitorOff, options.DiscardEventData, options.GitHub.Latency = true, true, githubLatency
	p := &product{}
	if p.Install, err = world.Start(ctx, options); err != nil {
		return err
	}
	defer p.Stop()
	changes := []world.PoolChange{world.MaxRunners(noLimit)}
	if p.source = world.Source; options.NoWebhook {
		p.source, changes = world.Listen, append(changes, world.ScaleSet())
		p.GitHub.SetPollLatency(pollLatency)
	} else {
		// The world's ingress would spend the shared CPUs on what is no part of the product.
		p.GitHub.SetWebhook(simgithub.Hook{URL: p.Services.Replicas(world.Source)[0].URL, Secret: p.WebhookSecret})
	}
	if p.observer, err = observe(ctx, b.cluster, p.Namespace); err != nil {
		return err
	}
	defer p.stop()
	for i := range pools {
		p.pools = append(p.pools, fmt.Sprint("pool-", i))
		if err := p.Kube.Create(ctx, p.NewPool(p.pools[i], changes...)); err != nil {
			return err
		}
	}
	if err := p.awaitPools(ctx); err != nil {
		return err
	}
	if err := measure(p); err != nil {
		return fmt.Errorf("%w (%d webhooks failed, %d dead letters)", err, p.failedWebhooks(), len(p.Broker.DeadLetters()))
	}
	return nil
}

func (p *product) failedWebhooks() int {
	return len(slices.DeleteFunc(p.GitHub.Deliveries(), simgithub.Delivery.OK))
}

func (p *product) awaitPools(ctx context.Context) error {
	err := poll(ctx, 200*time.Millisecond, func() bool {
		var pools v1alpha1.RunnerPoolList
		return p.Kube.List(ctx, &pools, client.InNamespace(p.Namespace)) == nil && !slices.ContainsFunc(pools.Items, func(pool v1alpha1.RunnerPool) bool {
			return !meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.ConditionReady)
		}) && !slices.ContainsFunc(p.GitHub.ScaleSets(), func(set simgithub.ScaleSet) bool { return set.Capacity == 0 })
	})
	if err != nil {
		return fmt.Errorf("waiting for the pools: %w", err)
	}
	return p.AwaitQuiet(ctx)
}

// queue spreads n jobs over the pools, 1 ms apart.
func (p *product) queue(n int) {
	start := time.Now()
	for i := range n {
		time.Sleep(time.Until(start.Add(time.Duration(i) * webhookGap)))
		p.QueueJobs(p.pools[i%len(p.pools)], 1, 0)
	}
}

func (p *product) jobs(ctx context.Context, n int) (timing, error) {
	return p.time(ctx, n, func() error {
		p.queue(n)
		return nil
	})
}

func (p *product) changePool(ctx context.Context, change world.PoolChange) error {
	pool := &v1alpha1.RunnerPool{}
	if err := p.Kube.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: p.pools[0]}, pool); err != nil {
		return err
	}
	patch := client.MergeFrom(pool.DeepCopy())
	change(pool)
	return p.Kube.Patch(ctx, pool, patch)
}

// singleJob is the median time of a few jobs, each queued on a quiet install.
func (p *product) singleJob(ctx context.Context) (float64, error) {
	var times sample
	for range 5 {
		if err := p.AwaitQuiet(ctx); err != nil {
			return 0, err
		}
		t, err := p.jobs(ctx, 1)
		if err != nil {
			return 0, err
		}
		times.addTime(t.last)
	}
	return times.median(), nil
}

var functions = []world.Role{world.Score, world.Provision, world.Reap, world.Sweep}

// coldStart is the time from starting a role's process to its answer to a first event.
func (p *product) coldStart(ctx context.Context, role world.Role) (time.Duration, error) {
	pool := events.Ref{Namespace: p.Namespace, Name: p.pools[0]}
	runner := events.Ref{Namespace: p.Namespace, Name: "gone-00000-1"}
	first := world.NewEvent(events.PoolDue, pool)
	switch role {
	case world.Provision:
		first = world.NewEvent(events.RunnerRequested, runner)
	case world.Reap:
		first = world.NewEvent(events.RunnerRetired, runner)
	}
	p.Services.Stop(role)
	start := time.Now()
	if err := p.Services.Add(ctx, role); err != nil {
		return 0, err
	}
	reply, err := p.Send(ctx, world.EventRequest(role.URL(), first))
	if err == nil && reply.Status/100 != 2 {
		err = fmt.Errorf("%s answered %d: %s", role, reply.Status, reply.Body)
	}
	return time.Since(start), err
}

// slowestColdStart leaves out sweep, whose time is GitHub's.
func (p *product) slowestColdStart(ctx context.Context) (slowest time.Duration, err error) {
	for _, role := range []world.Role{world.Score, world.Provision, world.Reap} {
		took, err := p.coldStart(ctx, role)
		if err != nil {
			return 0, err
		}
		slowest = max(slowest, took)
	}
	return slowest, nil
}
