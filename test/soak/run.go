package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simclock"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

const (
	replicas        = 2
	writesPerMinute = 180
	githubLatency   = 10 * time.Millisecond
	podStartTime    = 3 * time.Second
	poll            = 100 * time.Millisecond
	// patience is how long, on the simulated clock, the run waits for a job to start or for the cluster to empty.
	patience = time.Hour
	// pruneStep passes the ten minutes after which a pool's floor may move again.
	pruneStep = 11 * time.Minute
	// maxLeaps allows for thousands of records, which take several sweeps to delete.
	maxLeaps = 30
)

var (
	roles      = []world.Role{world.Source, world.Listen, world.Score, world.Provision, world.Reap, world.Sweep}
	errStalled = errors.New("the run has stalled")
)

type options struct {
	seed uint64
	jobs int
	logs string
	out  io.Writer
}

// run is one soak.
type run struct {
	options
	*world.Install
	faults *faults
	pace   *pace
	began  time.Time
	result result
	// background has the clock, and the releases of held jobs.
	background sync.WaitGroup
}

// execute fails only if the run could not be made. A broken promise is in the result.
func execute(ctx context.Context, options options) (*result, error) {
	if options.jobs < 2 {
		return nil, errors.New("-jobs must be at least 2")
	}
	say(options.out, "Seed %d, %d jobs.", options.seed, options.jobs)
	cluster, err := controlplane.Start(controlplane.Options{})
	if err != nil {
		return nil, err
	}
	defer cluster.Stop()
	install, err := world.Start(ctx, worldOptions(cluster, options.seed))
	if err != nil {
		return nil, err
	}
	defer install.Stop()
	r := &run{options: options, Install: install}
	if err := errors.Join(r.createQuotas(ctx), r.createPools(ctx)); err != nil {
		return nil, err
	}
	r.faults = startFaults(install, options.seed)
	r.pace = &pace{Install: install, faults: r.faults}

	r.began = time.Now()
	beganOnClock := r.Clock.Now()
	if err := r.workWithClock(ctx); errors.Is(err, errStalled) {
		say(r.out, "%v", err)
	} else if err != nil {
		return nil, err
	}
	r.result.took, r.result.simulated = time.Since(r.began), r.Clock.Since(beganOnClock)
	return &r.result, errors.Join(r.measure(ctx), r.copyLogs())
}

func worldOptions(cluster *controlplane.ControlPlane, seed uint64) world.Options {
	limits := simgithub.DocumentedLimits()
	limits.Status = 429
	options := world.Options{
		ControlPlane: cluster, ExtraNamespaces: 1, Replicas: map[world.Role]int{}, WritesPerMinute: writesPerMinute,
		Seed: seed, DiscardEventData: true,
		GitHub: simgithub.Options{
			Seed: int64(seed), Latency: githubLatency, Limits: limits,
			Faults: simgithub.Faults{JobStateLag: 5 * time.Second, AssignOnDelete: simgithub.RaceRefused},
		},
	}
	for _, role := range roles {
		options.Replicas[role] = replicas
	}
	return options
}

func (r *run) workWithClock(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer r.background.Wait()
	defer cancel()
	r.background.Go(func() { r.pace.run(ctx) })
	return r.work(ctx)
}

// work has a rest in the middle, so that even a short run issues tickets after a pruning.
func (r *run) work(ctx context.Context) error {
	bursts := planBursts(r.seed, r.jobs)
	half := len(bursts) / 2
	if err := r.shift(ctx, bursts[:half]); err != nil {
		return err
	}
	if err := r.rest(ctx, func() bool { return r.pruned(ctx) > 0 || r.Monitor.Runners() == 0 }); err != nil {
		return err
	}
	if err := r.shift(ctx, bursts[half:]); err != nil {
		return err
	}
	return r.rest(ctx, func() bool {
		left, err := r.oldRecords(ctx)
		return err == nil && len(left) == 0 && len(r.Monitor.Unfinished()) == 0
	})
}

// shift runs some bursts to their end, and waits for every pool to be empty.
func (r *run) shift(ctx context.Context, bursts []burst) error {
	r.faults.startHostedTraffic()
	// The standby is given up while jobs still come, since one that is left over would count as extra.
	for n, part := range [][]burst{bursts[:len(bursts)/2], bursts[len(bursts)/2:]} {
		if err := r.keepStandby(ctx, n == 0); err != nil {
			return err
		}
		if err := r.arrive(ctx, part); err != nil {
			return err
		}
	}
	r.result.pruned = r.pruned(ctx)
	if err := r.await(ctx, "the last jobs to end", func() bool { return r.ownJobs(simgithub.JobQueued, simgithub.JobInProgress) == 0 }); err != nil {
		return err
	}
	err := r.await(ctx, "the pools to empty", func() bool {
		left, err := r.Monitor.Leftovers(ctx)
		return err == nil && len(left) == 0
	})
	// The leap that follows ends the hosted jobs.
	r.GitHub.SetHostedTraffic(simgithub.HostedTraffic{})
	return err
}

// rest leaps from one sweep to the next that can prune.
func (r *run) rest(ctx context.Context, done func() bool) error {
	for range maxLeaps {
		if done() {
			return nil
		}
		if err := r.pace.leap(ctx, pruneStep); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w, waiting for old records to be pruned", errStalled)
}

func (r *run) await(ctx context.Context, what string, done func() bool) error {
	for start := r.Clock.Now(); !done(); {
		if r.Clock.Since(start) > patience {
			return fmt.Errorf("%w, waiting for %s", errStalled, what)
		}
		if !simclock.Wait(ctx, clock.RealClock{}, poll) {
			return ctx.Err()
		}
	}
	return nil
}

// createPools gives each pool a credential of its own.
func (r *run) createPools(ctx context.Context) error {
	for n, p := range pools {
		for _, repository := range p.repositories() {
			r.GitHub.AddRepository(simgithub.Repository{Name: repository})
		}
		token := r.Token + p.name
		r.GitHub.AddToken(token)
		pool := r.NewPool(p.name, world.MaxRunners(p.maxRunners))
		pool.Namespace = r.namespaceOf(n)
		pool.Spec.GitHub = v1alpha1.GitHubSpec{URL: r.GitHubURL + "/" + p.organization, Credentials: []string{p.name}}
		if p.scaleSet {
			world.ScaleSet()(pool)
		}
		if err := errors.Join(r.Kube.Create(ctx, r.Credential(p.name, map[string]string{"github_token": token})), r.Kube.Create(ctx, pool)); err != nil {
			return err
		}
	}
	return nil
}

// createQuotas gives each pool a share, weighted by its part of the jobs.
func (r *run) createQuotas(ctx context.Context) error {
	for i, limit := range quotaLimits {
		var shares []v1alpha1.Share
		for n, p := range pools {
			if r.namespaceOf(n) == r.RunnerNamespaces[i] {
				share := world.ShareFor(p.name)
				share.Weight, share.Reserved = new(int32(p.share)), world.Resources("runners", "2")
				shares = append(shares, share)
			}
		}
		quota := r.NewQuota(limit, shares...)
		quota.Name = r.RunnerNamespaces[i]
		if err := r.Kube.Create(ctx, quota); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) namespaceOf(pool int) string { return r.RunnerNamespaces[pool%len(r.RunnerNamespaces)] }

// keepStandby switches the first pool's idle runner on or off.
func (r *run) keepStandby(ctx context.Context, keep bool) error {
	patch := `{"spec": {"minRunners": 0}}`
	if keep {
		patch = `{"spec": {"minRunners": 1}}`
	}
	return r.Kube.Patch(ctx, r.NewPool(pools[0].name), client.RawPatch(types.MergePatchType, []byte(patch)))
}

func (r *run) copyLogs() error {
	if r.logs == "" {
		return nil
	}
	errs := []error{os.MkdirAll(r.logs, 0o755)}
	for _, role := range roles {
		errs = append(errs, os.WriteFile(filepath.Join(r.logs, string(role)+".log"), []byte(r.Services.Log(role)), 0o644))
	}
	return errors.Join(errs...)
}

func say(out io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(out, format+"\n", args...) // The exit code tells the result too.
}
