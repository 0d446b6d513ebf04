package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"

	"startline.dev/startline/test/internal/world"
)

// byProcess holds a sample for each process, by name.
type byProcess map[string]sample

func (m byProcess) add(name string, value float64) { m[name] = append(m[name], value) }

// notePeakMemory adds each function's highest resident size so far, in MiB. It needs Linux.
func (p *product) notePeakMemory(memory byProcess) error {
	for _, role := range functions {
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

// processNames are in the order of the report. The simulators are GitHub, the Broker and the observer.
var processNames = []string{"API server", "simulators", "source", "score", "provision"}

// cpuSeconds reads the CPU time that each process has used so far.
func (p *product) cpuSeconds() (map[string]float64, error) {
	pids := map[string]int{"API server": p.ControlPlane.APIServerPID(), "simulators": os.Getpid()}
	for _, role := range []world.Role{world.Source, world.Score, world.Provision} {
		pids[string(role)] = p.Services.Replicas(role)[0].PID
	}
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

// jobsWithCPU is jobs, and adds each process's milliseconds of CPU for each runner.
func (p *product) jobsWithCPU(ctx context.Context, n int, cpu byProcess) (timing, error) {
	before, err := p.cpuSeconds()
	if err != nil {
		return timing{}, err
	}
	t, err := p.jobs(ctx, n)
	if err != nil {
		return t, err
	}
	after, err := p.cpuSeconds()
	for name := range after {
		cpu.add(name, 1000*(after[name]-before[name])/float64(n))
	}
	return t, err
}

func showCPU(cpu byProcess) {
	for _, name := range processNames {
		show("CPU a runner: "+name, cpu[name], "ms")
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
