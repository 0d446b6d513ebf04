// Command soak sends thousands of jobs through the real services in the simulated world while webhooks,
// events, GitHub, processes and the API server all fail. It exits non-zero if a promise broke.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"syscall"

	"k8s.io/klog/v2"
)

const gcPercent = 300

func main() {
	options := options{out: os.Stdout}
	flag.Uint64Var(&options.seed, "seed", rand.Uint64N(1_000_000), "fixes the jobs and the faults, though not the order of goroutines; the default is random")
	flag.IntVar(&options.jobs, "jobs", 10_000, "number of jobs")
	flag.StringVar(&options.logs, "logs", "", "a directory to copy the services' logs to")
	flag.Parse()
	// CPU limits the run, so this process, etcd and the API server collect garbage less often.
	debug.SetGCPercent(gcPercent)
	_ = os.Setenv("GOGC", strconv.Itoa(gcPercent)) // The name is valid.
	// client-go reports every call that a kill cuts short.
	klog.SetLogger(klog.Logger{})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := soak(ctx, options)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func soak(ctx context.Context, options options) error {
	result, err := execute(ctx, options)
	if err != nil {
		return err
	}
	if !result.print(options.out) {
		return errors.New("a promise broke" + result.state)
	}
	return nil
}
