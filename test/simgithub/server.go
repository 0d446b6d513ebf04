// Package simgithub simulates the parts of GitHub that an autoscaler meets: the REST API, signed
// webhooks, the assignment of jobs to runners, and the runner program.
//
// Every fault is off until a test switches it on. Durations follow the injected clock, except
// network latency and the webhook deadline, which are real time. Naming a job, repository or scope
// that does not exist is a mistake in the test, and panics.
//
// A scope is written as in a GitHub URL: "acme", "acme/web" or "enterprises/acme-corp".
package simgithub

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"
)

// What a new Server holds: one organisation, with the private repositories web and api.
const (
	DefaultOrganization = "acme"
	DefaultEnterprise   = "acme-corp"
	DefaultRepository   = "acme/web"
)

const (
	apiPrefix = "/api/v3"
	// clockPoll is how soon a jump of the clock is noticed when nobody calls the server.
	clockPoll = 10 * time.Millisecond
)

// Options configures a Server. The zero value is a kind, instant GitHub on the real clock.
type Options struct {
	Clock clock.PassiveClock
	// Seed fixes the choice among matching jobs and runners.
	Seed int64
	// Latency is added to every API call, half before its work and half after.
	Latency time.Duration
	// WebhookTimeout is when a delivery is hung up on. The default is 10 s.
	WebhookTimeout time.Duration
	Faults         Faults
	Limits         Limits
}

// Server is one simulated GitHub. Its methods are safe for concurrent use.
type Server struct {
	clock   clock.PassiveClock
	latency atomic.Int64
	mux     *http.ServeMux
	http    *httptest.Server
	sender  *sender
	ctx     context.Context
	stop    context.CancelFunc

	mu          sync.Mutex
	now         time.Time // read once per lock, so that one operation sees one time
	timers      timers
	random      *rand.Rand
	lastID      int64
	site        site
	faults      Faults
	limits      Limits
	traffic     *HostedTraffic
	interceptor func(Request) Outcome
	calls       []Call
	violations  []string

	directory
	jobTable
	runnerTable
	matcher
	credentialTable
	hookTable
	actionsService
}

// New starts a Server on a loopback port.
func New(options Options) *Server {
	s := &Server{
		clock:  options.Clock,
		sender: newSender(cmp.Or(options.WebhookTimeout, 10*time.Second)),
		random: rand.New(rand.NewPCG(uint64(options.Seed), 0)),
		lastID: 1 << 34, // real ids exceed 32 bits
		faults: options.Faults,
		limits: options.Limits,

		directory:       directory{scopes: map[string]*scope{}},
		jobTable:        jobTable{jobs: map[int64]*job{}, runs: map[int64]*run{}, namedRuns: map[runKey]*run{}},
		runnerTable:     runnerTable{runners: map[int64]*runner{}, latestNamed: map[string]*runner{}},
		credentialTable: credentialTable{tokens: map[string]*credential{}, apps: map[int64]*app{}, budgets: map[string]*budget{}},
	}
	if s.clock == nil {
		s.clock = clock.RealClock{}
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.SetLatency(options.Latency)
	s.mux = s.routes()
	s.startActionsService()
	s.http = onUnusedPort(http.HandlerFunc(s.serveOwnPort))
	s.site = newSite("http://" + s.http.Listener.Addr().String())
	s.AddOrganization(DefaultOrganization, DefaultEnterprise)
	s.AddRepository(Repository{Name: DefaultRepository})
	s.AddRepository(Repository{Name: DefaultOrganization + "/api"})
	s.http.Start()
	go s.followClock()
	return s
}

var usedAddresses sync.Map

// onUnusedPort never repeats an address within a process. The pools of an earlier test stay in the shared
// API server, and would fit the jobs of a GitHub with the same URL.
func onUnusedPort(handler http.Handler) *httptest.Server {
	for {
		server := httptest.NewUnstartedServer(handler)
		if _, used := usedAddresses.LoadOrStore(server.Listener.Addr().String(), true); !used {
			return server
		}
		server.Close()
	}
}

// Close stops the API and abandons deliveries under way. Run returns as if its node were lost.
func (s *Server) Close() {
	s.stop()
	s.http.Close()
	s.actions.Close()
	s.sender.client.CloseIdleConnections()
}

// URL is the server's address, http://127.0.0.1:port. The API is under /api/v3.
func (s *Server) URL() string { return s.http.URL }

// APIURL is the root of the REST API, with no trailing slash.
func (s *Server) APIURL() string { return s.http.URL + apiPrefix }

// Handler serves the API with or without /api/v3. A host named api.* refuses the prefix.
func (s *Server) Handler() http.Handler { return http.HandlerFunc(s.serve) }

// SetWebURL sets the address, such as https://github.com, that URLs in payloads are built from.
func (s *Server) SetWebURL(webURL string) {
	s.lock()
	defer s.unlock()
	s.site = newSite(webURL)
}

// Violations lists what a correct autoscaler never does: using a config twice, or removing another
// system's runner. Killed jobs are reported by Job.Killed.
func (s *Server) Violations() []string {
	s.lock()
	defer s.unlock()
	return slices.Clone(s.violations)
}

func (s *Server) serveOwnPort(w http.ResponseWriter, r *http.Request) {
	if !isAPIHost(r.Host) && !strings.HasPrefix(r.URL.Path, apiPrefix+"/") {
		http.NotFound(w, r)
		return
	}
	s.serve(w, r)
}

func isAPIHost(host string) bool { return strings.HasPrefix(host, "api.") }

// lock first catches up with the clock, so that no caller sees the state from before a jump.
func (s *Server) lock() {
	s.mu.Lock()
	s.now = s.clock.Now()
	s.timers.fire(s.now)
}

// unlock dispatches the webhooks raised meanwhile. Filters run unlocked, so they may call the Server.
func (s *Server) unlock() {
	outbox, filter := s.outbox, s.filter
	s.outbox = nil
	s.mu.Unlock()
	for _, m := range outbox {
		s.dispatch(m, filter)
	}
}

func (s *Server) locked(do func()) {
	s.lock()
	defer s.unlock()
	do()
}

func (s *Server) followClock() {
	for s.sleep(clockPoll) {
		s.locked(func() {})
	}
}

// sleep waits in real time, and reports whether the server is still open.
func (s *Server) sleep(d time.Duration) bool {
	if d <= 0 {
		return s.ctx.Err() == nil
	}
	select {
	case <-time.After(d):
		return true
	case <-s.ctx.Done():
		return false
	}
}

// after runs do, under the lock, once d has passed on the clock; at once if d is not positive.
func (s *Server) after(d time.Duration, do func()) {
	if d <= 0 {
		do()
		return
	}
	s.timers.add(s.now.Add(d), do)
}

func (s *Server) nextID() int64 {
	s.lastID++
	return s.lastID
}
