package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

const (
	crashPool = "linux"
	// crashRepeats bounds how often one call counts as a new point within a step, since some poll.
	crashRepeats = 2
	crashTick    = 10 * time.Millisecond
	// While nothing happens the clock is hurried through short waits, by crashHurry in all.
	crashHurry = 4 * time.Second
	// After crashStall of silence, time passes and sweep runs, for at most crashRecovery.
	crashStall    = 200 * time.Millisecond
	crashLeap     = 16 * time.Second
	crashRecovery = 2 * time.Minute
)

type crashMode string

const (
	callFails       crashMode = "the call fails"
	replyIsLost     crashMode = "the reply is lost"
	processIsKilled crashMode = "the process is killed"
)

var (
	errCrashPoint = errors.New("the connection broke at a crash point")
	// crashNames matches what differs between tellings: namespaces, names and ids.
	crashNames = regexp.MustCompile(`namespaces/[^/]+/|[^/]*[0-9][^/]*|[^/]*linux-[^/]+|listener-[^/]+`)
)

// crashPoint is the nth time that a role makes a call during a step.
type crashPoint struct {
	step string
	role world.Role
	call string
	nth  int
}

// crashRun is an install whose services' calls are broken, one in each step.
type crashRun struct {
	*world.World
	t     *testing.T
	roles []world.Role
	// needed is the number of runners that the work so far takes.
	needed   int
	replaced map[types.UID]bool

	mu     sync.Mutex
	mode   crashMode
	broken map[crashPoint]bool
	// armed names the step in which a call is still to be broken.
	armed  string
	only   []world.Role
	counts map[crashPoint]int
	called map[world.Role]bool
	hit    *crashPoint
	dead   world.Role
}

func newCrashRun(t *testing.T, roles []world.Role) *crashRun {
	r := &crashRun{World: world.New(t, world.Options{}), t: t, roles: roles, replaced: map[types.UID]bool{}}
	for _, role := range roles {
		r.Services.Intercept(role, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			return r.intercept(role, request, next)
		})
	}
	return r
}

// exhaust tells a story until it makes no call that has not been broken.
func (r *crashRun) exhaust(mode crashMode, tell func(*crashRun)) {
	r.mode, r.broken = mode, map[crashPoint]bool{}
	for before := -1; len(r.broken) > before; {
		before = len(r.broken)
		tell(r)
	}
	points := map[world.Role]int{}
	for point := range r.broken {
		points[point.role]++
	}
	r.t.Logf("%s: %v", mode, points)
	for _, role := range r.roles {
		if points[role] == 0 {
			r.t.Errorf("%s: %s made no call", mode, role)
		}
	}
}

func (r *crashRun) intercept(role world.Role, request *http.Request, next http.RoundTripper) (*http.Response, error) {
	mode := r.chooseFault(role, request)
	if mode == "" {
		return next.RoundTrip(request)
	}
	if mode != callFails {
		if response, err := next.RoundTrip(request); err == nil {
			_ = response.Body.Close()
		}
	}
	if mode == processIsKilled {
		r.Services.Kill(role)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if mode == processIsKilled {
		r.dead = role
	}
	return nil, errCrashPoint
}

// chooseFault is empty for a call that goes through.
func (r *crashRun) chooseFault(role world.Role, request *http.Request) crashMode {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.armed == "" || world.IsWatch(request) || world.IsRenewal(request) || len(r.only) > 0 && !slices.Contains(r.only, role) {
		return ""
	}
	// A read changes nothing. To lose its reply is to fail it, and a kill after it leaves what a kill
	// after the call before does.
	first := !r.called[role]
	r.called[role] = true
	if request.Method == http.MethodGet && (r.mode == replyIsLost || r.mode == processIsKilled && !first) {
		return ""
	}
	call := request.Method + " " + crashNames.ReplaceAllString(request.URL.Path, "*") + request.Header.Get("Ce-Type")
	point := crashPoint{step: r.armed, role: role, call: call}
	r.counts[point]++
	if point.nth = r.counts[point]; point.nth > crashRepeats || r.broken[point] {
		return ""
	}
	r.broken[point], r.hit, r.armed = true, &point, ""
	return r.mode
}

func (r *crashRun) arm(step string, only ...world.Role) (hit *crashPoint) {
	r.mu.Lock()
	defer r.mu.Unlock()
	hit, r.hit, r.armed, r.counts, r.called = r.hit, nil, step, map[crashPoint]int{}, map[world.Role]bool{}
	r.only = only
	return hit
}

func (r *crashRun) fault() *crashPoint {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hit
}

// prepare is a step with no fault.
func (r *crashRun) prepare(act func(), done func() error) { r.step("", act, done) }

// step acts, breaks one call of the given roles or of any, and waits for the outcome, which stands for
// promises 2 and 6. Then it checks promises 1, 3 and 4.
func (r *crashRun) step(name string, act func(), done func() error, only ...world.Role) {
	r.arm(name, only...)
	defer func() {
		if hit := r.arm(""); r.t.Failed() {
			r.t.Fatalf("in the step %q, where %s at %+v", name, r.mode, hit)
		}
	}()
	act()
	start := r.Clock.Now()
	r.await(done)
	if hit := r.fault(); hit != nil {
		r.t.Logf("%s at %+v: mended after %s", r.mode, *hit, r.Clock.Since(start).Round(time.Second))
	}

	if slices.ContainsFunc(r.GitHub.Jobs(), func(job simgithub.Job) bool { return job.Killed }) {
		r.t.Error("a job was killed")
	}
	if pool := r.Monitor.Pool(r.Namespace, crashPool); max(pool.PeakPods, pool.PeakRunners) > pool.MaxRunners {
		r.t.Errorf("the cap was passed: %+v", pool)
	}
	allowed := 0
	if hit := r.fault(); hit != nil && hit.role == world.Provision && r.mode != callFails {
		allowed = 1
	}
	if r.Monitor.Runners() > r.needed {
		r.needed += min(r.lostConfigs(), allowed)
	}
	if created := r.Monitor.Runners(); created > r.needed {
		r.t.Errorf("%d runners were created where %d were needed", created, r.needed)
	}
}

// lostConfigs counts the runners given up for want of their config since it was last called.
func (r *crashRun) lostConfigs() int {
	before := len(r.replaced)
	for _, runner := range r.Runners(v1alpha1.RunnerFinished) {
		if runner.Annotations["startline.dev/reason"] == "RegistrationLost" {
			r.replaced[runner.UID] = true
		}
	}
	return len(r.replaced) - before
}

// revive starts a killed service again, as Knative does.
func (r *crashRun) revive() (revived bool) {
	r.mu.Lock()
	role := r.dead
	r.dead = ""
	r.mu.Unlock()
	if role != "" {
		r.Must(r.Services.Add(r.t.Context(), role))
	}
	return role != ""
}

// await waits until done holds and nothing is in flight. Whenever all stands still, time passes and sweep runs.
func (r *crashRun) await(done func() error) {
	deadline := time.Now().Add(world.Timeout)
	for leapt := time.Duration(0); ; leapt += crashLeap {
		problem := r.settle(done)
		if problem == nil {
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("timed out: %v", problem)
		}
		if leapt < crashRecovery {
			r.Advance(crashLeap)
		}
		r.sweep()
	}
}

// settle returns once done holds and nothing is in flight, or with its error once all stands still.
// It moves the clock only while nothing happens, so that a slow machine makes nothing late.
func (r *crashRun) settle(done func() error) error {
	var hurried time.Duration
	var lastActivity, checked int64
	problem, quietSince := errors.New("events are in flight"), time.Now()
	for deadline := time.Now().Add(world.Timeout); time.Now().Before(deadline); time.Sleep(crashTick) {
		activity, calling := r.Activity()
		if r.revive() || calling || activity != lastActivity || r.GitHub.PendingDeliveries() > 0 {
			lastActivity, quietSince = activity, time.Now()
			continue
		}
		if !r.eventsInFlight() && checked != activity {
			if checked, problem = activity, done(); problem == nil {
				return nil
			}
		}
		if time.Since(quietSince) > crashStall {
			break
		}
		if hurried < crashHurry {
			hurried += crashHurry / 16
			r.Advance(crashHurry / 16)
		}
	}
	return problem
}

func (r *crashRun) eventsInFlight() bool {
	for _, e := range r.Broker.InFlight() {
		if e.Type() != events.PoolTimer {
			return true
		}
	}
	return false
}

// sweep may meet a crash point, and the Broker then delivers the ping again.
func (r *crashRun) sweep() { _ = r.Ping(r.t.Context()) }

type crashCounts struct{ busy, idle, other int }

func (c *crashCounts) add(busy, idle bool) {
	switch {
	case busy:
		c.busy++
	case idle:
		c.idle++
	default:
		c.other++
	}
}

// has checks that GitHub and the records both show just these runners.
func (r *crashRun) has(want crashCounts) error {
	var atGitHub crashCounts
	for _, runner := range r.GitHub.Runners() {
		atGitHub.add(runner.Busy, runner.Online)
	}
	if atGitHub != want {
		return fmt.Errorf("GitHub has the runners %+v, want %+v", atGitHub, want)
	}
	live, err := labels.Parse(v1alpha1.LabelPhase + "!=" + string(v1alpha1.RunnerFinished))
	r.Must(err)
	var runners v1alpha1.EphemeralRunnerList
	r.Must(r.Kube.List(r.t.Context(), &runners, client.InNamespace(r.Namespace), client.MatchingLabelsSelector{Selector: live}))
	var recorded crashCounts
	for _, runner := range runners.Items {
		recorded.add(runner.Phase() == v1alpha1.RunnerBusy, runner.Phase() == v1alpha1.RunnerIdle)
	}
	if recorded != want {
		return fmt.Errorf("the records show the runners %+v, want %+v", recorded, want)
	}
	return nil
}

// isCounted checks that the pool's status is of its present spec, and shows this many busy runners.
func (r *crashRun) isCounted(busy int32) error {
	pool := r.Pool(crashPool)
	if status := pool.Status; status.ObservedGeneration != pool.Generation || status.Busy != busy || status.Anchor == "" || len(pool.Finalizers) == 0 {
		return fmt.Errorf("generation %d of the pool has the finalizers %v and the status %+v", pool.Generation, pool.Finalizers, status)
	}
	return nil
}

func (r *crashRun) isClean() error {
	left, err := r.Monitor.Leftovers(r.t.Context())
	if left = append(left, r.Monitor.Unfinished()...); len(left) > 0 {
		return errors.New("left behind: " + strings.Join(left, ", "))
	}
	return err
}
