// Command demo sends a burst of jobs through the real services in the simulated world, shows its
// progress, and exits non-zero if a promise broke.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

const (
	pool          = "linux"
	githubLatency = 150 * time.Millisecond
	podStartTime  = time.Second
	// The demo gives up when nothing has changed for this long.
	patience = time.Minute
	refresh  = 200 * time.Millisecond
)

func main() {
	jobs := flag.Int("jobs", 60, "number of jobs in the burst")
	maxRunners := flag.Int("max-runners", 25, "the pool's maxRunners")
	metrics := flag.String("metrics", "", "serve /metrics at this address, such as 127.0.0.1:8082, until Ctrl-C")
	webhook := flag.Bool("webhook", false, "announce the jobs by webhook, and not through a scale set")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *jobs, *maxRunners, *metrics, *webhook)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, jobs, maxRunners int, metricsAddress string, webhook bool) error {
	if jobs < 1 || maxRunners < 1 {
		return errors.New("-jobs and -max-runners must be at least 1")
	}
	fmt.Println("Building startline, and starting etcd and kube-apiserver...")
	cluster, err := controlplane.Start(controlplane.Options{})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	options := world.Options{
		ControlPlane: cluster, Processes: true, DefaultNamespaces: true, PingEvery: time.Minute, NoWebhook: !webhook,
		GitHub: simgithub.Options{Latency: githubLatency},
	}
	if metricsAddress != "" {
		options.Replicas, options.ExporterAddress = map[world.Role]int{world.Exporter: 1}, metricsAddress
	}
	install, err := world.Start(ctx, options)
	if err != nil {
		return err
	}
	defer install.Stop()
	install.Nodes.Behave(simnodes.Always(simnodes.Behavior{StartDelay: podStartTime}))
	changes, source, kind := []world.PoolChange{world.MaxRunners(int32(maxRunners))}, world.Source, "pool"
	if !webhook {
		changes, source, kind = append(changes, world.ScaleSet()), world.Listen, "the scale set"
	}
	if err := install.Kube.Create(ctx, install.NewPool(pool, changes...)); err != nil {
		return err
	}
	cluster.AwaitFullSpeed()

	fmt.Printf("Real:      %s, score, provision, reap, sweep, etcd, kube-apiserver\n", source)
	fmt.Println("Simulated: GitHub, the Knative Broker, the nodes")
	fmt.Printf("\n%d jobs arrive at once on %s %s, with maxRunners: %d\n\n", jobs, kind, pool, maxRunners)
	for n := range jobs {
		install.QueueJobs(pool, 1, time.Second+time.Duration(n%5)*500*time.Millisecond)
	}
	if err := follow(ctx, install, newDisplay(os.Stdout, jobs)); err != nil {
		return err
	}
	report, err := install.Monitor.Report(ctx)
	if err != nil {
		return err
	}
	if !summarize(os.Stdout, report, install.Monitor.Pool(install.Namespace, pool), install.GitHub.Jobs()) {
		return fmt.Errorf("a promise broke%s", install.Describe(ctx))
	}
	for _, exporter := range install.Services.Replicas(world.Exporter) {
		fmt.Printf("\nMetrics stay at %s until Ctrl-C.\n", exporter.MetricsURL)
		<-ctx.Done()
	}
	return nil
}

// follow shows progress until the work is done and cleared away, or has stalled.
func follow(ctx context.Context, install *world.Install, display *display) error {
	var last progress
	for changedAt := time.Now(); time.Since(changedAt) < patience; time.Sleep(refresh) {
		now, err := measure(ctx, install)
		if err != nil {
			return err
		}
		if now != last {
			last, changedAt = now, time.Now()
		}
		display.show(now)
		if now.done < display.jobs {
			continue
		}
		if left, err := install.Monitor.Leftovers(ctx); err != nil || len(left) == 0 {
			return err
		}
	}
	return nil
}
