package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"startline.dev/startline/test/simclock"
	"startline.dev/startline/test/simgithub"
)

const (
	// jobInterval is the mean time from one job to the next: 300 a minute.
	jobInterval = 200 * time.Millisecond
	largestRun  = 12
	shortestJob = 2 * time.Second
	longestJob  = time.Minute
	// Arrivals pause while maxQueued jobs wait, so that a slow machine makes the run longer and no harder.
	maxQueued = 300

	// One job in jobsPerHeld is announced, but given to no runner for heldTime, as in a concurrency group.
	jobsPerHeld = 50
	heldTime    = 5 * time.Minute

	jobsPerSlowSpell = 1000
	jobsPerKill      = 100
	jobsPerRestart   = 4000
	progressEvery    = 500
)

type pool struct {
	name, organization string
	maxRunners         int32
	// share is the pool's part of the jobs, in tenths.
	share    int
	scaleSet bool
}

const organizations = 2

// A pool's jobs keep 18 runners busy for each tenth, so every pool meets its cap and the last is often at it.
var pools = []pool{
	{"linux", "acme", 70, 3, false},
	{"arm", "acme", 70, 3, true},
	{"build", "globex", 70, 3, false},
	{"gpu", "globex", 20, 1, true},
}

// quotaLimits are those of the RunnerQuota over each namespace's two pools. Each is a little above their
// mean load and below the sum of their caps, so it binds in bursts.
var quotaLimits = []int{115, 80}

func (p pool) repositories() []string {
	return []string{p.organization + "/app", p.organization + "/docs", p.organization + "/tools"}
}

// burst is one workflow run, and the wait before it.
type burst struct {
	after time.Duration
	jobs  []simgithub.JobSpec
}

func planBursts(seed uint64, jobs int) (bursts []burst) {
	random := rand.New(rand.NewPCG(seed, 1))
	var byShare []pool
	for _, p := range pools {
		for range p.share {
			byShare = append(byShare, p)
		}
	}
	for jobs > 0 {
		p, size := byShare[random.IntN(len(byShare))], min(1+random.IntN(largestRun), jobs)
		repository := p.repositories()[random.IntN(len(p.repositories()))]
		b := burst{after: time.Duration(random.ExpFloat64() * float64(size) * float64(jobInterval))}
		for range size {
			b.jobs = append(b.jobs, simgithub.JobSpec{
				Repository: repository, Labels: []string{"self-hosted", p.name}, Run: fmt.Sprint("run-", len(bursts)),
				Name: fmt.Sprint("job-", jobs-len(b.jobs)), Duration: shortestJob + time.Duration(random.Int64N(int64(longestJob-shortestJob))),
				Held: (jobs-len(b.jobs))%jobsPerHeld == jobsPerHeld/2,
			})
		}
		bursts, jobs = append(bursts, b), jobs-size
	}
	return bursts
}

// arrive queues the bursts, and has processes killed and the API server restarted as they come.
func (r *run) arrive(ctx context.Context, bursts []burst) error {
	// One blow at a time: a new replica is not ready without the API server.
	var blows, spells errgroup.Group
	blows.SetLimit(1)
	spells.SetLimit(1)
	err := r.queue(ctx, bursts, func(queued int) {
		if queued%min(jobsPerKill, max(r.jobs/len(roles), 1)) == 0 {
			blows.Go(func() error { return r.faults.kill(ctx) })
		}
		if period := min(jobsPerRestart, r.jobs); queued%period == period*3/4 {
			blows.Go(func() error { return r.faults.restartAPIServer(ctx) })
		}
		if period := min(jobsPerSlowSpell, r.jobs); queued%period == period/3 {
			spells.Go(func() error { return r.faults.slowGitHub(ctx) })
		}
		if queued%progressEvery == 0 {
			say(r.out, "%7s: %d jobs queued, %d waiting, %d running",
				time.Since(r.began).Round(time.Second), queued, r.CountJobs(simgithub.JobQueued), r.ownJobs(simgithub.JobInProgress))
		}
	})
	return cmp.Or(blows.Wait(), spells.Wait(), err)
}

func (r *run) queue(ctx context.Context, bursts []burst, afterEach func(queued int)) error {
	for _, b := range bursts {
		if !simclock.Wait(ctx, r.Clock, b.after) {
			return ctx.Err()
		}
		if err := r.await(ctx, "queued jobs to start", func() bool { return !r.pace.behind() && r.CountJobs(simgithub.JobQueued) < maxQueued }); err != nil {
			return err
		}
		for _, job := range b.jobs {
			if id := r.GitHub.Queue(job); job.Held {
				r.faults.heldJobs.Add(1)
				r.background.Go(func() {
					if simclock.Wait(ctx, r.Clock, heldTime) {
						r.GitHub.Approve(id)
					}
				})
			}
			r.result.queued++
			afterEach(r.result.queued)
		}
	}
	return nil
}

// ownJobs counts the jobs in some states, but for those on GitHub's runners.
func (r *run) ownJobs(states ...simgithub.JobState) (count int) {
	for _, job := range r.GitHub.Jobs() {
		if !job.Hosted && slices.Contains(states, job.State) {
			count++
		}
	}
	return count
}
