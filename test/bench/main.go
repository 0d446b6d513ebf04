// Command bench measures startline against the floor: a bare client that makes the least that any
// autoscaler must. Both run on the same API server, in turns, so only their ratios mean anything.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"startline.dev/startline/test/controlplane"
)

// bench is one run.
type bench struct {
	// cluster is new for each part, so that none pays for the objects of the one before.
	cluster             *controlplane.ControlPlane
	rounds, largeRounds int
	binary, profile     string
	plot                plot
	missed              int
}

type part struct {
	name string
	run  func(*bench, context.Context) error
}

var parts = []part{
	{"set-burst", (*bench).setBurst},
	{"set-scale", (*bench).setScale},
	{"set-idle", (*bench).setIdle},
	{"writes", (*bench).writes},
	{"burst", (*bench).burst},
	{"quota", (*bench).quota},
	{"standby", (*bench).standby},
	{"life", (*bench).life},
	{"scale", (*bench).scale},
	{"pools", (*bench).pools},
	{"paced", (*bench).paced},
}

func main() {
	b := &bench{}
	only := flag.String("only", "set-burst,set-scale,set-idle,writes,burst,quota,standby,life,scale,pools,paced", "the parts to run")
	plotFile := flag.String("plot", "", "write pods over time to this SVG file")
	flag.IntVar(&b.rounds, "rounds", 5, "rounds of each measure of up to 400 runners")
	flag.IntVar(&b.largeRounds, "large-rounds", 3, "rounds of each measure of thousands of runners")
	flag.StringVar(&b.binary, "binary", "", "a startline program to measure, instead of building one")
	flag.StringVar(&b.profile, "profile", "", "write a CPU profile of the API server in a large burst to this file")
	flag.Parse()
	if err := b.run(strings.Split(*only, ","), *plotFile); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(names []string, plotFile string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if b.rounds < 1 || b.largeRounds < 1 {
		return errors.New("rounds must be 1 or more")
	}
	fmt.Printf("%d CPUs, shared by everything. Figures are median (least to most).\n", runtime.NumCPU())
	for _, name := range names {
		i := slices.IndexFunc(parts, func(p part) bool { return p.name == name })
		if i < 0 {
			return fmt.Errorf("there is no part %q", name)
		}
		fmt.Printf("\n%s\n", name)
		if err := b.onNewCluster(func() error { return parts[i].run(b, ctx) }); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	fmt.Printf("\ntargets missed: %d\n", b.missed)
	if plotFile == "" {
		return nil
	}
	return os.WriteFile(plotFile, b.plot.svg(), 0o644)
}

func (b *bench) onNewCluster(run func() error) (err error) {
	if b.cluster, err = controlplane.Start(controlplane.Options{Fsync: true, APIServerFlags: []string{"--profiling=true"}}); err != nil {
		return err
	}
	defer b.cluster.Stop()
	b.cluster.AwaitFullSpeed()
	return run()
}
