package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"startline.dev/startline/test/world"
)

// byProcess holds a sample for each process, by name.
type byProcess map[string]sample

func (m byProcess) add(name string, value float64) { m[name] = append(m[name], value) }

// notePeakMemory adds each role's highest resident size so far, in MiB. It needs Linux.
func (p *product) notePeakMemory(memory byProcess, roles ...world.Role) error {
	for _, role := range roles {
		process, err := procfs.NewProc(p.Services.Replicas(role)[0].PID)
		if err != nil {
			return err
		}
		status, err := process.NewStatus()
		if err != nil {
			return err
		}
		memory.add(string(role), float64(status.VmHWM)/(1<<20))
	}
	return nil
}

// chargeCPU runs work on n runners, and adds the milliseconds of CPU that each process spent on each.
// The harness is this program: the floor's client, or the simulated GitHub and Broker.
func (b *bench) chargeCPU(cpu byProcess, n int, pids map[string]int, work func() (timing, error)) (timing, error) {
	pids["API server"], pids["harness"] = b.cluster.APIServerPID(), os.Getpid()
	before, err := cpuSeconds(pids)
	if err != nil {
		return timing{}, err
	}
	t, err := work()
	if err != nil {
		return t, err
	}
	after, err := cpuSeconds(pids)
	for name := range after {
		cpu.add(name, 1000*(after[name]-before[name])/float64(n))
	}
	return t, err
}

func cpuSeconds(pids map[string]int) (map[string]float64, error) {
	seconds := map[string]float64{}
	for name, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return nil, err
		}
		stat, err := process.Stat()
		if err != nil {
			return nil, err
		}
		seconds[name] = stat.CPUTime()
	}
	return seconds, nil
}

// jobsWithCPU times a burst of n jobs, and charges its CPU.
func (b *bench) jobsWithCPU(ctx context.Context, p *product, n int, cpu byProcess) (timing, error) {
	pids := map[string]int{}
	for _, role := range []world.Role{p.source, world.Score, world.Provision} {
		pids[string(role)] = p.Services.Replicas(role)[0].PID
	}
	return b.chargeCPU(cpu, n, pids, func() (timing, error) { return p.jobs(ctx, n) })
}

func showCPU(what string, cpu byProcess) {
	for _, name := range slices.Sorted(maps.Keys(cpu)) {
		show("CPU "+what+": "+name, cpu[name], "ms")
	}
}

// profileAPIServer saves a CPU profile of the next few seconds, if one was asked for.
func (b *bench) profileAPIServer(ctx context.Context, length time.Duration) {
	if b.profile == "" {
		return
	}
	profile, err := b.cluster.Client.CoreV1().RESTClient().Get().AbsPath("/debug/pprof/profile").Param("seconds", fmt.Sprint(length.Seconds())).DoRaw(ctx)
	if err == nil {
		err = os.WriteFile(b.profile, profile, 0o644)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "no profile:", err)
	}
}
