package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/simbroker"
	"startline.dev/startline/test/simclock"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

// Shares of webhooks, of scale sets' entries and of events.
const (
	lostShare     = 0.1
	repeatedShare = 0.1
	// Every webhook and event is delayed by up to this long, which also reorders them.
	webhookDelay = 5 * time.Second
	eventDelay   = 2 * time.Second
)

// Shares of the calls to GitHub.
const (
	failedShare = 0.02
	// A call of this share is carried out and then answered with 502.
	halfDoneShare  = 0.005
	throttledShare = 0.002
)

const (
	// This share of the pods takes slowPull over its images.
	slowPullShare = 0.1
	slowPull      = 40 * time.Second
	// For a slowSpell GitHub answers in slowLatency. Both are real time, like the handlers' deadlines.
	slowLatency = 1500 * time.Millisecond
	slowSpell   = 10 * time.Second
	// hostedPerMinute is the number of runs on GitHub's own runners in each organisation.
	hostedPerMinute = 19
)

// faults mistreats an install.
type faults struct {
	*world.Install
	lostWebhooks, lostEvents, serverErrors, throttles, kills, restarts atomic.Int64
	heldJobs, slowSpells, lostEntries                                  atomic.Int64
	apiServerDown, githubSlow                                          atomic.Bool
	slowPods                                                           sync.Map // by name

	mu     sync.Mutex
	random *rand.Rand
	seed   uint64
}

func startFaults(install *world.Install, seed uint64) *faults {
	f := &faults{Install: install, seed: seed, random: rand.New(rand.NewPCG(seed, 2))}
	f.GitHub.FilterDeliveries(f.webhookFate)
	f.GitHub.Intercept(f.callOutcome)
	f.GitHub.UpdateFaults(func(faults *simgithub.Faults) { faults.ScaleSets.LoseEntry = f.losesEntry })
	f.Nodes.Behave(f.podBehavior)
	f.Broker.SetFaults(simbroker.Faults{Drop: f.losesEvent, DuplicateRate: repeatedShare, MaxDelay: eventDelay})
	return f
}

func (f *faults) chance() float64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.random.Float64()
}

// luckOf depends only on the seed and its arguments, so that a seed always loses the same news of the same jobs.
func (f *faults) luckOf(carrier, job, action string) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Appendln(nil, f.seed, carrier, job, action))))
}

// webhookFate leaves no failed delivery for half of the losses.
func (f *faults) webhookFate(d simgithub.Delivery) simgithub.Fate {
	job := f.GitHub.Job(d.JobID)
	if job.Hosted {
		job.Name = fmt.Sprint(job.ID)
	}
	random := f.luckOf("webhook", job.Name, d.Action)
	switch x := random.Float64(); {
	case x < lostShare:
		f.lostWebhooks.Add(1)
		return simgithub.Fate{Drop: x < lostShare/2, Fail: x >= lostShare/2}
	case x < lostShare+repeatedShare:
		return simgithub.Fate{Duplicates: 1, Delay: time.Duration(random.Int64N(int64(webhookDelay)))}
	}
	return simgithub.Fate{Delay: time.Duration(random.Int64N(int64(webhookDelay)))}
}

// losesEvent leaves what sweep sends to chance, or the same news would be lost every time.
func (f *faults) losesEvent(e *event.Event) bool {
	var payload struct {
		Action string
		Job    struct{ Name string } `json:"workflow_job"`
	}
	if isAboutJob(e) && e.Type() != events.JobUpdated && e.DataAs(&payload) == nil {
		return f.loses(f.luckOf("event", payload.Job.Name, payload.Action).Float64())
	}
	return f.loses(f.chance())
}

func (f *faults) losesEntry(string) bool {
	lost := f.chance() < lostShare
	if lost {
		f.lostEntries.Add(1)
	}
	return lost
}

func (f *faults) loses(chance float64) bool {
	lost := chance < lostShare
	if lost {
		f.lostEvents.Add(1)
	}
	return lost
}

func (f *faults) callOutcome(simgithub.Request) simgithub.Outcome {
	switch x := f.chance(); {
	case x < failedShare:
		f.serverErrors.Add(1)
		return simgithub.Outcome{Status: http.StatusInternalServerError, Message: "Server Error"}
	case x < failedShare+halfDoneShare:
		f.serverErrors.Add(1)
		return simgithub.Outcome{Status: http.StatusBadGateway, Message: "Server Error", AfterWork: true}
	case x < failedShare+halfDoneShare+throttledShare:
		f.throttles.Add(1)
		return simgithub.Outcome{
			Status: http.StatusTooManyRequests, Message: "You have exceeded a secondary rate limit", Header: http.Header{"Retry-After": {"10"}},
		}
	}
	return simgithub.Outcome{}
}

func (f *faults) podBehavior(pod *corev1.Pod) simnodes.Behavior {
	behavior := simnodes.Behavior{StartDelay: podStartTime}
	if f.luckOf("pod", pod.Name, "pull").Float64() < slowPullShare {
		f.slowPods.Store(pod.Name, true)
		behavior.PullTime = slowPull
	}
	return behavior
}

func (f *faults) slowPulls() (count int64) {
	for range f.slowPods.Range {
		count++
	}
	return count
}

func (f *faults) startHostedTraffic() {
	traffic := simgithub.HostedTraffic{RunsPerMinute: hostedPerMinute * organizations}
	for _, p := range pools {
		traffic.Repositories = append(traffic.Repositories, p.repositories()...)
	}
	f.GitHub.SetHostedTraffic(traffic)
}

// slowGitHub starts a sweep as GitHub slows down, so that every spell has one.
func (f *faults) slowGitHub(ctx context.Context) error {
	f.slowSpells.Add(1)
	f.githubSlow.Store(true)
	f.GitHub.SetLatency(slowLatency)
	var sweep sync.WaitGroup
	sweep.Go(func() { _ = f.Ping(ctx) }) // The Broker retries a failed tick.
	simclock.Wait(ctx, clock.RealClock{}, slowSpell)
	f.GitHub.SetLatency(githubLatency)
	f.githubSlow.Store(false)
	sweep.Wait()
	return ctx.Err()
}

// kill takes the roles in turn, and replaces the older replica of one.
func (f *faults) kill(ctx context.Context) error {
	return f.Services.Replace(ctx, roles[(uint64(f.kills.Add(1))+f.seed)%uint64(len(roles))])
}

func (f *faults) restartAPIServer(ctx context.Context) error {
	f.restarts.Add(1)
	f.apiServerDown.Store(true)
	defer f.apiServerDown.Store(false)
	return f.ControlPlane.RestartAPIServer(ctx)
}
